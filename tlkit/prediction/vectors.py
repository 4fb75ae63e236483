"""Predicting with each text's vector at hand, which tells how like the training texts it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.text.windows import Window
from tlkit.engine.task import BaseTask, reduced
from tlkit.features.scope import Scope
from tlkit.metrics.cosines import unit_length
from tlkit.tasks.base.task import Task

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch


NEAREST = 3


class WithVectors(BaseTask):
    """Runs a task that has a row of outputs for each window. `then` gets its prediction and the text's vector."""

    activation, reads_vectors = None, True

    def __init__(self, task: Task, outputs: int, then: Callable[[dict[str, Any], np.ndarray], Any]) -> None:
        self._task, self._outputs, self._then = task, outputs, then

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return self._task.encode(examples, training=training)

    def run(self, network: Any, batch: Batch) -> torch.Tensor:
        import torch

        return torch.cat([x.float() for x in network.with_vectors(batch)], 1)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        own = [reduced(self._task, rows[:, : self._outputs]) for rows in outputs]
        return self._then(self._task.decode(example, windows, own), np.concatenate(outputs)[:, self._outputs :].mean(0))


class NearestRows:
    """Finds the labelled rows that the model takes to be most like a text."""

    def __init__(self, rows: Sequence[Example], vectors: Sequence[np.ndarray]) -> None:
        self._rows, self._centre = rows, np.mean(vectors, 0)
        self._vectors = unit_length(np.array(vectors) - self._centre)

    def __call__(self, vector: np.ndarray) -> list[dict[str, Any]]:
        cosines, count = self._vectors @ unit_length(vector - self._centre), min(NEAREST, len(self._rows))
        return [
            {"text": (row := self._rows[at]).text}
            | ({} if row.pair is None else {"pair": row.pair})
            | {"label": row.label, "where": row.where, "similarity": float(cosines[at])}
            for at in sorted(np.argpartition(-cosines, count - 1)[:count], key=lambda at: -cosines[at])
        ]


def in_one_line(near: dict[str, Any]) -> str:
    """Return one of the nearest rows as its label and its texts."""
    label = ", ".join(near["label"]) if isinstance(near["label"], list) else near["label"]
    return " ".join(f"{label}: {' | '.join(near[side] for side in ('text', 'pair') if side in near)}".split())


def with_confidence(prediction: dict[str, Any], vector: np.ndarray, scope: Scope, least: float) -> dict[str, Any]:
    """Add the chance that the text fits some class and the label is right. Below `least` there is no label."""
    confidence = prediction["score"] * float(scope.chance(scope.distances(vector[None]))[0])
    return prediction | {"label": prediction["label"] if confidence >= least else None, "confidence": confidence}
