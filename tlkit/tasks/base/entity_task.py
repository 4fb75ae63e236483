"""What the tasks that find entities share, whether or not those may overlap."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tlkit.data.entities import in_characters
from tlkit.data.examples import Example, Split
from tlkit.data.tagging.tags import Span, in_order, iob2
from tlkit.data.text.windows import Window
from tlkit.data.text.word_style import fitted_to_spans
from tlkit.data.text.words import Splitter
from tlkit.errors import TlkitError
from tlkit.labels import are_placeholders
from tlkit.metrics.calibration import ScoreMap
from tlkit.metrics.entity_errors import ERRORS, entity_tally, error_kinds
from tlkit.metrics.scores import entity_scores
from tlkit.metrics.tallies import Item, Row, Tally
from tlkit.reports.pages import Section
from tlkit.tasks.base.entity_training import EntityCalibration, EntityTraining, listed_names
from tlkit.tasks.base.swapping import Swapping
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.base.word_task import WordPredicting, WordReport, WordTask
from tlkit.tasks.parts.scoring import Scoring

ENTITY_COLUMNS = ["entity", "label", "start", "end", "score"]


class EntityScoring(Scoring):
    task: EntityTask
    answers = "entities"

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        """A prediction for raw text may bring the gold label, on its own words."""
        return entity_scores([self.task.items({"gold": x} | row) for row, x in zip(predictions, gold, strict=True)])


class EntityPredicting(WordPredicting):
    abstains = True
    formats: tuple[str, ...] = (".pubtator", "")

    def check_labels(self) -> None:
        super().check_labels()
        if are_placeholders(self.task.labels):
            raise TlkitError("This model's tags have no names. Give them with --label-map LABEL_0=O LABEL_1=B-PER ...")

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        rows = [dict(zip(ENTITY_COLUMNS, entity.values(), strict=True)) for entity in prediction["entities"]]
        return rows or [dict.fromkeys(ENTITY_COLUMNS)]


class EntityReport(WordReport):
    task: EntityTask
    marks_agreement = True

    def sections(self, rows: Sequence[Row]) -> list[Section]:
        counts = sum((error_kinds(*self.task.items(row)) for row in rows), Counter[str]())
        kinds = [[kind, f"{counts[kind]:,}", meaning] for kind, meaning in ERRORS.items()]
        partial = "partial_f1 counts boundary errors as right."
        unmatched = (
            "Entities are matched by their start and end. (none) means that the other side has no entity with "
            "the same start and end."
        )
        return [
            Section("Kinds of error", [partial], [[["error", "count", "meaning"], *kinds]]),
            self.confusion_section(rows, unmatched),
            *super().sections(rows),
        ]

    def collapse(self, rows: Sequence[Row]) -> str | None:
        predicted, gold = map(any, zip(*map(self.task.items, rows), strict=True))
        return "to no entities" if gold and not predicted else None


class EntityTask(WordTask):
    """A subclass gives `items`, whose places are a start and an end."""

    best_by = "f1"
    training: EntityTraining = EntityTraining()
    scoring = EntityScoring()
    predicting = EntityPredicting()
    report = EntityReport()
    calibration = EntityCalibration()
    few_shot = False
    calibrate = True
    _score_map: ScoreMap | None = None
    _swapping: Swapping | None = None

    def initialize(self, data: TrainingData) -> None:
        super().initialize(data)
        self.few_shot = self.training.needs_few_shot(
            data.settings, data.all_train or data.train, data.pretrained.is_decoder
        )
        self._listed = listed_names(data.settings, list(self.label_space.places(data.all_train or data.train)))
        self._listed = {
            kind: own for kind, own in self._listed.items() if kind in self.label_space.renamable(self.labels)
        }

    def state(self) -> dict[str, Any]:
        return super().state() | ({"score_map": list(self._score_map)} if self._score_map else {})

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        self._score_map = ScoreMap(*record["score_map"]) if "score_map" in record else None

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        window = super().draw(window, key)
        return self._swapping(window, key) if self._swapping else window

    def calibrated(self, score: float) -> float:
        return self._score_map(score) if self._score_map else score

    def answer_with(self, sentence: Example, found: list[Span]) -> dict[str, Any]:
        """Return the prediction that has these entities, which count words."""
        text, marked = sentence.text, in_characters(found, self.splitter.places(sentence))
        if self.label_kind.by_word and sentence.words is not None:
            return {"words": sentence.words, "tags": iob2(found, len(sentence.words))}
        return {"text": text, "entities": [entity(text, span, 1.0) for span in marked]}

    def outermost(self, targets: np.ndarray) -> list[Span]:
        """Return the entities that no other overlaps from outside, given a row of targets for each word."""
        raise NotImplementedError

    def name_targets(self, kind: str, words: int) -> np.ndarray:
        """Return those rows for one entity by itself."""
        raise NotImplementedError

    @classmethod
    def item_scores(cls, row: Row) -> dict[Item, float]:
        """Return the predicted `items` with their scores."""
        raise NotImplementedError

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        raise NotImplementedError

    @classmethod
    def marked(cls, gold: Example) -> list[tuple[int, int]]:
        """Return the characters of each entity, for an example that came as raw text."""
        raise NotImplementedError

    @classmethod
    def splitter_for(cls, train: Split) -> Splitter:
        return fitted_to_spans(super().splitter_for(train), train, cls.marked)

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return entity_tally(list(map(cls.items, rows)))

    @classmethod
    def key_of(cls, text: str, gold: Iterable[Span]) -> list[Any]:
        """The same text may have been divided into other words, so spaces do not count."""
        visible = [match.start() for match in re.finditer(r"\S", text)]
        places = (Span(x.type, bisect_left(visible, x.start), bisect_left(visible, x.end)) for x in gold)
        return ["".join(text.split()), [tuple(span) for span in in_order(places)]]


def entity(text: str, span: Span, score: float) -> dict[str, Any]:
    """Return a span of characters as a prediction gives it."""
    return {
        "text": text[span.start : span.end],
        "label": span.type,
        "start": span.start,
        "end": span.end,
        "score": score,
    }
