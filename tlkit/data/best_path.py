"""The likeliest sequence of tags that IOB2 allows."""

from collections.abc import Sequence

import numpy as np


def best_path(probabilities: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """A label's number for each row of (words, labels), such that I-X only follows B-X or I-X."""
    inside = np.array([label.startswith("I-") for label in labels])
    types = np.array([label[2:] for label in labels])
    allowed = ~inside | (types[:, None] == types)  # [before, after]
    path = probabilities.argmax(1)
    if not len(path) or (not inside[path[0]] and allowed[path[:-1], path[1:]].all()):
        return path
    scores, barred = np.log(np.maximum(probabilities, 1e-38), dtype=np.float64), np.where(allowed, 0, -np.inf)
    best, origins = np.where(inside, -np.inf, scores[0]), []
    for row in scores[1:]:
        ways = best[:, None] + barred
        origins.append(ways.argmax(0))
        best = ways.max(0) + row
    path[-1] = best.argmax()
    for at in reversed(range(len(origins))):
        path[at] = origins[at][path[at + 1]]
    return path
