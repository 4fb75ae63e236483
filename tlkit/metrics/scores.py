"""The scores of the built-in tasks. Tasks import this late, as its libraries take a second to load."""

import warnings
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2
from sklearn import metrics

from tlkit.metrics.texts import answer_scores, corpus_metrics, output_scores


def _row(precision: float, recall: float, f1: float, support: int) -> dict[str, Any]:
    return {"precision": float(precision), "recall": float(recall), "f1": float(f1), "support": int(support)}


def class_scores(
    predictions: list[int], references: list[int], names: list[str], positive: int | None
) -> dict[str, Any]:
    """Return accuracy, F1 and Matthews correlation of class indices."""
    gold, predicted = np.array(references), np.array(predictions)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a set that has one class
        table = metrics.precision_recall_fscore_support(gold, predicted, labels=range(len(names)), zero_division=0)
        rows = [_row(*row) for row in zip(*table, strict=True)]
        binary = {} if positive is None else {name: rows[positive][name] for name in ("f1", "precision", "recall")}
        present = np.union1d(gold, predicted).tolist()
        accuracy = float(metrics.accuracy_score(gold, predicted))
        return {
            "accuracy": accuracy,
            **binary,
            "macro_f1": float(np.mean([rows[index]["f1"] for index in np.unique(gold)])),
            **({"micro_f1": accuracy} if positive is None else {"positive_label": names[positive]}),
            "matthews": float(metrics.matthews_corrcoef(gold, predicted)),
            "by_class": {names[index]: rows[index] for index in present},
        }


def number_scores(predictions: list[float], references: list[float]) -> dict[str, float]:
    """Return correlations, and the mean squared error as `loss`."""
    defined = len(set(predictions)) > 1 and len(set(references)) > 1
    return {
        "pearson": float(stats.pearsonr(predictions, references)[0]) if defined else 0.0,
        "spearman": float(stats.spearmanr(predictions, references)[0]) if defined else 0.0,
        "loss": float(np.mean(np.square(np.subtract(predictions, references)))),
    }


def entity_scores(predictions: list[list[str]], references: list[list[str]], strict: bool = False) -> dict[str, Any]:
    """Return seqeval's entity scores."""
    mode = {"mode": "strict", "scheme": IOB2} if strict else {}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of a set with no entity
        report = classification_report(references, predictions, output_dict=True, zero_division=0, **mode)
    rows = {name: _row(x["precision"], x["recall"], x["f1-score"], x["support"]) for name, x in report.items()}
    overall = rows.pop("micro avg")
    del rows["macro avg"], rows["weighted avg"]
    scores = {name: overall[name] for name in ("f1", "precision", "recall")}
    return {**scores, "entities": overall["support"], "by_type": rows}


def label_set_scores(predictions: list[list[int]], references: list[list[int]], names: list[str]) -> dict[str, Any]:
    """Return F1 of multi-label predictions, each a row of 0 and 1."""
    gold, predicted = np.array(references), np.array(predictions)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        gold, predicted, average="micro", zero_division=0
    )
    table = zip(*metrics.precision_recall_fscore_support(gold, predicted, zero_division=0), strict=True)
    rows = {name: _row(*row) for name, row, seen in zip(names, table, (gold | predicted).any(0), strict=True) if seen}
    return {
        "micro_f1": float(f1),
        "macro_f1": float(np.mean([row["f1"] for row in rows.values() if row["support"]] or [0])),
        "precision": float(precision),
        "recall": float(recall),
        "exact_match": float(metrics.accuracy_score(gold, predicted)),
        "by_class": rows,
    }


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
