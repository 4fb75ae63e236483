"""The likeliest sequence of tags that IOB2 allows."""

from collections.abc import Sequence

import numpy as np


def best_path(probabilities: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Return a label's number for each row of (words, labels), such that I-X only follows B-X or I-X."""
    inside = np.array([label.startswith("I-") for label in labels])
    types = np.unique([label[2:] for label in labels], return_inverse=True)[1]
    path = probabilities.argmax(1)
    if not len(path) or (not inside[path[0]] and (~inside[path[1:]] | (types[path[:-1]] == types[path[1:]])).all()):
        return path
    scores, before = np.log(np.maximum(probabilities, 1e-38), dtype=np.float64), _of_same_type(types)
    best, origins, each = np.where(inside, -np.inf, scores[0]), [], np.arange(len(labels))
    for row in scores[1:]:
        origins.append(np.where(inside, before[each, best[before].argmax(1)], best.argmax()))
        best = best[origins[-1]] + row
    path[-1] = best.argmax()
    for at in reversed(range(len(origins))):
        path[at] = origins[at][path[at + 1]]
    return path


def _of_same_type(types: np.ndarray) -> np.ndarray:
    """Return a row for each label with the labels of its type, the last of them repeated to fill the row."""
    order, counts = np.argsort(types, kind="stable"), np.bincount(types)
    steps = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    return order[(counts.cumsum() - counts)[:, None] + steps][types]
