"""How a classifier's predictions are scored, written and reported."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.data.examples import Split
from tlkit.labels import WeightedLabel
from tlkit.metrics.calibration import calibration_error, coverage_curve
from tlkit.metrics.scores import class_scores
from tlkit.metrics.tallies import (
    Row,
)
from tlkit.reports.pages import Section
from tlkit.reports.tables import cell
from tlkit.tasks.base.class_weights import (
    ClassBaselines,
)
from tlkit.tasks.base.sequence import (
    SequencePredicting,
    SequenceReport,
    SequenceScoring,
)
from tlkit.tasks.base.tfidf import fit_tfidf
from tlkit.tasks.parts.predicting import ranked_row
from tlkit.tasks.parts.report import ItemReport

if TYPE_CHECKING:
    from tlkit.tasks.classify.task import Classify


MIN_SCORES = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class ClassifyScoring(SequenceScoring):
    task: Classify

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        index = self.task.label_space.index
        return [index[prediction["label"]] for prediction in predictions], [index[name] for name in gold]

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        positive = None if self.task.positive_label is None else self.task._index[self.task.positive_label]
        predicted, expected = self.metric_inputs(predictions, gold)
        scores = class_scores(predicted, expected, names=self.task.labels, positive=positive)
        ece = calibration_error(
            [prediction["score"] for prediction in predictions], np.equal(predicted, expected).tolist()
        )
        by_class = scores.pop("by_class")
        return scores | {"ece": ece, "by_class": by_class}

    def perfect(self, label: Any) -> dict[str, Any]:
        return {"label": label, "score": 1.0}


class ClassifyPredicting(SequencePredicting):
    abstains = True

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return prediction["score"]

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [ranked_row(prediction, ("label", "score"))]


class ClassifyReport(ItemReport, SequenceReport):
    def show_error(self, row: Row) -> dict[str, Any]:
        return {"gold": row["gold"], "predicted": row["label"]}

    def sections(self, rows: Sequence[Row]) -> list[Section]:
        curve = coverage_curve(
            [row["score"] for row in rows], [row["label"] == row["gold"] for row in rows], MIN_SCORES
        )
        table = [
            ["--min-score", "share answered", "accuracy of those"],
            *([f"{at:g}", cell(x), cell(y)] for at, x, y in curve),
        ]
        note = "`predict --min-score` gives no label where the model is less sure than that."
        return [
            Section("Accuracy against coverage on dev", [note], [table]),
            self.confusion_section(rows),
            *super().sections(rows),
        ]


class ClassifyBaselines(ClassBaselines):
    task: Classify

    def classic(self, train: Split) -> Callable[[Split], list[Any]]:
        if self.task._has_weights and (rows := [x for x in train if not isinstance(x.label, WeightedLabel)]):
            train = replace(train, read=lambda: rows)  # The baseline has only what the user gave.
        predict = fit_tfidf(train, lambda example: [self.task._index[example.label]], len(self.task.labels))
        return lambda split: [
            {"label": self.task.labels[row.argmax()], "score": float(row.max())} for row in predict(split)
        ]
