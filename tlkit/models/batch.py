"""Windows as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from tlkit.data.text.windows import Window


@dataclass(frozen=True)
class Batch:
    """`tensors` holds the network's inputs, `positions` and, where the windows have them, `targets` and `groups`."""

    tensors: dict[str, torch.Tensor]
    lengths: list[int]  # of the windows
    longest: int
    layer_sum: torch.Tensor | None = None  # If given, the fast path adds each layer's state of every token to it.

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.tensors[name]

    def to(self, device: torch.device) -> "Batch":
        if device.type != "cuda":
            return replace(self, tensors={name: tensor.to(device) for name, tensor in self.tensors.items()})
        # Pinned, so that the host goes on to the next batch while this one is copied and run.
        pinned = {name: tensor.pin_memory() for name, tensor in self.tensors.items()}
        return replace(self, tensors={name: tensor.to(device, non_blocking=True) for name, tensor in pinned.items()})


def task_arrays(windows: Sequence[Window], starts: Sequence[int]) -> dict[str, np.ndarray]:
    """Gather the windows' positions and targets for a batch in which window i begins at token `starts[i]`."""
    positions = np.concatenate([window.positions for window in windows]).astype(np.int64)
    arrays = {"positions": positions + np.repeat(starts, [len(window.positions) for window in windows])}
    for name in ("targets", "groups"):
        if getattr(windows[0], name) is not None:
            values = np.concatenate([getattr(window, name) for window in windows])
            arrays[name] = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
    return arrays


def as_batch(arrays: dict[str, np.ndarray], lengths: list[int], longest: int) -> Batch:
    return Batch({name: torch.from_numpy(array) for name, array in arrays.items()}, lengths, longest)
