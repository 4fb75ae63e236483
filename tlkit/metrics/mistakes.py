"""Where a run went wrong: its confusions, its surest errors, and whether it learned anything."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tlkit.errors import listing, quoted
from tlkit.metrics.tallies import Row, items

NEARLY_ALL = 0.99
FLAT = 0.01  # of the labels' spread


def confusions(task: str, rows: Sequence[Row]) -> Counter[tuple[str | None, str | None]]:
    """Counts of (gold, predicted). None is no entity with those bounds."""
    counts = Counter[tuple[str | None, str | None]]()
    for row in rows:
        found, gold = ({item.place: item.label for item in side} for side in items(task, row))
        counts.update((gold.get(place), found.get(place)) for place in found.keys() | gold.keys())
    return counts


def _sureness(task: str, row: Row) -> float | None:
    """Of an error, and None for a right answer. For a number, it is the error's size."""
    if task == "regress":
        return abs(row["score"] - row["gold"])
    found, gold = items(task, row)
    if found == gold:
        return None
    if task == "multilabel":
        return max(abs((item in gold) - row["scores"].get(item.label, 0)) for item in found ^ gold)
    if "tags" not in row:
        return row["score"]
    return max(x for x, tag, right in zip(row["confidence"], row["tags"], row["gold"], strict=True) if tag != right)


def surest_errors(task: str, rows: Sequence[Row], count: int) -> tuple[list[tuple[float, Row]], int]:
    """The first `count`, and how many errors there are."""
    errors = [(sureness, row) for row in rows if (sureness := _sureness(task, row)) is not None]
    return heapq.nlargest(count, errors, key=lambda error: error[0]), len(errors)


def collapse(task: str, rows: Sequence[Row]) -> str | None:
    """In words, where the predictions hardly vary and the labels do."""
    if task == "regress":
        found, gold = (np.array([row[key] for row in rows]) for key in ("score", "gold"))
        return f"to one value, about {found.mean():.4g}" if found.std() < FLAT * gold.std() else None
    sides = [items(task, row) for row in rows]
    if task == "ner":
        return "to no entities" if not any(x for x, _ in sides) and any(x for _, x in sides) else None
    given, right = (_answers(task, side) for side in zip(*sides, strict=True))
    answer, count = given.most_common(1)[0]
    # Where nearly all labels are one class, so are a good model's predictions.
    if count < NEARLY_ALL * given.total() or given.total() - count >= 0.1 * (right.total() - right[answer]):
        return None
    if task == "multilabel":
        return f"to the labels {listing(answer)}"
    noun = {"qa": "answer", "choice": "position", "seq2seq": "output"}.get(task, "class")
    named = "" if task in ("qa", "seq2seq") else f", {quoted(answer)}"  # A card holds no words of the data.
    return f"to one {noun}{named}" if answer else f"to no {noun}"


def _answers(task: str, sets: Sequence[Any]) -> Counter[Any]:
    if task == "multilabel":
        return Counter(tuple(sorted(item.label for item in found)) for found in sets)
    return Counter(item.label for found in sets for item in found)
