"""How a classifier's predictions are scored, written and reported."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tlkit.data.examples import Split
from tlkit.labels import WeightedLabel
from tlkit.metrics.abstention import threshold_section
from tlkit.metrics.calibration import calibration_error
from tlkit.metrics.scores import class_scores
from tlkit.metrics.tallies import (
    Row,
)
from tlkit.reports.pages import Section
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


class ClassifyScoring(SequenceScoring):
    task: Classify

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        index = self.task.label_space.index | {None: -1}
        return [index[prediction["label"]] for prediction in predictions], [index[name] for name in gold]

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        positive = None if self.task.positive_label is None else self.task._index[self.task.positive_label]
        predicted, expected = self.metric_inputs(predictions, gold)
        scores = class_scores(predicted, expected, names=self.task.labels, positive=positive)
        answered = [
            (x["score"], x["label"] == y) for x, y in zip(predictions, gold, strict=True) if x["label"] is not None
        ]
        ece = {"ece": calibration_error(*zip(*answered, strict=True))} if answered else {}
        by_class = scores.pop("by_class")
        return scores | ece | {"by_class": by_class}

    def perfect(self, label: Any) -> dict[str, Any]:
        return {"label": label, "score": 1.0}


class ClassifyPredicting(SequencePredicting):
    abstains = explains = True

    def answer(self, prediction: Mapping[str, Any]) -> str | None:
        return prediction["label"]

    def support(self, prediction: Mapping[str, Any], answer: str) -> float:
        """Return the log-odds. The other classes are summed, as 1 less a probability near 1 would lose its digits."""
        own, others = (sum(x["score"] for x in prediction["top"] if (x["label"] == answer) == y) for y in (1, 0))
        return math.log(max(own, 1e-38) / max(others, 1e-38))

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return prediction["score"]

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [ranked_row(prediction, ("label", "score"))]


class ClassifyReport(ItemReport, SequenceReport):
    error_measure = "score"

    def show_error(self, row: Row) -> dict[str, Any]:
        return {"gold": row["gold"], "predicted": "(no answer)" if row["label"] is None else row["label"]}

    def confidence(self, row: Row) -> float:
        return 0.0 if row["label"] is None else row["score"]

    def sections(self, rows: Sequence[Row]) -> list[Section]:
        unanswered = "(none) is no answer." if any(row["label"] is None for row in rows) else None
        return [threshold_section(rows), self.confusion_section(rows, unanswered), *super().sections(rows)]


class ClassifyBaselines(ClassBaselines):
    task: Classify

    def classic(self, train: Split) -> Callable[[Split], list[Any]]:
        if self.task._has_weights and (rows := [x for x in train if not isinstance(x.label, WeightedLabel)]):
            train = replace(train, read=lambda: rows)  # The baseline has only what the user gave.
        predict = fit_tfidf(train, lambda example: [self.task._index[example.label]], len(self.task.labels))
        return lambda split: [
            {"label": self.task.labels[row.argmax()], "score": float(row.max())} for row in predict(split)
        ]
