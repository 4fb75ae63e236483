"""One optimizer step."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tlkit.config.settings import TrainSettings
from tlkit.data.windows import Window
from tlkit.engine.batching import PASS_COST, passes
from tlkit.engine.graphs import Graphed
from tlkit.engine.optimizer import make_optimizer, make_schedule
from tlkit.engine.runtime import Runtime
from tlkit.engine.task import Task
from tlkit.models.batch import Batch
from tlkit.models.network import Network

# Without --micro-batch-size, a larger step is accumulated in parts of this many tokens.
PASS_TOKENS = {"cpu": 2048, "cuda": 8192, "mps": 2048}


class Stepper:
    """Nothing here reads a value back from the device, so on a GPU the host runs ahead of it."""

    def __init__(
        self,
        network: Network,
        task: Task,
        settings: TrainSettings,
        runtime: Runtime,
        accelerator: Any,
        steps: int,
    ) -> None:
        self.network, self.task, self.settings, self.runtime = network, task, settings, runtime
        self.accelerator = accelerator
        self.prepared = accelerator.prepare(network)
        self.optimizer = make_optimizer(network, settings)
        self.schedule = make_schedule(self.optimizer, settings, steps)
        self.parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self.graphed = runtime.device.type == "cuda" and not network.pads
        self._run: Callable[[Batch], torch.Tensor] = (
            Graphed(self._backward, runtime.device)
            if self.graphed
            else lambda batch: self._backward(batch.to(runtime.device))
        )

    def _backward(self, batch: Batch) -> torch.Tensor:
        with self.runtime.autocast():
            outputs = self.prepared(batch)
        loss = (self.task.loss(outputs, batch["targets"]) * batch["weights"]).sum()
        self.accelerator.backward(self.scaler.scale(loss))
        return loss.detach()

    def accumulate(self, windows: Sequence[Window]) -> torch.Tensor:
        """Add the gradient of the mean loss over all these windows' targets, and return that loss."""
        kind, by_hand = self.runtime.device.type, self.settings.micro_batch_size
        groups = passes(
            [len(window.ids) for window in windows],
            max_tokens=2**62 if by_hand else PASS_TOKENS[kind],
            max_windows=by_hand,
            pass_cost=PASS_COST[kind] if self.network.pads else None,
        )
        weight = 1 / sum(len(window.picks) for window in windows)
        losses = []
        for group in groups:
            batch = self.network.collate([windows[index] for index in group])
            batch.tensors["weights"] = torch.full((len(batch["picks"]),), weight)
            losses.append(self._run(batch))
        return sum(losses[1:], losses[0])

    def update(self) -> None:
        if self.settings.max_grad_norm:
            self.scaler.unscale_(self.optimizer)
            self.accelerator.clip_grad_norm_(self.parameters, self.settings.max_grad_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.schedule.step()
        # The fast path adds to gradients where they lie.
        self.optimizer.zero_grad(set_to_none=self.network.pads)
