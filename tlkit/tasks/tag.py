"""A plain label for each word, such as its part of speech."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tlkit.data.examples import Example, Split
from tlkit.data.tables import kinds
from tlkit.metrics.scores import class_scores
from tlkit.metrics.tallies import (
    Item,
    Row,
    Tally,
    label_tally,
    one_label_scores,
)
from tlkit.reports.pages import Section
from tlkit.tasks.base.word_task import WordPredicting, WordReport, WordTask
from tlkit.tasks.parts.label_space import LabelSpace
from tlkit.tasks.parts.scoring import Scoring


class TagLabels(LabelSpace):
    task: Tag

    def rename(self, label: list[str], names: Mapping[str, str]) -> list[str]:
        return [names.get(name, name) for name in label]

    def align(self, gold: Split) -> Split:
        return self.align_known(gold, self.task.labels, "labels", "LABEL_0=NOUN")


class TagScoring(Scoring):
    task: Tag

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        index = {name: at for at, name in enumerate(self.task._names(gold))}
        return [index[tag] for x in predictions for tag in x["tags"]], [index[tag] for tags in gold for tag in tags]

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        predicted, expected = self.metric_inputs(predictions, gold)
        scores = class_scores(predicted, expected, names=self.task._names(gold), positive=None)
        return {**scores, "words": len(expected)}


class TagPredicting(WordPredicting):
    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        rows = [{"word": word, "tag": tag} for word, tag in zip(*self.tagged_words(prediction), strict=True)]
        for row, (start, end) in zip(rows, prediction.get("offsets", []), strict=False):
            row.update(start=start, end=end)
        return rows or [{"word": None, "tag": None}]


class TagReport(WordReport):
    def sections(self, rows: Sequence[Row]) -> list[Section]:
        return [self.confusion_section(rows), *super().sections(rows)]


class Tag(WordTask):
    """A plain label for each word, such as its part of speech."""

    name = "tag"
    label_kind = kinds.WORD_LABELS
    best_by = "accuracy"
    label_space = TagLabels()
    scoring = TagScoring()
    predicting = TagPredicting()
    report = TagReport()

    @classmethod
    def taught(cls, example: Example, prediction: dict[str, Any], names: Mapping[str, str]) -> Example:
        words = prediction["words"]
        return replace(
            example, text=" ".join(words), words=words, label=cls.label_space.rename(prediction["tags"], names)
        )

    def prediction(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        tags = [self.labels[at] for at in self.chosen(probabilities)]
        fields = {"words": self.splitter.words(sentence), "tags": tags}
        if sentence.words is not None:
            return fields
        return {"text": sentence.text, **fields, "offsets": list(map(list, self.splitter.word_spans(sentence.text)))}

    def _names(self, gold: list[Any]) -> list[str]:
        return [*self.labels, *sorted({tag for tags in gold for tag in tags} - self._index.keys())]

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        predicted, gold = ({Item(tag, (at, at + 1)) for at, tag in enumerate(row[key])} for key in ("tags", "gold"))
        return predicted, gold

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return label_tally(list(map(cls.items, rows)), one_label_scores)
