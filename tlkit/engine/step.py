"""One optimizer step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from tlkit.config.settings import TrainSettings
from tlkit.console import warn
from tlkit.data.text.windows import Window
from tlkit.engine.batching import PASS_COST, passes, shares
from tlkit.engine.graphs import Graphed
from tlkit.engine.memory import is_out_of_memory, release_memory
from tlkit.engine.optimizer import make_optimizer
from tlkit.engine.runtime import Runtime
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError
from tlkit.models.batch import Batch
from tlkit.models.network import Network

# Without --micro-batch-size, a larger step is accumulated in parts of this many tokens.
PASS_TOKENS = {"cpu": 2048, "cuda": 8192, "mps": 2048}
ALIGNMENT = 16  # numbers; fused kernels are slower on tensors that start off such a boundary


class Stepper:
    """Takes optimizer steps. It reads no value back from the device, so on a GPU the host runs ahead of it.

    The gradients and the loss lie in one tensor, which the processes add up once in a step. DDP is not used: it
    averages over processes where we need a sum, and it fails on a process with no window and on a thawed layer.
    """

    def __init__(
        self, network: Network, task: BaseTask, settings: TrainSettings, runtime: Runtime, accelerator: Any
    ) -> None:
        self.network, self.task, self.settings, self.runtime = network, task, settings, runtime
        self.accelerator = accelerator
        self.optimizer = make_optimizer(network, settings)
        self.parameters = {name: tensor for name, tensor in network.model.named_parameters() if tensor.requires_grad}
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self._max_windows = settings.micro_batch_size
        self._max_tokens = 2**62 if settings.micro_batch_size else PASS_TOKENS[runtime.device.type]
        # Replaying a layer's dropout reads the generator's state, which a graph can't record.
        self._graphed = runtime.device.type == "cuda" and not network.pads and not settings.gradient_checkpointing
        self._training: list[nn.Parameter] = []
        self.train_only(list(self.parameters.values()))

    def train_only(self, chosen: list[nn.Parameter]) -> None:
        """Train only the `chosen` parameters. The others get no gradient, so AdamW leaves them as they are."""
        if len(chosen) == len(self._training):
            return
        for parameter in self.parameters.values():
            parameter.requires_grad_(False).grad = None
        sizes = [-(-parameter.numel() // ALIGNMENT) * ALIGNMENT for parameter in chosen]
        self._training, self._sums = chosen, torch.zeros(sum(sizes) + 1, device=self.runtime.device)
        for parameter, part in zip(chosen, self._sums[:-1].split(sizes), strict=True):
            parameter.requires_grad_(True).grad = part[: parameter.numel()].view_as(parameter)
        self._run = self._runner()

    def _runner(self) -> Callable[[Batch], torch.Tensor]:
        device = self.runtime.device
        return Graphed(self._backward, device) if self._graphed else lambda batch: self._backward(batch.to(device))

    def _backward(self, batch: Batch) -> torch.Tensor:
        with self.runtime.autocast():
            outputs = self.network(batch)
        loss = (self.task.loss(outputs, batch["targets"]) * batch["weights"]).sum()
        self.accelerator.backward(self.scaler.scale(loss))
        return loss.detach()

    def accumulate(self, windows: Sequence[Window]) -> None:
        """Work out this process's part of the mean loss over all these windows' targets, and its gradient."""
        weights, processes = self.task.target_weights(windows), self.runtime.processes
        own = shares([len(window.ids) for window in windows], processes.size)[processes.rank]
        while failed := self._try([windows[index] for index in own], [weights[index] for index in own]):
            if len(failed) == 1:
                raise TlkitError(
                    f"Out of memory on one window of {len(failed[0].ids)} tokens. "
                    "Try --gradient-checkpointing, --lora-rank 8, a lower --max-length or a smaller model."
                )
            self._max_windows, self._max_tokens = len(failed) // 2, sum(len(window.ids) for window in failed) // 2
            warn(f"Out of memory. Going on with at most {self._max_windows} windows in a forward pass.", own=True)
            self._graphed = False  # graphs hold on to memory of their own
            self._run = self._runner()
            release_memory()

    def _try(self, windows: list[Window], weights: list[np.ndarray]) -> list[Window]:
        """Return the windows of the pass that ran out of memory, if one did."""
        self._sums.zero_()
        cost = PASS_COST[self.runtime.device.type] if self.network.pads else None
        lengths = [len(window.ids) for window in windows]
        for group in passes(lengths, max_tokens=self._max_tokens, max_windows=self._max_windows, pass_cost=cost):
            try:
                batch = self.network.collate([windows[index] for index in group])
                batch.tensors["weights"] = torch.from_numpy(np.concatenate([weights[i] for i in group], dtype="f4"))
                self._sums[-1:].add_(self._run(batch))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                return [windows[index] for index in group]
        return []

    def combine(self) -> torch.Tensor:
        """Add up all processes' parts, and give the step's loss."""
        self.runtime.processes.all_reduce(self._sums)
        return self._sums[-1].clone()

    def update(self, share_of_peak: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * share_of_peak
        self.scaler.scale(self._sums[-1])  # a scaler starts at its first use, and this process may have had no window
        if self.settings.max_grad_norm:
            self.scaler.unscale_(self.optimizer)
            self.accelerator.clip_grad_norm_(self._training, self.settings.max_grad_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def moments(self) -> dict[str, torch.Tensor]:
        """Return AdamW's state, as "KIND/NAME"."""
        states = {name: self.optimizer.state.get(parameter, {}) for name, parameter in self.parameters.items()}
        return {f"{kind}/{name}": tensor for name, state in states.items() for kind, tensor in state.items()}

    def restore_moment(self, key: str, tensor: torch.Tensor) -> None:
        kind, _, name = key.partition("/")
        self.optimizer.state[self.parameters[name]][kind] = tensor.to(self.runtime.device, copy=True)
