"""Accelerate keeps one state for a process, and has no public way to set it aside."""

from collections.abc import Iterator
from contextlib import contextmanager

from accelerate.state import AcceleratorState, GradientState, PartialState


@contextmanager
def own_state() -> Iterator[None]:
    """Give a block an empty state, and put the caller's back after it.

    If a release of Accelerate keeps its state elsewhere, the block shares the caller's, as any other program does.
    """
    states = [getattr(kind, "_shared_state", {}) for kind in (AcceleratorState, PartialState, GradientState)]
    saved = [dict(state) for state in states]
    for state in states:
        state.clear()
    try:
        yield
    finally:
        for state, old in zip(states, saved, strict=True):
            state.clear()
            state.update(old)
