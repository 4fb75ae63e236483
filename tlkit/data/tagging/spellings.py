"""Reading a set of entity tags in any usual spelling, such as B_PER, PER-B or M-PER."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from tlkit.data.tagging.tags import TAG, checked_tag

_PREFIX = "(?P<prefix>[BIESLUMW])"
SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (rf"{_PREFIX}[-_](?P<type>\S.*)", rf"(?P<type>\S.*)[-_]{_PREFIX}", f"{_PREFIX}(?P<type>)")
]
PREFIXES = {"M": "I", "W": "S"}  # the middle of an entity, and a whole one
UNTYPED = "ENTITY"
# Older taggers also have labels for special tokens, and X for the later pieces of a word.
OUTSIDE = re.compile(r"[0Oo]|X|(?i:pad|other|\[\w+\]|</?\w+>)")
LEAST_OUTSIDE = 0.25  # of the words, for labels with no prefix to be IO tags and not parts of speech


def usual_spelling(labels: Sequence[str]) -> list[str]:
    """Spell tags as O, B-PER and I-PER. Labels that are not such tags as a set are returned as they are."""
    inside = [label for label in labels if not OUTSIDE.fullmatch(label)]
    readings = [{label: match for label in inside if (match := spelling.fullmatch(label))} for spelling in SPELLINGS]
    matches = max(readings, key=len)
    if 2 * len(matches) <= len(inside) or not any(match["prefix"] in "BIbi" for match in matches.values()):
        return list(labels)
    tags = {}
    for label, match in matches.items():
        prefix = match["prefix"].upper()
        tags[label] = f"{PREFIXES.get(prefix, prefix)}-{match['type'] or UNTYPED}"
    return [tags.get(label, label) if label in inside else "O" for label in labels]


def data_spellings(counts: Counter[str]) -> dict[str, str]:
    """Map the tags of a file to their usual spelling, by the style that most have. Any others are left out."""
    outside = [tag for tag in ("O", "o") if counts[tag]] or ["0"]
    inside = [tag for tag in counts if tag not in outside]
    readings = [{tag: match for tag in inside if (match := spelling.fullmatch(tag))} for spelling in SPELLINGS]
    matches = max(readings, key=lambda reading: sum(counts[tag] for tag in reading))
    if 2 * sum(counts[tag] for tag in matches) > sum(counts[tag] for tag in inside):
        parts = {tag: (match["prefix"].upper(), match["type"] or UNTYPED) for tag, match in matches.items()}
    elif matches or sum(counts[tag] for tag in outside) < LEAST_OUTSIDE * counts.total():
        return {"O": "O"} | {tag: tag for tag in inside if TAG.fullmatch(tag)}
    elif outside == ["0"] and not any(tag[:1].isalpha() for tag in inside):
        return {}
    else:
        parts = {tag: ("I", tag) for tag in inside if tag[:1].isalpha()}
    is_lower = "O" not in counts and all(tag.islower() for tag in parts)
    return dict.fromkeys(outside, "O") | {
        tag: f"{PREFIXES.get(prefix, prefix)}-{kind.upper() if is_lower or (matches and tag.islower()) else kind}"
        for tag, (prefix, kind) in parts.items()
    }


class TagReader:
    """Reads the tags of one file. Only a tag with an unusual spelling makes it look at `all_tags`."""

    def __init__(self, all_tags: Callable[[], Iterable[str]], names: Mapping[str, str]) -> None:
        self._all_tags, self._names, self._read = all_tags, names, dict[str, str]()

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return data_spellings(Counter(self._all_tags()))

    def __call__(self, tag: str, where: str) -> str:
        tag = self._names.get(tag, tag)
        if tag not in self._read:
            self._read[tag] = checked_tag(tag if TAG.fullmatch(tag) else self._spellings.get(tag, tag), where)
        return self._read[tag]


def numbered_tags(label_map: Mapping[str, str] | None) -> dict[str, str]:
    """Return the entries of --label-map that give a number or a sign its tag, as 1=B-PER and _=O do."""
    given = (label_map or {}).items()
    return {old: new for old, new in given if not any(map(str.isalpha, old)) and TAG.fullmatch(new)}
