"""The ways in which entities overlap: finding them in data, and choosing spans that keep to them."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np

from tlkit.tasks.spans.outputs import Entity

Overlap = Literal["none", "nested", "any"]  # any: entities may also cross, or have the same bounds
OVERLAPS: tuple[Overlap, ...] = get_args(Overlap)


class Chosen:
    """The entities of one text so far."""

    def __init__(self, words: int) -> None:
        self.depths = np.zeros(words, np.int64)  # how many of them hold each word
        self._bounds: set[tuple[int, int]] = set()
        self._furthest_end, self._earliest_start = np.zeros(words + 1, np.int64), np.full(words + 1, words)

    def needs(self, first: int, after: int) -> Overlap:
        """Return the overlap that one more entity would have with them."""
        if not self.depths[first:after].any():
            return "none"
        inside = slice(first + 1, after)
        crosses = (self._furthest_end[inside] > after).any() or (self._earliest_start[inside] < first).any()
        return "any" if crosses or (first, after) in self._bounds else "nested"

    def add(self, first: int, after: int) -> None:
        self.depths[first:after] += 1
        self._bounds.add((first, after))
        self._furthest_end[first] = max(after, self._furthest_end[first])
        self._earliest_start[after] = min(first, self._earliest_start[after])


def best_spans(scored: Iterable[tuple[float, Entity]], words: int, overlap: Overlap) -> dict[Entity, float]:
    """Take the spans from the likeliest down, but for those that would overlap in a way that is not allowed."""
    chosen, kept = Chosen(words), {}
    for score, (first, after, kind) in sorted(scored, reverse=True):
        if OVERLAPS.index(chosen.needs(first, after)) <= OVERLAPS.index(overlap):
            chosen.add(first, after)
            kept[first, after, kind] = score
    return kept
