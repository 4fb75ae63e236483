"""Dividing a model's weights, gradients and optimizer state among the processes, with FSDP2."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import distribute_tensor

from tlkit.engine.distributed.process_group import ProcessGroup


class Shards:
    """The modules of `root` have two states: sharded for training, and whole for all else.

    Whole, they are the modules that they were before, with their own parameters and no hook of FSDP's. So scoring needs
    no process to keep step with another, and what is saved is an ordinary model.
    """

    def __init__(self, root: nn.Module, layers: list[nn.Module], device: torch.device, processes: ProcessGroup) -> None:
        self._processes, self._device, self._is_whole = processes, device, False
        self._other_state = {
            module: (type(module), {name: copy(x) if isinstance(x, dict) else x for name, x in vars(module).items()})
            for module in root.modules()
        }
        whole, mesh = dict(root.named_parameters()), init_device_mesh(device.type, (processes.size,))
        reshards = os.environ.get("FSDP_RESHARD_AFTER_FORWARD", "true").lower() not in ("false", "shard_grad_op")
        for layer in layers:
            fully_shard(layer, mesh=mesh, reshard_after_forward=reshards)
        fully_shard(root, mesh=mesh)
        self.of: dict[nn.Parameter, Any] = {whole[name]: shard for name, shard in root.named_parameters()}
        self._free()

    def _swap(self) -> None:
        for module, other in self._other_state.items():
            self._other_state[module] = type(module), module.__dict__
            for name, value in zip(("__class__", "__dict__"), other, strict=True):
                object.__setattr__(module, name, value)
        self._is_whole = not self._is_whole

    def _free(self) -> None:
        for parameter in self.of:
            parameter.data = parameter.data.new_empty(0)

    @torch.no_grad()
    def gather(self) -> None:
        """Make the model whole in every process."""
        with self._processes.exchange():
            for parameter, shard in self.of.items():
                parameter.data = shard.full_tensor().to(copy=True)
        self._swap()

    @contextmanager
    def whole(self, *, changes: bool) -> Iterator[None]:
        """Make the model whole for a block. If that `changes` its weights, it must do so alike in every process."""
        if self._is_whole:
            yield
            return
        self.gather()
        yield
        with torch.no_grad():
            for parameter, shard in self.of.items() if changes else ():
                shard.copy_(self.own_part(parameter.data, shard))
        self._free()
        self._swap()

    def own_part(self, tensor: torch.Tensor, like: Any) -> torch.Tensor:
        return distribute_tensor(tensor.to(self._device), like.device_mesh, like.placements, src_data_rank=None).clone()
