"""Choosing the rows that together stand best for a pool, beside those that are labelled already.

This is greedy facility location, in which each row of the pool counts as much as the model is unsure of it (Bae et al.
2025, uncertainty herding). With no model it picks the centres of the densest groups.
"""

import heapq

import numpy as np

from tlkit.features.neighbours import nearest_rows
from tlkit.metrics.cosines import unit_length

REACH, FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 3, 15, 1000  # A row can stand for REACH times its share of the pool.


def covering_rows(pool: np.ndarray, labelled: np.ndarray, count: int, sureness: np.ndarray | None = None) -> list[int]:
    """Return the numbers of `count` rows of the pool, the most useful first."""
    if not (count := min(count, len(pool))):
        return []
    centre = pool.mean(0)
    pool, labelled = unit_length(pool - centre), unit_length(labelled - centre)
    reach = np.clip(REACH * len(pool) // (count + len(labelled)), FEWEST_NEIGHBOURS, MOST_NEIGHBOURS)
    cosines, neighbours = nearest_rows(pool, pool, int(reach))
    covered = np.maximum(nearest_rows(pool, labelled, 1)[0][:, 0], 0) if len(labelled) else np.zeros(len(pool))
    weights = np.ones(len(pool)) if sureness is None else 1 - sureness.argsort(stable=True).argsort() / len(pool)

    def gain(row: int) -> float:
        return float(np.maximum(cosines[row] - covered[neighbours[row]], 0) @ weights[neighbours[row]])

    # A row's gain only falls as others are chosen, so only the best of the old gains need be worked out again.
    waiting, chosen = sorted((-gain(row), row) for row in range(len(pool))), list[int]()
    while len(chosen) < count:
        row = heapq.heappop(waiting)[1]
        if waiting and (entry := (-gain(row), row)) > waiting[0]:
            heapq.heappush(waiting, entry)
        else:
            chosen.append(row)
            covered[neighbours[row]] = np.maximum(covered[neighbours[row]], cosines[row])
    return chosen
