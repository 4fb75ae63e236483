"""CUDA graphs for training.

A step of BERT on a few thousand tokens is a thousand small kernels, and the host takes several times as long
to launch them as the GPU takes to run them. A graph launches them all at once, but only for the shapes that
it was recorded with, so batches are filled up to a few sizes.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from tlkit.models.batch import Batch, as_batch

MAX_GRAPHS = 48
TOKEN_ARRAYS = ("input_ids", "position_ids", "token_type_ids")
PICK_ARRAYS = ("positions", "targets", "weights")


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _power_of_two(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())


def filled(batch: Batch) -> Batch:
    """Fill a packed batch up to the next fixed size, with windows of its own and positions that weigh nothing."""
    tokens, positions = len(batch["input_ids"]), len(batch["positions"])
    step = _power_of_two(tokens, 2048) // 8
    size, longest = _round_up(tokens, step), _power_of_two(batch.longest, 128)
    picks_size = min(size, _power_of_two(positions, size // 4))
    arrays = {}
    for names, length in ((TOKEN_ARRAYS, size), (PICK_ARRAYS, picks_size)):
        for name in filter(batch.tensors.__contains__, names):
            values = batch[name].numpy()
            each = len(values) // positions if name == "targets" else 1
            arrays[name] = np.concatenate([values, np.zeros(each * length - len(values), values.dtype)])
    windows = _round_up(len(batch.lengths) + step // 128, 8)
    filler = np.minimum(tokens + longest * np.arange(1, windows - len(batch.lengths) + 1), size)
    arrays["bounds"] = np.concatenate([batch["bounds"].numpy(), filler], dtype=np.int32, casting="same_kind")
    return as_batch(arrays, np.diff(arrays["bounds"]).tolist(), longest)


class Graphed:
    """Runs `backward(batch)`, from a graph once a shape has come twice. Gradients must keep their storage."""

    def __init__(self, backward: Callable[[Batch], torch.Tensor], device: torch.device) -> None:
        self._backward, self._device = backward, device
        self._seen: Counter[tuple[int, ...]] = Counter()
        self._graphs: dict[tuple[int, ...], tuple[torch.cuda.CUDAGraph, Batch, torch.Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()  # graphs run one at a time, so they can share memory
        self._stream = torch.cuda.Stream(device)

    def __call__(self, batch: Batch) -> torch.Tensor:
        batch = filled(batch)
        shape = (batch.longest, *(len(tensor) for tensor in batch.tensors.values()))
        batch = batch.to(self._device)
        self._seen[shape] += 1
        if shape not in self._graphs:
            if self._seen[shape] < 2 or len(self._graphs) >= MAX_GRAPHS:
                return self._run_aside(batch)
            self._graphs[shape] = self._record(batch)
        graph, inputs, loss = self._graphs[shape]
        for name, tensor in inputs.tensors.items():
            tensor.copy_(batch[name])
        graph.replay()
        return loss.clone()

    def _run_aside(self, batch: Batch) -> torch.Tensor:
        """Run on the stream that records, so that cuBLAS has made its workspace there beforehand."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            loss = self._backward(batch)
        torch.cuda.current_stream().wait_stream(self._stream)
        return loss.clone()

    def _record(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, torch.Tensor]:
        inputs = replace(batch, tensors={name: tensor.clone() for name, tensor in batch.tensors.items()})
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"):
            loss = self._backward(inputs)
        return graph, inputs, loss
