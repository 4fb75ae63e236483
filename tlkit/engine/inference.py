"""The inference loop."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from tlkit.console import progress
from tlkit.data.examples import Example
from tlkit.data.windows import Window
from tlkit.engine.batching import PASS_COST, passes
from tlkit.engine.runtime import Runtime
from tlkit.engine.task import Task
from tlkit.models.network import Network

# Examples are sorted by length a chunk at a time, so memory depends on this and not on the input.
CHUNK_CHARACTERS = 64_000


@dataclass(frozen=True)
class Result:
    example: Example
    prediction: Any
    truncated: bool


def chunks(examples: Iterable[Example], characters: int = CHUNK_CHARACTERS) -> Iterator[list[Example]]:
    chunk: list[Example] = []
    size = 0
    for example in examples:
        chunk.append(example)
        size += len(example.text) + len(example.pair or "") + 8  # an empty text still has special tokens
        if size >= characters:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def infer(
    network: Network,
    task: Task,
    examples: Iterable[Example],
    runtime: Runtime,
    *,
    batch_size: int | None = None,
    total: int | None = None,
    title: str = "Reading",
    skip: int = 0,
) -> Iterator[Result]:
    """One result for each example after the first `skip`, in order. Skipping changes no batch, and so no result."""
    network.eval()
    with progress(title, total and total - skip, "examples") as advance:
        running: list[tuple[_Chunk, int, int]] = []
        for gathered in chunks(task.gather(examples)):
            count = sum(len(example.sentences) for example in gathered)
            if skip < count:
                running.append((_Chunk(network, task, gathered, runtime, batch_size), skip, count))
            skip = max(0, skip - count)
            # A GPU works on one chunk while the host decodes the one before and encodes the next.
            if len(running) > (runtime.device.type == "cuda"):
                chunk, first, count = running.pop(0)
                advance(count - first, chunk.tokens)
                yield from islice(chunk.results(), first, None)
        for chunk, first, _ in running:
            yield from islice(chunk.results(), first, None)


class _Chunk:
    """Starts the forward passes for some examples. `results` waits for them."""

    def __init__(
        self, network: Network, task: Task, examples: list[Example], runtime: Runtime, batch_size: int | None
    ) -> None:
        self.task, self.examples = task, examples
        self.encoded = task.encode(examples, training=False)
        self.windows = [window for windows in self.encoded for window in windows]
        lengths = [len(window.ids) for window in self.windows]
        self.tokens = sum(lengths)
        cost = PASS_COST[runtime.device.type] if network.pads else None
        self.groups = passes(lengths, max_tokens=runtime.batch_tokens, max_windows=batch_size, pass_cost=cost)
        self.outputs = [_forward(network, task, [self.windows[i] for i in group], runtime) for group in self.groups]
        on_gpu = runtime.device.type == "cuda"
        self.done = torch.cuda.current_stream(runtime.device).record_event() if on_gpu else None

    def results(self) -> Iterator[Result]:
        if self.done:
            self.done.synchronize()
        by_window: dict[int, np.ndarray] = {}
        for group, output in zip(self.groups, self.outputs, strict=True):
            rows, start = output.numpy(), 0
            for index in group:
                by_window[index] = rows[start : start + self.windows[index].outputs]
                start += len(by_window[index])
        in_order = (by_window[index] for index in range(len(self.windows)))
        for example, windows in zip(self.examples, self.encoded, strict=True):
            prediction = self.task.decode(example, windows, [next(in_order) for _ in windows])
            for sentence, found in zip(example.sentences, prediction if example.parts else [prediction], strict=True):
                yield Result(sentence, found, any(window.truncated for window in windows))


@torch.no_grad()
def _forward(network: Network, task: Task, windows: list[Window], runtime: Runtime) -> torch.Tensor:
    batch = network.collate(windows).to(runtime.device)
    with runtime.autocast():
        outputs = network(batch)
    return task.reduce(outputs, batch).to("cpu", non_blocking=runtime.device.type == "cuda")
