"""Windows: the pieces of an example that fit the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

OVERLAP = 0.25  # of a window, shared with the next


@dataclass(frozen=True, slots=True)
class Window:
    ids: np.ndarray  # with the special tokens
    positions: np.ndarray  # the positions whose outputs the task reads
    targets: np.ndarray | None = None  # one for each position, or as many for each
    types: np.ndarray | None = None  # token types; None means all 0
    # For tasks that pool: how many positions in a row make each output, and what each output is part of.
    groups: np.ndarray | None = None
    slots: np.ndarray | None = None
    truncated: bool = False
    segments: np.ndarray | None = None  # the lengths of sequences that are read apart, but must share a pass

    @property
    def outputs(self) -> int:
        return len(self.positions if self.groups is None else self.groups)


def with_target(source: np.ndarray, target: np.ndarray, truncated: bool = False) -> Window:
    """The target follows the source in `ids`, so that its tokens count towards the size of a pass."""
    return Window(np.concatenate([source, target]), np.arange(len(target)), target, truncated=truncated)


def separated(windows: Sequence[Window]) -> list[Window]:
    """Return a window for each segment, with its own positions and their targets."""
    parts = []
    for window in windows:
        if window.segments is None:
            parts.append(window)
            continue
        for start, end in pairwise([0, *window.segments.cumsum()]):
            own = (start <= window.positions) & (window.positions < end)
            targets = None if window.targets is None else window.targets.reshape(len(own), -1)[own].ravel()
            types = None if window.types is None else window.types[start:end]
            parts.append(Window(window.ids[start:end], window.positions[own] - start, targets, types))
    return parts


class Cut(NamedTuple):
    """A window sees the tokens start:end and answers for own_start:own_end."""

    start: int
    end: int
    own_start: int
    own_end: int


def overlapping_cuts(length: int, capacity: int, word_starts: np.ndarray | None = None) -> list[Cut]:
    """Return windows whose owned ranges tile 0:length, each token going to the window that gives it most context.

    Edges move to the start of a word where one is near; a word longer than that is cut.
    """
    if length <= capacity:
        return [Cut(0, length, 0, length)]
    overlap = int(capacity * OVERLAP)

    def snapped(position: int, lowest: int) -> int:
        if word_starts is None:
            return position
        word_start = int(word_starts[np.searchsorted(word_starts, position, side="right") - 1])
        return word_start if word_start >= lowest else position

    cuts = []
    start = own_start = 0
    while start + capacity < length:
        end = snapped(start + capacity, start + capacity - overlap)
        next_start = snapped(end - overlap, max(start + 1, end - 2 * overlap))
        own_end = max(snapped((next_start + end + 1) // 2, next_start + 1), own_start)
        cuts.append(Cut(start, end, own_start, own_end))
        start, own_start = next_start, own_end
    return [*cuts, Cut(start, length, own_start, length)]
