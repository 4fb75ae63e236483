"""One number for each text or pair."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tlkit.data.cache import remembered
from tlkit.data.examples import Example, Split
from tlkit.data.tables import kinds
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.metrics.tallies import Row, Tally, number_tally
from tlkit.models.stored import StoredModel, stated_activation
from tlkit.tasks.base.sequence import (
    SequencePredicting,
    SequenceProbeOptions,
    SequenceReport,
    SequenceScoring,
    SequenceTask,
    SequenceTraining,
)
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.parts.baselines import Baselines

if TYPE_CHECKING:
    import torch

    from tlkit.models.pretrained import PretrainedModel

FLAT = 0.01  # Predictions that vary by less than this share of the labels' spread have collapsed.


@remembered
def _labels(split: Split) -> list[float]:
    return [float(example.label) for example in split]


class RegressTraining(SequenceTraining):
    task: Regress
    ProbeOptions = SequenceProbeOptions

    def finish(self, model: Any) -> None:
        from tlkit.models.heads.output import rescale_output

        super().finish(model)
        rescale_output(model, self.task.spread, self.task.mean)
        self.task.mean, self.task.spread = 0.0, 1.0

    def strata(self, example: Example) -> Iterable[Hashable]:
        """Return bands a quarter as wide as their values, which suit any scale."""
        return [(example.label > 0, round(math.log(abs(example.label), 1.25))) if example.label else 0]


class RegressScoring(SequenceScoring):
    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [prediction["score"] for prediction in predictions], gold


class RegressPredicting(SequencePredicting):
    explains = True

    def support(self, prediction: Mapping[str, Any], answer: Any) -> float:
        return prediction["score"]

    def open(self, pretrained: StoredModel, settings: Any) -> None:
        super().open(pretrained, settings)
        if not pretrained.record.task and stated_activation(pretrained.config) == "sigmoid":
            self.task.activation = "sigmoid"


class RegressReport(SequenceReport):
    def error_size(self, row: Row) -> float:
        return abs(row["score"] - row["gold"])

    def show_error(self, row: Row) -> dict[str, Any]:
        return {"gold": f"{row['gold']:g}", "predicted": f"{row['score']:.4g}"}

    def collapse(self, rows: Sequence[Row]) -> str | None:
        predicted, gold = (np.array([row[key] for row in rows]) for key in ("score", "gold"))
        return f"to one value, about {predicted.mean():.4g}" if predicted.std() < FLAT * gold.std() else None


class RegressBaselines(Baselines):
    task: Regress
    name = "the mean"

    def majority(self, train: Split, windows: WindowStore, dev: Split) -> list[Any]:
        return [self.task.decode(example, [], [np.zeros((1, 1))]) for example in dev]  # The labels are standardised.


class Regress(SequenceTask):
    """One number for each text or pair of texts.

    It trains on standardised labels, so that prices learn as well as ratings. The saved model gives real ones.
    """

    name = "regress"
    label_kind = kinds.NUMBER
    activation: Literal["sigmoid"] | None = None
    best_by = "loss"
    mean, spread = 0.0, 1.0
    training = RegressTraining()
    scoring = RegressScoring()
    predicting = RegressPredicting()
    report = RegressReport()
    baselines = RegressBaselines()

    def initialize(self, data: TrainingData) -> None:
        values = np.array(_labels(data.train))
        if values.min() == values.max():
            raise TlkitError(f"Every label in {data.train.name} is {values[0]:g}, so there is nothing to learn.")
        self.labels, self.mean, self.spread = ["score"], float(values.mean()), float(values.std())
        if data.pretrained.is_decoder:  # Its head has no bias to hold the mean.
            self.mean, self.spread = 0.0, float(np.sqrt(np.square(values).mean()))
        super().initialize(data)

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        from tlkit.models.heads.output import load_with_labels, rescale_output

        kept = self.label_space.kept_rows(pretrained)
        model = load_with_labels(pretrained, self.head, self.labels, kept=kept, problem_type="regression", **changes)
        if kept:
            rescale_output(model, 1 / self.spread, -self.mean / self.spread)
        return model

    @classmethod
    def taught(cls, example: Example, prediction: dict[str, Any], names: Mapping[str, str]) -> Example:
        return replace(example, label=prediction["score"])

    def target(self, label: float) -> float:
        return (label - self.mean) / self.spread

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return (outputs.float().squeeze(1) - targets).square()

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        return {**self.echo(example), "score": float(np.mean(outputs)) * self.spread + self.mean}

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return number_tally(np.array([row["score"] for row in rows]), np.array([row["gold"] for row in rows]))
