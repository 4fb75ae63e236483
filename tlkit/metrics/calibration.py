"""How well a classifier's probabilities match how often it is right."""

from collections.abc import Sequence

import numpy as np

BINS = 15
LOG_SCALES = (-3.0, 3.0)
ROWS_FOR_HALF = 20


def calibration_error(confidence: Sequence[float], is_right: Sequence[bool]) -> float:
    """Return the expected calibration error, over 15 bins of equal width that each include their upper edge."""
    bins = np.clip(np.ceil(np.asarray(confidence) * BINS).astype(int) - 1, 0, BINS - 1)
    gaps = np.bincount(bins, np.subtract(confidence, is_right, dtype=np.float64), BINS)
    return float(np.abs(gaps).sum() / len(confidence))


def logit_scale(log_probabilities: np.ndarray, gold: np.ndarray) -> float:
    """Return the inverse of the temperature that makes the top class's probability fit how often it is right.

    As in Platt scaling, the targets stop short of 0 and 1, so that a small set with no error asks for no certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    is_right = log_probabilities.argmax(1) == gold
    targets = (is_right * len(gold) + 0.5) / (len(gold) + 1)

    def loss(log_scale: float) -> float:
        top = np.minimum(log_softmax(log_probabilities * np.exp(log_scale), axis=1).max(1), -1e-12)
        return float(-(targets * top + (1 - targets) * np.log(-np.expm1(top))).mean())

    grid = np.linspace(*LOG_SCALES, 13)  # The loss can have a flat end, where a search from one point would stay.
    near = grid[np.argmin([loss(point) for point in grid])]
    return float(np.exp(minimize_scalar(loss, bounds=(near - 0.5, near + 0.5), method="bounded").x))


def tempered(scale: float, rows: int) -> float:
    """Draw a scale toward 1 as far as the rows that gave it are too few to tell."""
    return scale ** (rows**2 / (rows**2 + ROWS_FOR_HALF**2))
