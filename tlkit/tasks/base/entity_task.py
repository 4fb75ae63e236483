"""What the tasks that find entities share, whether or not those may overlap."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tlkit.data.examples import Example, Split
from tlkit.data.tags import Span, in_order
from tlkit.data.text.word_style import fitted_to_spans
from tlkit.data.text.words import Splitter
from tlkit.metrics.entity_errors import ERRORS, entity_tally, error_kinds
from tlkit.metrics.tallies import Row, Tally
from tlkit.reports.pages import Section
from tlkit.tasks.base.word_task import WordTask

ENTITY_COLUMNS = ["entity", "label", "start", "end", "score"]


class EntityTask(WordTask):
    """A subclass gives `items`, whose places are a start and an end."""

    best_by = "f1"
    answers = "entities"
    marks_agreement = True
    abstains = can_be_taught = True

    @classmethod
    def marked(cls, gold: Example) -> list[tuple[int, int]]:
        """Return the characters of each entity, for an example that came as raw text."""
        raise NotImplementedError

    @classmethod
    def splitter_for(cls, train: Split) -> Splitter:
        return fitted_to_spans(super().splitter_for(train), train, cls.marked)

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        rows = [dict(zip(ENTITY_COLUMNS, entity.values(), strict=True)) for entity in prediction["entities"]]
        return rows or [dict.fromkeys(ENTITY_COLUMNS)]

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return entity_tally(list(map(cls.items, rows)))

    @classmethod
    def key_of(cls, text: str, gold: Iterable[Span]) -> list[Any]:
        """The same text may have been divided into other words, so spaces do not count."""
        visible = [match.start() for match in re.finditer(r"\S", text)]
        places = (Span(x.type, bisect_left(visible, x.start), bisect_left(visible, x.end)) for x in gold)
        return ["".join(text.split()), [tuple(span) for span in in_order(places)]]

    @classmethod
    def report_sections(cls, rows: Sequence[Row]) -> list[Section]:
        counts = sum((error_kinds(*cls.items(row)) for row in rows), Counter[str]())
        kinds = [[kind, f"{counts[kind]:,}", meaning] for kind, meaning in ERRORS.items()]
        partial = "partial_f1 counts boundary errors as right."
        unmatched = "Entities are matched by their bounds. (none) is no entity with the same bounds."
        return [
            Section("Kinds of error on dev", [partial], [[["error", "count", "meaning"], *kinds]]),
            cls.confusion_section(rows, unmatched),
            *super().report_sections(rows),
        ]

    @classmethod
    def collapse(cls, rows: Sequence[Row]) -> str | None:
        predicted, gold = map(any, zip(*map(cls.items, rows), strict=True))
        return "to no entities" if gold and not predicted else None


def entity(text: str, span: Span, score: float) -> dict[str, Any]:
    """Return a span of characters as a prediction gives it."""
    return {
        "text": text[span.start : span.end],
        "label": span.type,
        "start": span.start,
        "end": span.end,
        "score": score,
    }
