"""How well a classifier's probabilities match how often it is right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

USUAL_MAP, MAP_SPREADS = (0.7, 0.7), (0.3, 1.0)  # a score map's slope, and the logit that it gives a typical score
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


class ScoreMap(NamedTuple):
    """Platt's (1999) map from a score to the probability that its answer is right. It keeps the scores' order."""

    slope: float
    shift: float

    @classmethod
    def of(cls, scores: np.ndarray, is_right: np.ndarray) -> "ScoreMap":
        """On few answers, the fit stays near what is usual for a fine-tuned model, which is too sure of itself."""
        from scipy.optimize import minimize

        logits, signs = _logits(scores), np.where(is_right, 1, -1)
        centre = logits.mean()

        def loss(values: np.ndarray) -> float:
            doubt = ((values - USUAL_MAP) / MAP_SPREADS) ** 2 / 2
            return np.logaddexp(0, -signs * (values[0] * (logits - centre) + values[1])).sum() + doubt.sum()

        slope, level = minimize(loss, USUAL_MAP, bounds=[(0.05, None), (None, None)]).x
        return cls(round(float(slope), 4), round(float(level - slope * centre), 4))

    def __call__(self, score: float) -> float:
        return float(np.exp(-np.logaddexp(0, -self.slope * _logits(np.array(score)) - self.shift)))


def _logits(scores: np.ndarray) -> np.ndarray:
    """Stored confidences have four decimals, so no score counts as surer than those can say."""
    clipped = scores.astype(np.float64).clip(5e-5, 1 - 5e-5)
    return np.log(clipped / (1 - clipped))
