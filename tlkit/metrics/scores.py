"""The scores of the built-in tasks. Those that `compare` resamples are the formulas of `tallies.py`."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from tlkit.metrics import tallies
from tlkit.metrics.entity_errors import Sides, entity_tally, scores_by_type
from tlkit.metrics.texts import answer_scores, corpus_metrics, output_scores


def _from_counts(
    formula: tallies.Formula, is_exact: np.ndarray, counts: list[np.ndarray], names: list[str]
) -> tuple[dict[str, float], list[dict[str, Any]], dict[str, Any]]:
    """Return a formula's scores, each label's own, and those of the labels that occur, by name.

    `counts` has each label's hits, predictions and gold items.
    """
    sums = np.concatenate([[len(is_exact), is_exact.sum()], np.stack(counts, axis=1).ravel()], dtype=float)
    rows, (_, predicted, gold) = tallies.label_rows(*counts), counts
    scores = {name: float(x[0]) for name, x in formula(sums[:, None]).items()}
    return scores, rows, {names[at]: rows[at] for at in np.flatnonzero(predicted + gold)}


def class_scores(
    predictions: list[int], references: list[int], names: list[str], positive: int | None
) -> dict[str, Any]:
    """Return accuracy, F1 and Matthews correlation of class indices. A prediction of -1 is no answer."""
    gold, predicted = np.array(references, int), np.array(predictions, int)
    counts = [np.bincount(x, minlength=len(names)) for x in (gold[gold == predicted], predicted[predicted >= 0], gold)]
    scores, rows, by_class = _from_counts(tallies.one_label_scores, gold == predicted, counts, names)
    return {
        "accuracy": scores["accuracy"],
        **({} if positive is None else {name: rows[positive][name] for name in ("f1", "precision", "recall")}),
        "macro_f1": scores["macro_f1"],
        **({"micro_f1": scores["micro_f1"]} if positive is None else {"positive_label": names[positive]}),
        "matthews": scores["matthews"],
        "by_class": by_class,
    }


def label_set_scores(predictions: list[list[int]], references: list[list[int]], names: list[str]) -> dict[str, Any]:
    """Return F1 of multi-label predictions, each a row of 0 and 1."""
    gold, predicted = np.array(references), np.array(predictions)
    counts = [x.sum(0) for x in (gold & predicted, predicted, gold)]
    scores, _, by_class = _from_counts(tallies.label_set_scores, (gold == predicted).all(1), counts, names)
    return scores | {"by_class": by_class}


def entity_scores(sides: Sequence[Sides]) -> dict[str, Any]:
    counts = {"entities": sum(len(gold) for _, gold in sides), "by_type": scores_by_type(sides)}
    return entity_tally(sides).scores() | counts


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def question_scores(predictions: list[str], references: list[list[str]]) -> dict[str, float]:
    """Return SQuAD's exact match and F1. No answer is an empty text, or an empty list."""
    rows = list(map(answer_scores, predictions, references))
    scores = _means(rows)
    if any(references) and not all(references):
        answered, silent = (
            [x for x, gold in zip(rows, references, strict=True) if bool(gold) == has] for has in (1, 0)
        )
        scores |= {f"has_answer_{name}": value for name, value in _means(answered).items()}
        scores["no_answer_accuracy"] = _means(silent)["exact_match"]
    return scores


def text_scores(predictions: list[str], references: list[str]) -> dict[str, Any]:
    """Return sacrebleu's BLEU and chrF, from 0 to 100; ROUGE and exact match."""
    corpus = corpus_metrics(references)
    scores = {name: float(metric.corpus_score(predictions, [references]).score) for name, metric in corpus.items()}
    signatures = {name: str(metric.get_signature()) for name, metric in corpus.items()}
    return scores | _means(list(map(output_scores, predictions, references))) | {"signatures": signatures}
