"""Matching the labels of data with those of a checkpoint."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

PLACEHOLDER = re.compile(r"LABEL_\d+")
_POSITIVE = re.compile(r"\+?1(\.0)?|true|yes|pos|positive|label_1")
_NEGATIVE = re.compile(r"0|-1|false|no|neg|negative|ham|label_0|(not|non)[\W_].*|un(acceptable|related)")


class WeightedLabel(str):
    """The class of a row that no person has labelled, with how many labelled rows it counts as."""

    weight: float

    def __new__(cls, name: str, weight: float = 1.0) -> "WeightedLabel":
        label = super().__new__(cls, name)
        label.weight = float(weight)
        return label


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """Sort whole numbers by value, so that class 10 gets index 10, and names by the alphabet."""
    return sorted(labels, key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name))


def match_names(names: Iterable[str], known: list[str]) -> dict[str, str]:
    """Map each name that `known` has, in any case or Unicode form, to its spelling there."""
    spellings = {folded(name): name for name in known}
    return {name: name if name in known else spellings[folded(name)] for name in names if folded(name) in spellings}


def folded(name: str) -> str:
    """Return a name without what a reader can't see in it: its case, its Unicode form and invisible characters."""
    return "".join(x for x in unicodedata.normalize("NFKC", name).casefold() if unicodedata.category(x) != "Cf")


def are_placeholders(labels: list[str]) -> bool:
    return all(PLACEHOLDER.fullmatch(label) for label in labels)


def positive_class(labels: list[str], counts: Mapping[str, int]) -> str:
    """Choose the one of two classes that F1 is of: 1, true, yes or positive; X beside not-X; or else the rarer."""

    def rank(name: str) -> tuple[bool, bool, int, bool]:
        own = name.casefold()
        is_negated = any(re.fullmatch(rf"(not|non|no|un)[\W_]?{re.escape(own)}", x.casefold()) for x in labels)
        return bool(_POSITIVE.fullmatch(own)), is_negated, -counts.get(name, 0), not _NEGATIVE.fullmatch(own)

    return max(sorted_labels(labels)[::-1], key=rank)
