"""A task in two halves: a frozen encoder that gives features, and a head that reads them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window
from tlkit.engine.task import BaseTask, SideBySide, reduced
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.tasks.base.class_weights import WeightedClasses
from tlkit.tasks.base.sequence import FIRST, SequenceTask
from tlkit.tasks.base.task import Task
from tlkit.tasks.base.word_task import WordTask

if TYPE_CHECKING:
    import torch

    from tlkit.features.probes.design import ArrayHead
    from tlkit.features.probes.probe import ProbeHead
    from tlkit.models.batch import Batch


class Frozen(BaseTask):
    """Gives each example's (rows, layers, width), from the windows that `task` makes for fine-tuning.

    A row is a word's first piece. For a text, it is a window pooled by `pool` or, for a BiLSTM, a token.
    """

    def __init__(self, task: Task, head: str, pool: str | None) -> None:
        self.task, self.head, self.pool = task, head, pool

    def gather(self, examples: Iterable[Example]) -> Iterable[Example]:
        return self.task.gather(examples)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return [list(map(self._read, windows)) for windows in self.task.encode(examples, training=False)]

    def _read(self, window: Window) -> Window:
        if self.pool is None:
            return window
        if self.pool == "cls":
            return replace(window, positions=np.array([self.task.tokens.cls_position(window.ids)]))
        groups = np.array([len(window.ids)]) if self.head == "linear" else None
        return replace(window, positions=np.arange(len(window.ids)), groups=groups)

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        from tlkit.features.pooling import pool_groups

        if "groups" not in batch.tensors:
            return outputs.float()
        return pool_groups(outputs.float().flatten(1), batch["groups"], self.pool or "").unflatten(1, outputs.shape[1:])

    def _reduce_array(self, outputs: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        if windows[0].groups is None:
            return outputs
        runs = np.split(outputs, np.cumsum([len(window.positions) for window in windows])[:-1])
        return np.stack([run.max(0) if self.pool == "max" else run.mean(0) for run in runs])

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        rows = np.concatenate(outputs) if outputs else np.zeros(0, np.float32)
        if not example.parts:
            return rows
        assert isinstance(self.task, WordTask)
        return np.split(
            rows, np.cumsum([len(self.task.splitter.words(part)) for part in example.parts[:-1]], dtype=int)
        )


class Stacked(SideBySide):
    """The features of one encoder or several, each of which has its own `Tokens`."""

    members: list[Frozen]

    def __init__(self, task: Task, tokens: Sequence[Tokens], head: str, pool: str | None) -> None:
        self.task, self.head, self.pool = task, head, pool
        if len(tokens) > 1 and pool and head != "linear":
            raise TlkitError(
                "A BiLSTM reads each token of a text, and stacked models each have their own. Use --head linear."
            )
        tasks = [task, *(copy.copy(task) for _ in tokens[1:])]
        for own, reading in zip(tasks, tokens, strict=True):
            own.tokens = reading
        super().__init__([Frozen(own, head, pool) for own in tasks])

    def join(self, example: Example, decoded: Sequence[Any]) -> Any:
        if self.pool and len(decoded) > 1:  # The models may cut a long text into different numbers of windows.
            decoded = [(rows.max if self.pool == "max" else rows.mean)(0, keepdims=True) for rows in decoded]
        return super().join(example, decoded)


class Probed(Stacked):
    """Both halves: a saved probe, which predicts as `task` does."""

    def __init__(self, task: Task, tokens: Sequence[Tokens], probe: ProbeHead | ArrayHead) -> None:
        super().__init__(task, tokens, probe.design.head, probe.design.pool)
        self.probe = probe

    def join(self, example: Example, decoded: Sequence[Any]) -> Any:
        rows, outputs = super().join(example, decoded), []
        if len(rows := np.concatenate(rows) if example.parts else rows):
            limit = np.finfo(self.probe.design.dtype).max
            states = rows.clip(-limit, limit).astype(self.probe.design.dtype)  # rounded as in training
            lengths = self.task.sentence_lengths(example) if isinstance(self.task, WordTask) else [len(states)]
            outputs = [reduced(self.task, self.probe.logits(states, lengths))]
        return self.task.decode(example, [], outputs)


class MeanLogits(BaseTask):
    """A linear probe of texts that was exported as one graph. It pools a text's windows before it decides."""

    activation = None

    def __init__(self, task: Task) -> None:
        self.task = task

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return self.task.encode(examples, training=training)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        return self.task.decode(example, [], [reduced(self.task, np.mean(outputs, 0))])


class Stored(BaseTask):
    """The second half. An example's `source` is the range of its rows in a feature store."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def pools(self) -> bool:
        """Whether an example has one row of outputs."""
        return isinstance(self.task, SequenceTask)

    def weigh_targets(self, windows: WindowStore) -> None:
        if isinstance(self.task, WeightedClasses):
            self.task.weigh_targets(windows)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return [[self._window(example, training)] if example.source else [] for example in examples]

    def _window(self, example: Example, training: bool) -> Window:
        rows, task = np.arange(example.source.start, example.source.stop), self.task
        if isinstance(task, SequenceTask):
            return Window(rows, FIRST, np.atleast_1d(task.target(example.label)) if training else None)
        return Window(rows, rows - rows[0], np.array([task._index[tag] for tag in example.label]) if training else None)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return self.task.loss(outputs, targets)

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.task.reduce(outputs, batch)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        return self.task.decode(example, windows, outputs)


def around(probed: Any, task: Task) -> BaseTask | None:
    """Return what a probe's networks are run with, for a copy of its task that has other options."""
    if probed is not None:
        probed = copy.copy(probed)
        probed.task = task
    return probed
