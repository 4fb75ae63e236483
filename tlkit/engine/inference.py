"""The inference loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np

from tlkit.console import progress
from tlkit.data.examples import CHUNK_CHARACTERS, Example, chunks
from tlkit.data.text.windows import Window
from tlkit.engine import quicker
from tlkit.engine.batching import PASS_COST, passes
from tlkit.engine.distributed.process_group import ProcessGroup
from tlkit.engine.task import BaseTask, SideBySide

CHARACTERS_OF_A_TOKEN = 8  # twice the usual, so that a chunk fills a pass or two


class Runner(Protocol):
    """What runs a network: PyTorch on some device, or ONNX Runtime."""

    @property
    def processes(self) -> ProcessGroup: ...

    @property
    def batch_tokens(self) -> int: ...

    @property
    def device_type(self) -> str: ...

    @property
    def precision(self) -> str: ...

    def start(self, network: Any, task: BaseTask, batches: list[list[Window]]) -> Callable[[], list[np.ndarray]]:
        """Start a pass for each batch, and return the function that waits for what `task` keeps of their outputs."""


@dataclass(slots=True)
class Result:
    example: Example
    prediction: Any
    truncated: bool


def infer(
    network: Any,
    task: BaseTask,
    examples: Iterable[Example],
    runtime: Runner,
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
    networks = network if isinstance(network, Sequence) else [network]
    members = list(zip(networks, task.members if isinstance(task, SideBySide) else [task], strict=True))
    processes, filling = runtime.processes, CHARACTERS_OF_A_TOKEN * runtime.batch_tokens
    size = processes.broadcast(max(CHUNK_CHARACTERS, filling if runtime.device_type != "cpu" else 0))
    wanted = _after(chunks(task.gather(examples), size), skip)
    choices = quicker.for_inference(networks[0], runtime.device_type, runtime.precision)
    with progress(title, total and total - skip, "examples", quicker=choices) as advance:

        def finish(turn: list[tuple[list[Example], int]], own: list[_Chunk]) -> Iterator[Result]:
            shared = processes.gather((own[0].tokens, _predictions(task, own)), everywhere=everywhere)
            for (gathered, first), (tokens, predictions) in zip(turn, shared, strict=False):
                sentences = [sentence for example in gathered for sentence in example.sentences]
                advance(len(sentences) - first, tokens)
                yield from [Result(x, *outcome) for x, outcome in zip(sentences, predictions, strict=True)][first:]

        running = []
        while turn := list(islice(wanted, processes.size)):
            own = turn[processes.rank][0] if processes.rank < len(turn) else []
            running.append((turn, [_Chunk(*member, own, runtime, batch_size) for member in members]))
            # A GPU works on one chunk while the host decodes the one before and encodes the next.
            if len(running) > (runtime.device_type == "cuda"):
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
    if not isinstance(task, SideBySide) and not any(example.parts for example in members[0].examples):
        return list(members[0].decoded())
    predictions = []
    for example, *results in zip(members[0].examples, *(chunk.decoded() for chunk in members), strict=True):
        decoded, cuts = zip(*results, strict=True)
        prediction = task.join(example, decoded) if isinstance(task, SideBySide) else decoded[0]
        predictions += [(one, any(cuts)) for one in (prediction if example.parts else [prediction])]
    return predictions


class _Chunk:
    """Starts the forward passes for some examples. `decoded` waits for them."""

    def __init__(
        self, network: Any, task: BaseTask, examples: list[Example], runtime: Runner, batch_size: int | None
    ) -> None:
        self.task, self.examples = task, examples
        self.encoded = task.encode(examples, training=False) if examples else []
        self.windows = [window for windows in self.encoded for window in windows]
        lengths = [len(window.ids) for window in self.windows]
        self.tokens = sum(lengths)
        cost = PASS_COST[runtime.device_type] * network.pass_cost if network.pads else None
        self.groups = passes(lengths, max_tokens=runtime.batch_tokens, max_windows=batch_size, pass_cost=cost)
        self.outputs = runtime.start(network, task, [[self.windows[i] for i in group] for group in self.groups])

    def decoded(self) -> Iterator[tuple[Any, bool]]:
        """Yield each example's prediction, and whether it was cut."""
        by_window: list[Any] = [None] * len(self.windows)
        sizes, cuts = [window.outputs for window in self.windows], [window.truncated for window in self.windows]
        for group, rows in zip(self.groups, self.outputs(), strict=True):
            end = 0
            for index in group:
                by_window[index] = rows[end : (end := end + sizes[index])]
        end = 0
        for example, windows in zip(self.examples, self.encoded, strict=True):
            own = slice(end, end := end + len(windows))
            yield self.task.decode(example, windows, by_window[own]), any(cuts[own])
