"""Thresholds for multi-label classification."""

from collections.abc import Sequence

import numpy as np

UNTUNED = 0.5
# A label with fewer examples in dev would get a threshold that fits those alone, so it takes the common one.
EXAMPLES_FOR_OWN_THRESHOLD = 20


def tuned_thresholds(scores: np.ndarray, gold: np.ndarray) -> list[float]:
    """Find each label's threshold of best F1, from two arrays of (examples, labels)."""
    common = _best(scores.ravel(), gold.ravel())
    columns = zip(scores.T, gold.T, strict=True)
    return [_best(column, truth) if truth.sum() >= EXAMPLES_FOR_OWN_THRESHOLD else common for column, truth in columns]


def _best(scores: np.ndarray, gold: np.ndarray) -> float:
    """Return a threshold halfway between two scores, so that rounding on other hardware does not cross it."""
    from sklearn.metrics import precision_recall_curve

    if not gold.any():
        return UNTUNED
    precision, recall, cuts = precision_recall_curve(gold, scores)
    at = int(np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1]))
    return float((cuts[at] + scores[scores < cuts[at]].max(initial=0)) / 2)


def best_cutoff(values: Sequence[float], gains: Sequence[float]) -> float:
    """Return the cutoff at which the gains of the values below it have the largest sum. It lies midway between two."""
    distinct, places = np.unique(values, return_inverse=True)
    sums = np.concatenate([[0], np.bincount(places, gains).cumsum()])
    edges = np.concatenate([distinct[:1] - 1, (distinct[:-1] + distinct[1:]) / 2, distinct[-1:] + 1])
    best = edges[sums >= sums.max() - 1e-9]
    return float(best[np.abs(best).argmin()])
