"""Which pairs of a text's entities are asked about, and the window in which each pair is marked."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.relations import UNTYPED, entity_key
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window

NEIGHBOURS = 32  # An entity is paired with at most so many of those that follow it.
MENTION_PAIRS = 3  # the nearest, of two concepts that have several mentions
CONTEXT = 40  # tokens to each side of a pair
MARKS = (("@", "*"), ("#", "^"))  # around the first entity and its type, and around the second (Zhou and Chen 2021)
LONGEST_TYPE = 3  # words


class MarkedText:
    def __init__(self, example: Example, tokens: Tokens) -> None:
        self.entities: list[dict[str, Any]] = example.entities or []
        self._tokens, self.keys = tokens, list(map(entity_key, self.entities))
        (self._ids,), places = tokens.texts([example.text]), tokens.places(Example(example.text)).reshape(-1, 2)
        firsts = np.maximum.accumulate(places[:, 1]).searchsorted([x["start"] for x in self.entities], "right")
        afters = np.maximum.accumulate(places[:, 0]).searchsorted([x["end"] for x in self.entities])
        self._ranges = list(zip(firsts.tolist(), np.maximum(firsts, afters).tolist(), strict=True))

    def gap(self, first: int, second: int) -> int:
        return max(0, self._ranges[second][0] - self._ranges[first][1])

    def pairs(self, reach: float) -> Iterator[tuple[int, int]]:
        """Yield the pairs that are at most `reach` tokens apart, each in the order of the text."""
        order, by_keys = sorted(range(len(self.keys)), key=self._ranges.__getitem__), defaultdict(list)
        for at, first in enumerate(order):
            for second in order[at + 1 : at + 1 + NEIGHBOURS]:
                if self.keys[first] != self.keys[second] and self.gap(first, second) <= reach:
                    by_keys[frozenset((self.keys[first], self.keys[second]))].append((first, second))
        for own in by_keys.values():
            yield from sorted(own, key=lambda pair: self.gap(*pair))[:MENTION_PAIRS]

    def window(self, pair: tuple[int, int], marks: list[tuple[np.ndarray, np.ndarray]]) -> Window | None:
        """Return the pair with its marks and some text around it, or None if the two alone do not fit a window.

        Each of the window's two groups is an entity's opening mark with its own tokens.
        """
        ranges = [self._ranges[at] for at in pair]
        start, end = ranges[0][0], max(after for _, after in ranges)
        if (room := self._tokens.capacity() - (end - start) - sum(len(x) + len(y) for x, y in marks)) < 0:
            return None
        before = min(CONTEXT, start, max(room // 2, room - min(CONTEXT, len(self._ids) - end)))
        start, end = start - before, min(len(self._ids), end + min(CONTEXT, room - before))
        ids, owners = list[int](), [list[int](), list[int]()]
        for at in range(start, end + 1):
            for side in (side for side in (1, 0) if ranges[side][0] < at == ranges[side][1]):
                ids += marks[side][1].tolist()
            for side, (first, after) in enumerate(ranges):
                if at == first:
                    owners[side].append(len(ids))
                    ids += marks[side][0].tolist() + marks[side][1].tolist() * (first == after)
            for side, (first, after) in enumerate(ranges):
                owners[side] += [len(ids)] * (first <= at < after)
            ids += self._ids[at : min(end, at + 1)].tolist()
        positions = np.concatenate(owners) + self._tokens.offset
        groups = np.array(list(map(len, owners)))
        return Window(self._tokens.frame(np.array(ids, np.int32)), positions, groups=groups, slots=np.array(pair))


def marks_of(tokens: Tokens, side: int, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the tokens that open and close an entity. They are ordinary ones, so the vocabulary stays as it is."""
    (outer, inner), words = MARKS[side], kind.lower().replace("_", " ").split()[:LONGEST_TYPE]
    opening, closing = tokens.words([[outer, *([] if kind == UNTYPED else [inner, *words, inner])], [outer]])
    return opening.ids, closing.ids
