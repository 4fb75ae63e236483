"""The ways in which tools count the characters of a text, and finding the one that a file's offsets use."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from tlkit.data.examples import Row
from tlkit.data.findings import Remark
from tlkit.data.tagging.tags import Span, in_order
from tlkit.errors import TlkitError, quoted

# For each unit, the code points from which a character takes one more.
UNITS = {"code-points": [], "utf-16": [0x10000], "utf-8": [0x80, 0x800, 0x10000]}


@dataclass(frozen=True)
class Counting:
    unit: str = "code-points"
    carriage_returns: bool = True  # whether CRLF counts as two
    byte_order_mark: bool = False  # whether one is counted before the text

    def offsets(self, text: str) -> np.ndarray:
        """Return the offset of each character of the text, and of its end."""
        points = np.frombuffer(f"\ufeff{text}".encode("utf-32-le"), np.uint32)
        widths = 1 + np.searchsorted(UNITS[self.unit], points, "right")
        widths[0] *= self.byte_order_mark
        if not self.carriage_returns:
            widths[:-1][(points[:-1] == 13) & (points[1:] == 10)] = 0
        return widths.cumsum()


class Document(Row):
    """The row of a whole document, with what it takes to write entities for it as its own tool would."""

    counting = Counting()
    has_byte_order_mark = False
    passages: Sequence[tuple[str, int]] = ()  # PubTator's kinds of passage, each with its length


class Mention(NamedTuple):
    type: str
    fragments: list[tuple[int, int]]
    text: str | None
    where: str


def _bare(text: str) -> str:
    """PubTator's corpora write a space for each quote in a mention."""
    return "".join(text.replace('"', "").split())


def place_mentions(
    text: str, mentions: list[Mention], *, has_byte_order_mark: bool = False, unit: str | None = None
) -> tuple[Counting, list[list[Span]]]:
    """Return the first way to count by which every mention has its own text, and the fragments in code points."""
    marks, failures = [True, False] if has_byte_order_mark else [False], []
    for counting in (Counting(*how) for how in product([unit] if unit else UNITS, (True, False), marks)):
        offsets, placed = counting.offsets(text), list[list[Span]]()
        for mention in mentions:
            places = np.searchsorted(offsets, mention.fragments).tolist()
            inside = [text[start:end] for start, end in places]
            if (
                places[-1][1] > len(text)
                or not all(x.strip() for x in inside)
                or (mention.text and _bare("".join(inside)) != _bare(mention.text))
            ):
                failures.append((len(placed), mention, " ".join(inside)))
                break
            trimmed = zip(places, inside, strict=True)
            placed.append([Span(mention.type, b - len(x.lstrip()), a + len(x.rstrip())) for (a, b), x in trimmed])
        else:
            return counting, placed
    _, mention, found = max(failures, key=lambda failure: failure[0])
    if _bare(found) == _bare(mention.text or found):
        raise TlkitError(f"{mention.where}: the entity is empty, or ends after the text's {len(text):,} characters.")
    raise TlkitError(
        f"{mention.where}: characters {mention.fragments[0][0]} to {mention.fragments[-1][1]} of the text are "
        f"{quoted(found)}, but the entity says {quoted(mention.text or '')}. Has the text been edited since?"
    )


def whole_entities(text: str, placed: list[list[Span]]) -> tuple[list[Span], tuple[Remark, ...]]:
    """Join the fragments that only space parts, as at a line break. No span can stand for an entity with a gap."""
    marked, remarks = set(), []
    for fragments in map(in_order, placed):
        if any(text[left.end : right.start].strip() for left, right in pairwise(fragments)):
            shown = quoted(" ... ".join(text[x.start : x.end] for x in fragments))
            remarks.append(Remark("fragments", f"the entity {shown} has a gap, and is left out, in scores too."))
        else:
            marked.add(fragments[0]._replace(end=fragments[-1].end))
    return in_order(marked), tuple(remarks)
