"""The part of a task that works on stored predictions: resampled scores, errors and collapse.

A row is a line of predictions/SPLIT.jsonl: what `decode` returned, with the label as `gold`.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from tlkit.errors import quoted
from tlkit.metrics.criterion import Criterion
from tlkit.metrics.tallies import Item, Row, Tally, mean_tally
from tlkit.reports.pages import Section

ASKED = ("text", "pair", "words", "question", "context", "choices", "gold")  # what makes two rows the same example
TEXTS = ("text", "pair", "question", "context")
ERRORS_SHOWN, CLASSES_SHOWN, CHARACTERS_SHOWN = 25, 40, 1500
NEARLY_ALL = 0.99


class Analysis:
    best_by: ClassVar[str]  # the score that picks the best checkpoint, by default
    lower_is_better: ClassVar[Collection[str]] = ("loss",)  # All other scores should be high.
    error_measure: ClassVar[str] = "off by"
    answers: ClassVar[str | None] = None  # Runs of tasks that give this the same name can be compared.

    @classmethod
    def criterion(cls, score: str) -> Criterion:
        return Criterion(score, score in cls.lower_is_better)

    @classmethod
    def example_scores(cls, row: Row) -> dict[str, float]:
        """Score one example. The scores of a split are the means of these, unless `tally` is overridden."""
        raise NotImplementedError

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        """Return the scores as sums over examples. `positive` is the class that F1 is of, for a task that has one."""
        return mean_tally([cls.example_scores(row) for row in rows])

    @classmethod
    def example_key(cls, row: Row) -> list[Any]:
        """Return what two runs' rows share if they are for the same example with the same label."""
        return [row.get(name) for name in ASKED]

    @classmethod
    def error_size(cls, row: Row) -> float | None:
        """Return the number by which errors are ranked in the report, or None for a right answer."""
        value = cls.example_scores(row)[cls.best_by]
        return (value if cls.best_by in cls.lower_is_better else 1 - value) or None

    @classmethod
    def show_error(cls, row: Row) -> dict[str, Any]:
        """Return the lines that the report shows for an error, below its texts."""
        predicted = {name: f"{x:.4g}" if isinstance(x, float) else x for name, x in row.items() if name not in ASKED}
        return {"gold": str(row["gold"]), "predicted": ", ".join(f"{name} {x}" for name, x in predicted.items())}

    @classmethod
    def report_sections(cls, rows: Sequence[Row]) -> list[Section]:
        """Return the report's sections about the predictions for dev."""
        return [Section("The largest errors on dev", errors=cls._worst_errors(rows)[0])]

    @classmethod
    def collapse(cls, rows: Sequence[Row]) -> str | None:
        """If the predictions hardly vary and the labels do, end the sentence "The run collapsed ..."."""
        return None

    @classmethod
    def _worst_errors(cls, rows: Sequence[Row]) -> tuple[list[dict[str, Any]], int]:
        errors = [(size, row) for row in rows if (size := cls.error_size(row)) is not None]
        worst = heapq.nlargest(ERRORS_SHOWN, errors, key=lambda error: error[0])
        shown = [_texts(row) | cls.show_error(row) | {cls.error_measure: f"{size:.4g}"} for size, row in worst]
        return shown, len(errors)


def _texts(row: Row) -> dict[str, str]:
    texts = {name: row[name] for name in TEXTS if row.get(name) and "words" not in row}
    return {name: x[:CHARACTERS_SHOWN] + " \u2026" * (len(x) > CHARACTERS_SHOWN) for name, x in texts.items()}


class ItemAnalysis(Analysis):
    """For a task whose answers are right or wrong: classes, tags, entities, positions or texts."""

    error_measure = "confidence"
    error_note: ClassVar[str] = ""
    answer_noun: ClassVar[str] = "class"
    answers_are_data: ClassVar[bool] = False  # whether an answer is words of the data, which a card must not hold

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        """Return what was predicted, and what is right."""
        raise NotImplementedError

    @classmethod
    def error_size(cls, row: Row) -> float | None:
        predicted, gold = cls.items(row)
        return None if predicted == gold else cls.confidence(row)

    @classmethod
    def confidence(cls, row: Row) -> float:
        """Return how sure the model was of a wrong answer."""
        return row["score"]

    @classmethod
    def report_sections(cls, rows: Sequence[Row]) -> list[Section]:
        shown, total = cls._worst_errors(rows)
        note = f"{total:,} of {len(rows):,} examples have an error."
        note += f" Where the model is sure, check the label too. {cls.error_note}".rstrip() if total else ""
        return [Section("The most confident errors on dev", [note], errors=shown)]

    @classmethod
    def confusion_section(cls, rows: Sequence[Row], unmatched: str | None = None) -> Section:
        """Count gold against predicted labels. `unmatched` explains the items that the other side has no place for."""
        counts, sizes = Counter[tuple[str | None, str | None]](), Counter[str]()
        for row in rows:
            predicted, gold = ({item.place: item.label for item in side} for side in cls.items(row))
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
        return Section("Confusions on dev", [unmatched] if unmatched else [], matrix={"names": names, "counts": cells})

    @classmethod
    def collapse(cls, rows: Sequence[Row]) -> str | None:
        sides = zip(*map(cls.items, rows), strict=True)
        answer = only_answer(*(Counter(item.label for items in side for item in items) for side in sides))
        if answer is None:
            return None
        named = "" if cls.answers_are_data else f", {quoted(answer)}"
        return f"to one {cls.answer_noun}{named}" if answer else f"to no {cls.answer_noun}"


def only_answer(given: Counter[Any], right: Counter[Any]) -> Any:
    """Return the answer that a model nearly always gives, unless that is nearly always right, or else None."""
    ((answer, count),) = given.most_common(1)
    varies = count < NEARLY_ALL * given.total() or given.total() - count >= 0.1 * (right.total() - right[answer])
    return None if varies else answer
