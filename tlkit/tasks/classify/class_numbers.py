"""Gold labels that are numbers, for a model whose classes have names."""

import math
from collections.abc import Sequence

import numpy as np

LEAST_GAIN = 0.1  # in mean recall, which always giving one class can't raise
STANDARD_ERRORS = 2


def better_numbering(predicted: Sequence[int], gold: Sequence[int], classes: int) -> dict[int, int] | None:
    """Return a class for each number in `gold`, if that plainly fits the predictions better than its own."""
    from scipy.optimize import linear_sum_assignment

    numbers, rows = np.unique(gold, return_inverse=True)
    counts = np.zeros((len(numbers), classes))
    np.add.at(counts, (rows, np.array(predicted)), 1)
    recalls = counts / counts.sum(1, keepdims=True)
    each, best = linear_sum_assignment(recalls, maximize=True)
    moved = best != numbers
    won, lost = counts[each, best][moved].sum(), counts[each, numbers][moved].sum()
    gain = np.mean(recalls[each, best] - recalls[each, numbers])
    if gain > LEAST_GAIN and won - lost >= STANDARD_ERRORS * math.sqrt(won + lost):
        return dict(zip(numbers.tolist(), best.tolist(), strict=True))
    return None
