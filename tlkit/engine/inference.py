"""The inference loop."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from tlkit.console import progress
from tlkit.data.examples import Example, chunks
from tlkit.data.text.windows import Window
from tlkit.engine.batching import PASS_COST, passes
from tlkit.engine.memory import is_out_of_memory, release_memory
from tlkit.engine.runtime import Runtime
from tlkit.engine.task import BaseTask, SideBySide
from tlkit.errors import TlkitError
from tlkit.models.network import Network


@dataclass(frozen=True)
class Result:
    example: Example
    prediction: Any
    truncated: bool


def infer(
    network: Network | Sequence[Network],
    task: BaseTask,
    examples: Iterable[Example],
    runtime: Runtime,
    *,
    batch_size: int | None = None,
    total: int | None = None,
    title: str = "Reading",
    skip: int = 0,
    everywhere: bool = True,
) -> Iterator[Result]:
    """Yield one result for each example after the first `skip`, in order. A `SideBySide` has a network for each member.

    Processes take whole chunks in turn, so neither their number nor skipping changes a batch, and with it a result.
    Unless `everywhere`, only the writing process gets results, though each must run the iterator to its end.
    """
    networks = [x.eval() for x in (network if isinstance(network, Sequence) else [network])]
    members = list(zip(networks, task.members if isinstance(task, SideBySide) else [task], strict=True))
    processes, wanted = runtime.processes, _after(chunks(task.gather(examples)), skip)
    with progress(title, total and total - skip, "examples") as advance:

        def finish(turn: list[tuple[list[Example], int]], own: list[_Chunk]) -> Iterator[Result]:
            shared = processes.gather((own[0].tokens, _predictions(task, own)), everywhere=everywhere)
            for (gathered, first), (tokens, predictions) in zip(turn, shared, strict=False):
                sentences = [sentence for example in gathered for sentence in example.sentences]
                advance(len(sentences) - first, tokens)
                yield from islice(
                    (Result(x, *outcome) for x, outcome in zip(sentences, predictions, strict=True)), first, None
                )

        running = []
        while turn := list(islice(wanted, processes.size)):
            own = turn[processes.rank][0] if processes.rank < len(turn) else []
            running.append((turn, [_Chunk(*member, own, runtime, batch_size) for member in members]))
            # A GPU works on one chunk while the host decodes the one before and encodes the next.
            if len(running) > (runtime.device.type == "cuda"):
                yield from finish(*running.pop(0))
        for waiting in running:
            yield from finish(*waiting)


def _after(all_chunks: Iterable[list[Example]], skip: int) -> Iterator[tuple[list[Example], int]]:
    """Yield each chunk that holds a result after the first `skip`, and how many of its own come before that."""
    for chunk in all_chunks:
        count = sum(len(example.sentences) for example in chunk)
        if skip < count:
            yield chunk, skip
        skip = max(0, skip - count)


def _predictions(task: BaseTask, members: list["_Chunk"]) -> list[tuple[Any, bool]]:
    """Return each sentence's, and whether it was cut."""
    predictions = []
    for example, *results in zip(members[0].examples, *(chunk.decoded() for chunk in members), strict=True):
        decoded, cuts = zip(*results, strict=True)
        prediction = task.join(example, decoded) if isinstance(task, SideBySide) else decoded[0]
        predictions += [(one, any(cuts)) for one in (prediction if example.parts else [prediction])]
    return predictions


class _Chunk:
    """Starts the forward passes for some examples. `decoded` waits for them."""

    def __init__(
        self, network: Network, task: BaseTask, examples: list[Example], runtime: Runtime, batch_size: int | None
    ) -> None:
        self.task, self.examples = task, examples
        self.encoded = task.encode(examples, training=False) if examples else []
        self.windows = [window for windows in self.encoded for window in windows]
        lengths = [len(window.ids) for window in self.windows]
        self.tokens = sum(lengths)
        cost = PASS_COST[runtime.device.type] if network.pads else None
        self.groups = passes(lengths, max_tokens=runtime.batch_tokens, max_windows=batch_size, pass_cost=cost)
        self.outputs = [_forward(network, task, [self.windows[i] for i in group], runtime) for group in self.groups]
        on_gpu = runtime.device.type == "cuda"
        self.done = torch.cuda.current_stream(runtime.device).record_event() if on_gpu else None

    def decoded(self) -> Iterator[tuple[Any, bool]]:
        """Yield each example's prediction, and whether it was cut."""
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
            yield prediction, any(window.truncated for window in windows)


@torch.no_grad()
def _forward(network: Network, task: BaseTask, windows: list[Window], runtime: Runtime) -> torch.Tensor:
    """A batch that does not fit in memory is run in halves."""
    try:
        batch = network.collate(windows).to(runtime.device)
        with runtime.autocast():
            outputs = task.run(network, batch)
        return task.reduce(outputs, batch).to("cpu", non_blocking=runtime.device.type == "cuda")
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    if len(windows) == 1:
        raise TlkitError(f"Out of memory on one window of {len(windows[0].ids)} tokens. Lower --max-length.")
    release_memory()
    halves = [_forward(network, task, x, runtime) for x in (windows[: len(windows) // 2], windows[len(windows) // 2 :])]
    if runtime.device.type == "cuda":
        torch.cuda.synchronize(runtime.device)
    return torch.cat(halves)
