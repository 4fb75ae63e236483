"""All that a run must remember to go on later, and when it is saved.

Data order, masks and dropout follow from the seed and the step, so no random state is among it.
"""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tlkit.engine.checkpoints import BEST, OPTIMIZER, WEIGHTS, Checkpoints, read_tensors
from tlkit.engine.steps.stepper import Stepper
from tlkit.engine.steps.touched_rows import DECAY, IDS, as_whole_tables
from tlkit.metrics.criterion import Criterion
from tlkit.metrics.evaluation import Evaluation

SECONDS_BETWEEN_SAVES = 600
# By default, a dev score brings a checkpoint only after a second's work for each this many bytes in it.
BYTES_FOR_A_SECOND = 10e6
CURVE_POINTS = 128


@dataclass
class Progress:
    steps: int = 0
    position: float = 0  # in the schedule
    tokens: int = 0
    seconds: float = 0.0
    learning_rate: float = 0.0  # of the last step
    loss_sum: float = 0.0  # of the steps after `scored_step`
    scored_step: int = 0
    score_seconds: float | None = None
    best: Evaluation = field(default_factory=lambda: Evaluation({}, []))
    best_step: int = 0
    waited: int = 0  # scores since the best
    history: list[dict[str, Any]] = field(default_factory=list)  # an entry for each score on dev
    losses: list[list[float]] = field(default_factory=list)  # for a curve: the last step, mean loss and size of runs
    given_up: bool = False

    def trace(self, step: int, loss: float) -> None:
        """Neighbouring points are merged when there are too many, so a run of any length keeps about a hundred."""
        self.losses.append([step, loss, 1])
        if len(self.losses) > 2 and self.losses[-2][2] < self.losses[0][2]:
            self.losses[-2:] = [_merged(self.losses[-2:])]
        if len(self.losses) > CURVE_POINTS:
            self.losses = [_merged(self.losses[at : at + 2]) for at in range(0, len(self.losses), 2)]

    def summary(self) -> dict[str, Any]:
        names = ("best_step", "steps", "tokens", "seconds", "given_up", "history")
        return {x: getattr(self, x) for x in names} | {"losses": [[at, round(x, 5)] for at, x, _ in self.losses]}


def _merged(points: list[list[float]]) -> list[float]:
    size = sum(point[2] for point in points)
    return [points[-1][0], sum(loss * count for _, loss, count in points) / size, size]


@dataclass(frozen=True)
class Resumption:
    """Where a run keeps its checkpoints and the one that it starts from. Only the writing process has the two."""

    checkpoints: Checkpoints | None = None
    start: Path | None = None
    stored: dict[str, Any] | None = None  # the state of `start`
    notes: dict[str, Any] = field(default_factory=dict)  # the job's own, to be saved in each state


class Checkpointer:
    """Holds the progress and the best weights, and saves them with the stepper's state."""

    def __init__(
        self, stepper: Stepper, resumption: Resumption, criterion: Criterion, start: Evaluation | None
    ) -> None:
        self._stepper, self._resumption, self._processes = stepper, resumption, stepper.runtime.processes
        self.progress = Progress()
        self._best: dict[str, torch.Tensor] = {}  # in the writing process; empty while they are the model's own
        with stepper.whole(changes=True):
            if start:
                self.progress.best = start
                self.keep_best()
            if resumption.stored:
                self._restore(resumption.stored, criterion)
            # Only the first process has read the checkpoint, and processors may round new weights differently.
            self._processes.broadcast_tensors(list(stepper.network.parameters()))
        self._saved_step, self._saved_at = self.progress.steps, time.monotonic()

    @torch.no_grad()
    def _restore(self, stored: dict[str, Any], criterion: Criterion) -> None:
        start = self.progress.best
        self.progress = Progress(**stored["progress"] | {"best": Evaluation(**stored["progress"]["best"])})
        if stored["scaler"] and (scaler := self._stepper.accelerator.scaler):
            scaler.load_state_dict(stored["scaler"])
        best = {name: tensor.clone() for name, tensor in self._read(BEST)} if BEST in stored["files"] else {}
        self._stepper.restore_weights(dict(self._read(WEIGHTS)))
        moments = self._read(OPTIMIZER)
        while moment := self._processes.broadcast(next(moments, None)):
            self._stepper.restore_moment(*moment)
        if start.scores and criterion.prefers(start.scores, self.progress.best.scores):
            self.progress.best, self.progress.best_step = start, 0  # Version 1 did not count the starting weights.
        elif BEST in stored["files"]:
            self._best = best
        elif self.progress.best_step:
            self.keep_best()

    def _read(self, name: str) -> Iterator[tuple[str, torch.Tensor]]:
        """Read a file of the checkpoint. Weights must be read while the model still has those that it started from."""
        start, stored, stepper = self._resumption.start, self._resumption.stored or {}, self._stepper
        if not start:
            return iter(())
        read = partial(read_tensors, version=stored["format_version"], parameters=stepper.parameters)
        if stepper.touched:
            return read(start / name)
        rows = {key: x for key, x in read(start / (BEST if name == BEST else WEIGHTS)) if key.startswith((IDS, DECAY))}
        return as_whole_tables(read(start / name), rows, stepper.parameters)

    def keep_best(self) -> None:
        if self._processes.is_main_process:
            self._best = {name: x.detach().to("cpu", copy=True) for name, x in self._stepper.weights().items()}

    @torch.no_grad()
    def go_back_to_best(self) -> None:
        self._stepper.restore_weights(self._best)
        self._processes.broadcast_tensors(list(self._stepper.parameters.values()))

    def is_due(self) -> bool:
        steps, every = self.progress.steps, self._stepper.settings.save_every
        if every:
            return steps % every == 0
        unsaved = time.monotonic() - self._saved_at
        if steps != self.progress.scored_step:
            return unsaved > SECONDS_BETWEEN_SAVES
        size = sum(tensor.nbytes for tensor in self._stepper.weights().values())
        return unsaved > min(SECONDS_BETWEEN_SAVES, 3 * size / BYTES_FOR_A_SECOND)

    @property
    def has_progress(self) -> bool:
        """Whether there is a step to go on from, once it is saved."""
        return self._resumption.checkpoints is not None and self.progress.steps > 0

    @property
    def has_unsaved(self) -> bool:
        return self._resumption.checkpoints is not None and self.progress.steps > self._saved_step

    def save(self) -> None:
        """Write a checkpoint. Where the model is sharded, every process must call this, inside `whole`."""
        progress, files = self.progress, {WEIGHTS: self._stepper.weights(), OPTIMIZER: self._stepper.moments()}
        if progress.best.scores and progress.best_step < progress.steps:
            files[BEST] = self._best
        scaler = self._stepper.accelerator.scaler
        state = {
            **self._resumption.notes,
            "progress": asdict(progress),
            "scaler": scaler.state_dict() if scaler else {},
        }
        if self._resumption.checkpoints:
            self._resumption.checkpoints.save(progress.steps, files, state)
        self._saved_step, self._saved_at = progress.steps, time.monotonic()
