"""Tag schemes. IOB1, IOB2, IOBES and BILOU all become spans, and spans become IOB2."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tlkit.errors import TlkitError, quoted

TAG = re.compile(r"O|[BIESLU]-\S.*")


class Span(NamedTuple):
    type: str
    start: int  # in words or in characters
    end: int  # exclusive


def in_order(entities: Iterable[Span]) -> list[Span]:
    return sorted(entities, key=lambda span: (span.start, span.end, span.type))


def split_tag(tag: str) -> tuple[str, str]:
    """Return the prefix and the type. A bare type, as some checkpoints predict, counts as inside."""
    if tag == "O":
        return "O", ""
    return (tag[0], tag[2:]) if TAG.fullmatch(tag) else ("I", tag)


def spans(tags: Sequence[str]) -> list[Span]:
    """Return entities as conlleval reads them: a tag that continues nothing starts an entity."""
    entities: list[Span] = []
    open_type = None
    for index, tag in enumerate(tags):
        prefix, kind = split_tag(tag)
        if prefix in "IEL" and kind == open_type:
            entities[-1] = entities[-1]._replace(end=index + 1)
        elif prefix != "O":
            entities.append(Span(kind, index, index + 1))
        open_type = kind if prefix in "BI" else None
    return entities


def iob2(entities: Iterable[Span], length: int) -> list[str]:
    tags = ["O"] * length
    for kind, start, end in entities:
        tags[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
    return tags


def checked_tag(tag: str, where: str) -> str:
    if tag.isdecimal():
        raise TlkitError(
            f"{where}: the tag {tag} is a number that the data has no name for. Name each one with "
            "--label-map, in the form 0=O 1=B-PER 2=I-PER."
        )
    if re.search(r"[|;,+][BIESLU]-", tag):
        raise TlkitError(f"{where}: {quoted(tag)} is several tags. Give each layer a column of its own, for `spans`.")
    if not TAG.fullmatch(tag):
        raise TlkitError(
            f"{where}: {quoted(tag)} is not an entity tag such as O, B-PER or I-PER. Correct it, or name "
            "the column of tags with --label-column. For plain labels, use the task `tag`."
        )
    return tag
