"""How far a score, or the difference between two systems, could be from the one that was measured."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from tlkit.metrics.tallies import Tally

LEVEL = 0.95
RESAMPLES = 2000
CELLS_AT_A_TIME = 4_000_000
RESAMPLES_FOR_A_SCORE = 1000
MOST_GROUPS = 1000  # More examples are joined at random into so many groups, whose sums vary just as much.
LOWEST = {"matthews": -1}  # Any other share starts at 0.


def score_intervals(tally: Tally, units: np.ndarray | None = None) -> dict[str, list[float]]:
    """Return each score's interval, from resamples of the examples or of whole `units` of them.

    Resamples show no mistake that the examples lack, so a share gets Wilson's interval instead, for the number of
    independent answers that would vary as much (Korn and Graubard 1998).
    """
    from scipy import sparse

    random = np.random.default_rng(0)
    units = np.arange(tally.counts.shape[0]) if units is None else np.unique(units, return_inverse=True)[1]
    groups = (random.permutation(units.max() + 1) % MOST_GROUPS)[units]
    count = int(groups.max()) + 1
    sums = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ tally.counts
    weights = random.multinomial(count, np.full(count, 1 / count), RESAMPLES_FOR_A_SCORE).T.astype(np.float64)
    with np.errstate(all="ignore"):
        resampled, intervals = tally.formula(sums.T @ weights), {}
    for name, score in tally.scores().items():
        values, lowest = resampled[name][np.isfinite(resampled[name])], LOWEST.get(name, 0)
        if name in tally.trials:
            share, variance = (score - lowest) / (1 - lowest), values.var() / (1 - lowest) ** 2
            worth = share * (1 - share) / variance if 0 < share < 1 and variance else np.inf
            intervals[name] = [lowest + x * (1 - lowest) for x in wilson(share, min(worth, tally.trials[name]))]
        elif len(values) and np.ptp(values) > 1e-12 * abs(score):
            low, high = np.quantile(values, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
            intervals[name] = [min(low, score), max(high, score)]
    return intervals


def wilson(share: float, trials: float) -> list[float]:
    """Return Wilson's interval for the share of right answers among so many."""
    if not trials:
        return [0.0, 1.0]
    added = NormalDist().inv_cdf((1 + LEVEL) / 2) ** 2 / trials
    centre, half = share + added / 2, (added * share * (1 - share) + added**2 / 4) ** 0.5
    low, high = (centre - half) / (1 + added), (centre + half) / (1 + added)
    return [float(np.clip(low, 0, share)), float(np.clip(high, share, 1))]


def difference_interval(
    first: Sequence[Tally], second: Sequence[Tally], score: str, *, paired: bool, units: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the interval of the second's mean score less the first's. `paired` says that their seeds are the same.

    Each resample draws the same examples for every run, or whole `units` of them, and adds an error of the mean over
    seeds. That error comes from Student's t: resampling three seeds would give far too narrow an interval.
    """
    from scipy import stats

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
    low, high = np.quantile(resampled, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).round(12) + 0.0  # Rounding is no difference.
    return float(low), float(high)
