"""Losses in which positions compete with each other: the choices of a row, or the tokens of a window."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tlkit.engine.objectives import EqualWindows
from tlkit.tasks.base.task import Task

if TYPE_CHECKING:
    import torch


def position_targets(positions: int, *winners: int) -> np.ndarray:
    """Mark for each position whether it follows another of its window, and whether it is right in each output.

    So a position whose targets are all 0, as those that fill up a batch are, competes with no other.
    """
    places = np.arange(positions)
    return np.stack([places > 0, *(places == winner for winner in winners)], axis=1).astype(np.int32).ravel()


class SoftmaxOverPositions(Task):
    """A task with a softmax over each window's positions. Each window weighs the same."""

    activation = None
    objective = EqualWindows()

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        import torch

        logits, targets = outputs.float(), targets.view(len(outputs), -1)
        window = ((1 - targets[:, :1]).cumsum(0) - 1).expand_as(logits)
        highest = torch.zeros_like(logits).scatter_reduce(0, window, logits.detach(), "amax", include_self=False)
        logits = logits - highest.gather(0, window)
        totals = torch.zeros_like(logits).scatter_add(0, window, logits.exp()).gather(0, window)
        return ((totals.log() - logits) * targets[:, 1:]).mean(1)
