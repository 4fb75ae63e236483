"""What the card and the report say of a run.

A row is a line of predictions/SPLIT.jsonl: what `decode` returned, with the label as `gold`.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tlkit.errors import quoted
from tlkit.metrics.tallies import Row
from tlkit.reports.pages import Section, weighted_pieces
from tlkit.reports.record import Record
from tlkit.tasks.parts.part import Part
from tlkit.tasks.parts.scoring import ASKED

TEXTS = ("text", "pair", "question", "context")
ERRORS_LISTED = 500  # The first of them are shown, and the rest are folded away.
ERRORS_SHOWN, CLASSES_SHOWN, CHARACTERS_SHOWN = 25, 40, 1500
NEARLY_ALL = 0.99


class Report(Part):
    error_measure: str = "off by"
    pipeline: str = "feature-extraction"  # the Hub's name for the task
    card_facts: tuple[str, ...] = ()  # the entries of `state` that the model card shows

    def error_size(self, row: Row) -> float | None:
        """Return the number by which errors are ranked in the report, or None for a right answer."""
        try:
            value = self.task.example_scores(row)[self.task.best_by]
        except NotImplementedError:  # The task has a `tally` instead, which scores no row by itself.
            return None
        return (value if self.task.best_by in self.task.lower_is_better else 1 - value) or None

    def show_error(self, row: Row) -> dict[str, Any]:
        """Return the lines that the report shows for an error, below its texts."""
        predicted = {name: f"{x:.4g}" if isinstance(x, float) else x for name, x in row.items() if name not in ASKED}
        return {"gold": str(row["gold"]), "predicted": ", ".join(f"{name} {x}" for name, x in predicted.items())}

    def sections(self, rows: Sequence[Row]) -> list[Section]:
        """Return the report's sections about the predictions for a split, whose name is added to their titles."""
        errors = self._listed_errors(rows)[0]
        return [Section("The largest errors", errors=errors)] if errors else []

    def collapse(self, rows: Sequence[Row]) -> str | None:
        """If the predictions hardly vary and the labels do, end the sentence "The run collapsed ..."."""
        return None

    def worst_errors(self, rows: Sequence[Row]) -> list[tuple[int, float]]:
        """Return the number and the `error_size` of each row that has an error, the largest first."""
        errors = [(at, size) for at, row in enumerate(rows) if (size := self.error_size(row)) is not None]
        return sorted(errors, key=lambda error: -error[1])

    def _listed_errors(self, rows: Sequence[Row]) -> tuple[list[dict[str, Any]], int]:
        errors = self.worst_errors(rows)
        return [
            shown_texts(rows[at]) | self.show_error(rows[at]) | {self.error_measure: f"{size:.3g}"}
            for at, size in errors[:ERRORS_LISTED]
        ], len(errors)

    def example_input(self, record: Record) -> str:
        """Return an input as Python code, for the model card."""
        return '("A text.", "A second text.")' if record.pairs else '"A text."'

    def usage(self, record: Record) -> str:
        """Return the model card's call that predicts with the model in FOLDER."""
        own = f", task={json.dumps(record.task_class, ensure_ascii=False)}" if record.task_class else ""
        return f'tlkit.load("FOLDER"{own}).predict([{self.example_input(record)}])'


def shown_texts(row: Row) -> dict[str, Any]:
    """Return the start of each of a row's texts, with its words' weights if it has an explanation."""
    texts = {name: row[name] for name in TEXTS if row.get(name) and "words" not in row}
    texts = {name: x[:CHARACTERS_SHOWN] + " \u2026" * (len(x) > CHARACTERS_SHOWN) for name, x in texts.items()}
    if "explanation" not in row:
        return texts
    return {name: {"weighted": weighted_pieces(x, row["explanation"], name)} for name, x in texts.items()}


class ItemReport(Report):
    """For answers that are right or wrong. The task's `items(row)` gives the predicted `Item`s and the gold ones."""

    task: Any
    error_measure = "confidence"
    error_note: str = ""
    answer_noun: str = "class"
    answers_are_data: bool = False  # whether an answer is words of the data, which a card must not hold

    def error_size(self, row: Row) -> float | None:
        predicted, gold = self.task.items(row)
        return None if predicted == gold else self.confidence(row)

    def confidence(self, row: Row) -> float:
        """Return how sure the model was of a wrong answer."""
        return row["score"]

    def sections(self, rows: Sequence[Row]) -> list[Section]:
        shown, total = self._listed_errors(rows)
        note = f"{total:,} of {len(rows):,} examples have an error."
        note += f" If the model is confident, the gold label may be wrong. {self.error_note}".rstrip() if total else ""
        return [Section("The most confident errors", [note], errors=shown)]

    def confusion_section(self, rows: Sequence[Row], unmatched: str | None = None) -> Section:
        """Count gold against predicted labels. `unmatched` explains the items that the other side has no place for."""
        counts, sizes = Counter[tuple[str | None, str | None]](), Counter[str]()
        for row in rows:
            predicted, gold = ({item.place: item.label for item in side} for side in self.task.items(row))
            counts.update((gold.get(place), predicted.get(place)) for place in predicted.keys() | gold.keys())
        for pair, count in counts.items():
            sizes.update({label: count for label in pair if label is not None})
        shown = sorted(sorted(sizes), key=lambda label: -sizes[label])[:CLASSES_SHOWN]
        names = (
            [label[:30] for label in shown] + ["(others)"] * (len(sizes) > len(shown)) + ["(none)"] * bool(unmatched)
        )
        places = {None: len(names) - 1} | {label: at for at, label in enumerate(shown)}
        cells = [[0] * len(names) for _ in names]
        for (right, given), count in counts.items():
            cells[places.get(right, len(shown))][places.get(given, len(shown))] += count
        return Section("Confusions", [unmatched] if unmatched else [], matrix={"names": names, "counts": cells})

    def collapse(self, rows: Sequence[Row]) -> str | None:
        sides = zip(*map(self.task.items, rows), strict=True)
        answer = only_answer(*(Counter(item.label for items in side for item in items) for side in sides))
        if answer is None:
            return None
        named = "" if self.answers_are_data else f", {quoted(answer)}"
        return f"to one {self.answer_noun}{named}" if answer else f"to no {self.answer_noun}"


def only_answer(given: Counter[Any], right: Counter[Any]) -> Any:
    """Return the answer that a model nearly always gives, unless that is nearly always right, or else None."""
    ((answer, count),) = given.most_common(1)
    varies = count < NEARLY_ALL * given.total() or given.total() - count >= 0.1 * (right.total() - right[answer])
    return None if varies else answer
