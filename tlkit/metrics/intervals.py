"""How far the difference between two systems could be from the one that was measured."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from tlkit.metrics.tallies import Tally

LEVEL = 0.95
RESAMPLES = 2000
CELLS_AT_A_TIME = 4_000_000


def difference_interval(
    first: Sequence[Tally], second: Sequence[Tally], score: str, *, paired: bool, units: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the interval of the second's mean score less the first's. `paired` says that their seeds are the same.

    Each resample draws the same examples for every run, or whole `units` of them, and adds an error of the mean over
    seeds. That error comes from Student's t: resampling three seeds would give far too narrow an interval.
    """
    random = np.random.default_rng(0)
    units = np.arange(first[0].counts.shape[0]) if units is None else units
    count, differences = int(units.max()) + 1, []
    for block in np.array_split(range(RESAMPLES), min(RESAMPLES, 1 + RESAMPLES * len(units) // CELLS_AT_A_TIME)):
        drawn = random.integers(count, size=(count, len(block))) * len(block) + np.arange(len(block))
        weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)[units].astype(np.float64)
        means = [np.mean([run.resampled(weights)[score] for run in runs], axis=0) for runs in (first, second)]
        differences.append(means[1] - means[0])
    resampled = np.concatenate(differences)
    measured = [np.array([run.scores()[score] for run in runs]) for runs in (first, second)]
    for scores in [measured[1] - measured[0]] if paired else measured:
        if len(scores) > 1:
            evenly = stats.t.ppf((np.arange(RESAMPLES) + 0.5) / RESAMPLES, len(scores) - 1)
            resampled += random.permutation(evenly) * scores.std(ddof=1) / np.sqrt(len(scores))
    low, high = np.quantile(resampled, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)
