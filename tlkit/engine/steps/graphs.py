"""CUDA graphs for training.

A step of BERT on a few thousand tokens is a thousand small kernels, and the host takes several times as long
to launch them as the GPU takes to run them. A graph launches them all at once, but only for the shapes that
it was recorded with, so batches are filled up to a few sizes.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from tlkit.console import warn
from tlkit.errors import first_line
from tlkit.models.batch import Batch, as_batch

MAX_GRAPHS = 48
# A replay's gradient is compared at every so many numbers, in so many parts. Sums on a GPU have no fixed order.
STRIDE, PARTS, TOLERANCE = 7, 64, 0.05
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
    """Runs `backward(batch)`, from a graph once a shape has come twice. It adds to `gradients`, which never move.

    A graph is recorded with the first batch of its shape, and must then do with the second what a plain pass does.
    After one that does not, or that can't be recorded, all passes are plain.
    """

    def __init__(self, backward: Callable[[Batch], torch.Tensor], gradients: torch.Tensor) -> None:
        self._backward, self._gradients, self._device = backward, gradients, gradients.device
        self._firsts: dict[tuple[int, ...], Batch] = {}
        self._graphs: dict[tuple[int, ...], Callable[[Batch], torch.Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()  # graphs run one at a time, so they can share memory
        self._stream = torch.cuda.Stream(self._device)
        self._generator = torch.cuda.default_generators[self._device.index]
        self.has_failed = False

    def __call__(self, batch: Batch) -> torch.Tensor:
        batch = filled(batch)
        shape = (batch.longest, *(len(tensor) for tensor in batch.tensors.values()))
        batch = batch.to(self._device)
        if shape in self._graphs:
            return self._graphs[shape](batch)
        if self.has_failed or len(self._graphs) >= MAX_GRAPHS:
            return self._backward(batch)
        if self._firsts.setdefault(shape, batch) is batch:
            return self._run_aside(batch)
        earlier, random = self._gradients.clone(), self._generator.clone_state()
        try:
            fault = self._tried(shape, batch)
        except Exception as error:
            fault = f"can't be recorded ({first_line(error)})"
        if fault:
            self._generator.graphsafe_set_state(random)  # A recording that breaks off leaves the old state unusable.
            self.has_failed, self._graphs, self._firsts = True, {}, {}
            warn(f"A CUDA graph {fault}, so the job goes on without graphs, which is slower.", own=True)
        self._gradients.copy_(earlier)
        self._generator.set_state(random.get_state())
        return self._graphs.get(shape, self._backward)(batch)

    def _tried(self, shape: tuple[int, ...], batch: Batch) -> str | None:
        """Record a graph for this shape, and keep it if it is right."""
        random = self._generator.get_state()

        def outcome(run: Callable[[Batch], torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
            self._generator.set_state(random)
            self._gradients.zero_()
            return run(batch), self._gradients[::STRIDE].clone()

        with _no_waiting():  # What would break a recording then raises before one begins.
            loss, gradient = outcome(self._run_aside)
        found_loss, found = outcome(replay := self._record(self._firsts.pop(shape)))
        if not (loss.isfinite() and gradient.isfinite().all()):  # In fp16, the scaler has yet to find its scale.
            return None
        sizes, errors = (torch.stack([part.norm() for part in x.chunk(PARTS)]) for x in (gradient, found - gradient))
        is_near = (errors <= TOLERANCE * (sizes + sizes.mean() / 10)).all()
        if not (is_near and (found_loss - loss).abs() <= TOLERANCE * loss.abs() + 1e-6):
            return "differs from the same pass run plainly"
        self._graphs[shape] = replay
        return None

    def _run_aside(self, batch: Batch) -> torch.Tensor:
        """Run on the stream that records, so that cuBLAS has made its workspace there beforehand."""
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                loss = self._backward(batch)
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)
        return loss.clone()

    def _record(self, inputs: Batch) -> Callable[[Batch], torch.Tensor]:
        graph = torch.cuda.CUDAGraph()
        with (
            torch.cuda.stream(
                torch.cuda.current_stream()
            ),  # A recording that breaks off leaves its own stream current.
            torch.cuda.graph(graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"),
        ):
            loss = self._backward(inputs)

        def replay(batch: Batch) -> torch.Tensor:
            for name, tensor in inputs.tensors.items():
                tensor.copy_(batch[name])
            graph.replay()
            return loss.clone()

        return replay


@contextmanager
def _no_waiting() -> Iterator[None]:
    """Make it an error for the host to wait for the GPU."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls this a prototype.
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(mode)
