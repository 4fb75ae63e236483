"""Objectives: how the rows of a whole step become one loss. Each gives the same gradient however a step is divided."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch


class Objective:
    """The mean of a loss for each row of outputs. A row's loss depends on no other window."""

    sees_whole_step = False
    pools = False  # whether its rows are what the task's `reduce` makes of the outputs

    def arranged(self, windows: list[Window], key: tuple[int, ...]) -> list[Window]:
        """Return the windows of a step, given those that were drawn for it. `key` is the only source of randomness."""
        return windows

    def rows(self, task: Any, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return task.reduce(outputs, batch) if self.pools else outputs

    def check_suits(self, task: Any) -> None:
        """Refuse a task that this objective can't train."""

    def losses(self, task: Any, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return task.loss(outputs, targets)

    def weights(self, windows: Sequence[Window]) -> list[np.ndarray]:
        """Return the weight of each row of each window of a step."""
        weight = 1 / sum(window.outputs for window in windows)
        return [np.full(window.outputs, weight) for window in windows]


class EqualWindows(Objective):
    """Each window weighs the same, however many rows it has."""

    def weights(self, windows: Sequence[Window]) -> list[np.ndarray]:
        return [np.full(len(window.positions), 1 / len(windows)) for window in windows]


class WholeStep(Objective):
    """The task's `loss` gets all rows of a step at once, from every pass and process, so that they see each other.

    A step that is large, or shared by processes, costs one more forward pass. The loss can train no weights of its own.
    """

    sees_whole_step = True


@dataclass(frozen=True)
class Contrastive(WholeStep):
    """Draws the outputs of rows with the same target together, and pushes all others apart (Khosla et al. 2020).

    A row whose target no other row of the step has is only pushed.
    """

    scale: float = 20.0  # of the cosines

    def check_suits(self, task: Any) -> None:
        if task.outputs == task.labels:
            raise TlkitError(
                f"Contrastive trains vectors, and the outputs of {type(task).__name__} are scores of its labels. "
                "docs/reference/own-task.md has a task whose outputs are vectors."
            )

    def losses(self, task: Any, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        import torch

        vectors, targets = torch.nn.functional.normalize(outputs), targets.view(len(outputs), -1)
        is_self = torch.eye(len(outputs), dtype=torch.bool, device=outputs.device)
        is_alike = (targets[:, None] == targets).all(2) & ~is_self
        logits = (self.scale * vectors @ vectors.T).masked_fill(is_self, torch.finfo(outputs.dtype).min)
        return -logits.log_softmax(1).masked_fill(~is_alike, 0).sum(1) / is_alike.sum(1).clamp(min=1)
