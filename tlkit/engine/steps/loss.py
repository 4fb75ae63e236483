"""A training pass as one module, which Accelerate can prepare."""

from typing import Any

import torch
from torch import nn

from tlkit.engine.steps.whole_step import replayed_loss
from tlkit.engine.task import BaseTask
from tlkit.models.batch import Batch
from tlkit.models.network import Network


class Loss(nn.Module):
    """Gives a batch's weighted loss. The task's loss is inside, as it may use the model's weights too.

    DDP waits for a gradient of each parameter, so the loss is made to depend on all that are `awaited`, whether the
    model uses them or not. With no batch it depends on them alone, and its backward pass is just the exchange.
    """

    def __init__(self, network: Network, task: BaseTask, awaited: list[nn.Parameter]) -> None:
        super().__init__()
        self.network, self._task, self._awaited = network, task, awaited

    def forward(self, batch: Batch | None) -> torch.Tensor:
        if batch is None:
            loss = self._awaited[0].new_zeros(())
        else:
            outputs = self.network(batch)
            with torch.autocast(outputs.device.type, enabled=False):
                loss = self._weighted(self._task.objective.rows(self._task, outputs, batch), batch)
        return _Depending.apply(loss, *self._awaited) if self._awaited else loss

    def _weighted(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        if self._task.objective.sees_whole_step:
            return replayed_loss(outputs, batch["weights"])
        return (self._task.objective.losses(self._task, outputs, batch["targets"]) * batch["weights"]).sum()


class _Depending(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, loss: torch.Tensor, *parameters: torch.Tensor) -> torch.Tensor:
        return loss.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return gradient, *[None] * (len(context.needs_input_grad) - 1)
