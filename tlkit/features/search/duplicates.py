"""Groups of near copies. Every pair of documents is compared, so the time grows with the square of their number."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from tlkit.console import progress
from tlkit.features.search.vectors import Documents, runs, unit_rows

BLOCK = 2048
SAMPLED_RUNS, IN_A_RUN = 64, 4
NEAR = 0.1  # Near copies are at most this share as far apart as two usual texts of the store, in one minus the cosine.
UNRELATED = 0.25  # the quantile of the cosines that stands for two such texts, even where most are copies
LEAST_SAMPLE, FOR_FEW_TEXTS = 10, 0.93
HIGHEST, ROUNDING = 0.995, 1e-6


def _whole(documents: Documents, start: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the documents of a block that are not blank, and the mean of each one's passages."""
    parts = [
        (numbers, rows if len(rows) == len(numbers) else unit_rows(np.add.reduceat(rows, starts)))
        for numbers, rows, starts in runs(documents, start, min(start + size, len(documents.offsets) - 1))
    ]
    numbers, vectors = zip(*parts or [(np.zeros(0, int), np.zeros((0, 0), np.float32))], strict=True)
    return np.concatenate(numbers), np.concatenate(vectors)


def usual_threshold(documents: Documents) -> float:
    """Models differ in how alike they find unrelated texts, so the threshold follows the store's own cosines."""
    starts = range(0, count := len(documents.offsets) - 1, max(IN_A_RUN, count // SAMPLED_RUNS))
    sample = [vector for start in starts for vector in _whole(documents, start, IN_A_RUN)[1]]
    if len(sample) < LEAST_SAMPLE:
        return FOR_FEW_TEXTS
    usual = np.quantile((np.array(sample) @ np.array(sample).T)[np.triu_indices(len(sample), 1)], UNRELATED)
    return round(min(HIGHEST, 1 - NEAR * (1 - max(0.0, float(usual)))), 3)


def near_copies(documents: Documents, least: float) -> list[dict[int, float]]:
    """Return the groups, the largest first. Each maps its documents to their highest cosine with another of it."""
    count, groups, nearest = len(documents.offsets) - 1, DisjointSet(), dict[int, float]()
    blocks = -(-count // BLOCK)
    with progress("Comparing", blocks * (blocks + 1) // 2, "blocks") as advance:
        for start in range(0, count, BLOCK):
            numbers, vectors = _whole(documents, start, BLOCK)
            for other in range(start, count, BLOCK):
                advance(1, 0)
                others, theirs = _whole(documents, other, BLOCK)
                if not len(numbers) or not len(others):
                    continue
                scores = vectors @ theirs.T
                if other == start:
                    np.fill_diagonal(scores, -1)
                if (highest := scores.max(1)).max() < least - ROUNDING:
                    continue
                edges = sparse.csr_array(scores >= least - ROUNDING)
                parts = connected_components(sparse.block_array([[None, edges], [edges.T, None]]), directed=False)[1]
                both, highest, first = np.r_[numbers, others], np.r_[highest, scores.max(0)], dict[int, int]()
                for at in np.flatnonzero(highest >= least - ROUNDING):
                    groups.add(number := int(both[at]))
                    groups.merge(first.setdefault(parts[at], number), number)
                    nearest[number] = min(1.0, max(nearest.get(number, -1.0), float(highest[at])))
    found = sorted(map(sorted, groups.subsets()), key=lambda group: (-len(group), group[0]))
    return [{number: nearest[number] for number in group} for group in found]
