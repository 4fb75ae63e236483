"""Optimizer steps on several processes: each with the whole model (DDP), or with a part of it (FSDP2)."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import nn

from tlkit.data.text.windows import Window
from tlkit.engine.memory import is_out_of_memory
from tlkit.engine.runtime import Runtime
from tlkit.engine.steps.loss import Loss
from tlkit.engine.steps.stepper import Pass, Stepper
from tlkit.errors import TlkitError
from tlkit.models.stack import blocks


def stepper_class(runtime: Runtime) -> type[Stepper]:
    if runtime.processes.size == 1:
        return Stepper
    return ShardedStepper if runtime.shards else ReplicatedStepper


class _SharedStepper(Stepper):
    _is_new = True  # No pass has gone through the model as it is now prepared.

    def _filler(self, windows: Sequence[Window]) -> Pass:
        """Return a short pass that weighs nothing."""
        window = min(windows, key=lambda window: len(window.ids))
        rows = window.outputs
        return [(window, np.zeros((rows, 2) if self.task.objective.sees_whole_step else rows))]

    def _exchange(self) -> None:
        raise NotImplementedError

    def combine(self) -> torch.Tensor:
        try:
            with self.processes.exchange():
                self._exchange()
                return self.accelerator.reduce(self._loss, "mean")
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise TlkitError(
                "Out of memory while the processes exchanged gradients. Run the command again with a lower "
                "--micro-batch-size, or with --gradient-checkpointing."
            ) from error


class ReplicatedStepper(_SharedStepper):
    """DDP exchanges the gradients during the backward half of each process's last pass.

    That pass can't be redone if memory runs out. So where it is the largest yet, it is taken before the exchange.
    """

    _largest = 0  # tokens in a pass, with padding
    _last: Pass | None = None

    def _prepare(self) -> None:
        for parameter in self._training:
            parameter.grad = torch.zeros_like(parameter)
        self._prepared, self._is_new = None, True

    def _wrap(self, filler: Pass) -> None:
        """DDP orders its buckets anew after its first pass. With that behind it, a resumed run adds up alike."""
        self.accelerator.free_memory()  # This drops the wrapper from before a layer thawed.
        with self.processes.exchange(), self.runtime.own_randomness(0), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`broadcast_buffers`")  # Accelerate can't pass on its new name.
            loss = Loss(self.network, self.task, self._training)
            self._prepared, self.optimizer = self.accelerator.prepare(loss, self.optimizer)
            self._take(filler)
            self._backward(None)
        self._is_new = False

    def _clear(self) -> None:
        self.optimizer.optimizer.zero_grad(set_to_none=False)

    def accumulate(self, windows: Sequence[Window]) -> None:
        if self._is_new:
            self._prove(windows)
            self._wrap(self._filler(windows))
        with self.accelerator.no_sync(self._prepared):
            super().accumulate(windows)

    def _try(self, own: list[Pass]) -> Pass:
        lengths = [[len(window.ids) for window, _ in one] for one in own]
        sizes = [len(x) * max(x) if self.network.pads else sum(x) for x in lengths]
        self._last = own[-1] if own and sizes[-1] <= max([self._largest, *sizes[:-1]]) else None
        failed = super()._try(own[:-1] if self._last else own)
        self._largest = 0 if failed else max([self._largest, *sizes])
        return failed

    def _exchange(self) -> None:
        if self._last:
            self._take(self._last)
        else:
            self._backward(None)


class ShardedStepper(_SharedStepper):
    """Every pass gathers the layers' weights, so all processes take as many passes, and take them together."""

    is_sharded = True

    def _make_optimizer(self) -> torch.optim.Optimizer:
        from tlkit.engine.distributed.sharding import Shards

        self._prepared = Loss(self.network, self.task, [])
        # Accelerate would wrap the module in DDP, as it shards only on GPUs. In this mode it adds autocast alone.
        self.accelerator.prepare_model(self._prepared, evaluation_mode=True)
        self._shards = Shards(self._prepared, blocks(self.network.model), self.runtime.device, self.processes)
        return super()._make_optimizer()

    def held(self, parameter: nn.Parameter) -> nn.Parameter:
        return self._shards.of[parameter]

    def whole(self, *, changes: bool = False) -> AbstractContextManager[None]:
        return self._shards.whole(changes=changes)

    def finish(self) -> None:
        self.optimizer.state.clear()
        self._clear()
        self._shards.gather()

    def _prepare(self) -> None:
        """FSDP makes the gradients, and `_make_optimizer` has prepared the module."""

    def _clear(self) -> None:
        for parameter in self.parameters.values():
            self.held(parameter).grad = None

    def accumulate(self, windows: Sequence[Window]) -> None:
        weights, self._idle = self._weights(windows), self._filler(windows)
        of_each = [self._passes(windows, weights, rank) for rank in range(self.processes.size)]
        own = of_each[self.processes.rank]
        self._own = own + [self._idle] * (max(map(len, of_each)) - len(own))

    def _start(self) -> None:
        """FSDP sets a layer up for gradients in the first pass or never, so one goes through with nothing frozen."""
        frozen = [shard for shard in map(self.held, self.parameters.values()) if not shard.requires_grad]
        for shard in frozen:
            shard.requires_grad_(True)
        with self.runtime.own_randomness(0):
            self._take(self._idle)
        for shard in frozen:
            shard.requires_grad_(False)
        self._is_new = False

    def _exchange(self) -> None:
        if self._is_new:
            self._start()
        self._clear()
        self._loss.zero_()
        for one in self._own:
            self._take(one)
        for shard in self._training:  # One that the model does not use still decays, as in one process.
            shard.grad = torch.zeros_like(shard) if shard.grad is None else shard.grad

    def moments(self) -> dict[str, torch.Tensor]:
        """Every process must call this, and only the first gets the state, in its CPU's memory."""
        moments: dict[str, Any] = super().moments()
        with self.processes.exchange():
            gathered = ((key, x if key.startswith("step/") else x.full_tensor()) for key, x in moments.items())
            return {key: tensor.cpu() for key, tensor in gathered if self.processes.is_main_process}

    def restore_moment(self, key: str, tensor: torch.Tensor) -> None:
        kind, _, name = key.partition("/")
        like = self.held(self.parameters[name])
        super().restore_moment(key, tensor if kind == "step" else self._shards.own_part(tensor, like))
