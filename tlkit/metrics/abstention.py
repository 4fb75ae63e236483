"""Scores of a classifier that gives no answer where it is unsure, and the thresholds to choose among."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tlkit.metrics.intervals import wilson
from tlkit.metrics.tallies import Row
from tlkit.reports.pages import Section
from tlkit.reports.tables import score_phrase

USUAL_COVERAGE = 0.95
COVERAGES, PRECISIONS = (0.99, USUAL_COVERAGE, 0.9, 0.8, 0.5), (0.8, 0.9, 0.95, 0.99)
LEAST_ANSWERED = 10  # rows, from which to promise a precision


def sureness(rows: Sequence[Row]) -> np.ndarray:
    """Return what --min-score is set against."""
    return np.array([row.get("confidence", row["score"]) for row in rows])


def _just_below(value: float, values: np.ndarray) -> float:
    """Return the shortest decimal that lets the same `values` through as `value` does."""
    lower = values[values < value].max(initial=-1)
    rounded = (np.floor(value * 10**digits) / 10**digits for digits in range(2, 13))
    return float(next((x for x in rounded if lower < x <= value), value))


def threshold_for_coverage(values: np.ndarray, coverage: float) -> float:
    """Return the highest threshold at which that share of the rows is answered."""
    return _just_below(np.sort(values)[::-1][int(np.ceil(coverage * len(values) - 1e-9)) - 1], values)


def threshold_for_precision(values: np.ndarray, is_right: np.ndarray, precision: float) -> float | None:
    """Return the lowest threshold at which that share of the answers is right, if there is one."""
    order = np.argsort(-values, kind="stable")
    counts, ranked = np.arange(1, len(values) + 1), values[order]
    fits = (is_right[order].cumsum() >= precision * counts - 1e-9) & (counts >= LEAST_ANSWERED)
    fits &= np.diff(ranked, append=-1) < 0  # Equal values are answered together.
    return _just_below(ranked[fits][-1], values) if fits.any() else None


def abstention_scores(rows: Sequence[Row], least: float, outside: np.ndarray | None = None) -> dict[str, Any]:
    """Score a threshold on rows with `gold`. `outside` has the `sureness` of texts that fit no class."""
    values = sureness(rows)
    is_right = np.array([row["label"] == row["gold"] for row in rows])
    counted = {"coverage": values >= least, "answered_accuracy": is_right[values >= least]}
    counted |= {} if outside is None else {"out_of_scope_recall": outside < least}
    scores: dict[str, Any] = {name: float(x.mean()) for name, x in counted.items() if len(x)}
    intervals = {name: wilson(share, len(counted[name])) for name, share in scores.items()}
    if outside is not None:
        # Each row's share of the other kind that it is rightly ranked against gives the variance (DeLong et al. 1988).
        own, other = _share_below(values, outside), 1 - _share_below(outside, values)
        area, variance = float(own.mean()), own.var() / len(own) + other.var() / len(other)
        worth = area * (1 - area) / variance if variance else min(len(own), len(other))
        scores |= {"out_of_scope_auroc": area, "out_of_scope_examples": len(outside)}
        intervals["out_of_scope_auroc"] = wilson(area, worth)
    return {"min_score": least, **scores, "intervals": intervals}


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2 / len(others)


def threshold_section(rows: Sequence[Row], outside: np.ndarray | None = None) -> Section:
    """Give the --min-score for each wanted coverage and precision. Of a large split, some rows have `confidence`."""
    rows = [row for row in rows if "confidence" in row] or rows
    values, is_right = sureness(rows), np.array([row["label"] == row["gold"] for row in rows])
    wanted = {f"{share:.0%} answered": threshold_for_coverage(values, share) for share in COVERAGES}
    reached = {f"{x:.0%} of answers right": threshold_for_precision(values, is_right, x) for x in PRECISIONS}
    unknown = values[[row["label"] is None for row in rows]].max(initial=-1)  # Those rows' answers were not kept.
    columns = {"coverage": "share answered", "answered_accuracy": "share of answers right"}
    columns |= {} if outside is None else {"out_of_scope_recall": "out-of-scope rows refused"}
    table = [["for", "--min-score", *columns.values()]]
    for title, least in (wanted | reached).items():
        if least is None:
            table.append([title, "not reached", *[""] * len(columns)])
        elif least > unknown:
            scores = abstention_scores(rows, least, outside)
            shown = np.format_float_positional(least, trim="-")
            table.append([title, shown, *(score_phrase(scores, name) for name in columns)])
    by = "confidence" if "confidence" in rows[0] else "score"
    notes = [f"With --min-score, predict gives no label where the {by} is below the threshold."]
    notes += ["Confidence is also low for a text that is unlike the training texts."] * ("confidence" in rows[0])
    notes.append(f"These thresholds were chosen on {len(rows):,} rows. Each share is shown with its 95% interval.")
    return Section("When to abstain", [" ".join(notes)], [table])
