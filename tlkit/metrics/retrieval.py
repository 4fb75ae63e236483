"""The scores of a ranking of documents, as trec_eval defines them."""

from collections.abc import Mapping, Sequence

import numpy as np

NDCG, RECALL, MRR = SCORES = "ndcg_at_10", "recall_at_100", "mrr_at_10"
TOP, DEPTH = 10, 100
DISCOUNTS = 1 / np.log2(np.arange(TOP) + 2)


def ranking_scores(found: Sequence[float], relevant: Mapping[float, int]) -> dict[str, float]:
    """`found` has the grades of the ranked documents. `relevant` counts all documents of each grade above 0."""
    ideal = [grade for grade in sorted(relevant, reverse=True) for _ in range(min(relevant[grade], TOP))][:TOP]
    if not ideal:
        return dict.fromkeys(SCORES, 0.0)
    top = found[:TOP]
    return {
        NDCG: float(DISCOUNTS[: len(top)] @ top / (DISCOUNTS[: len(ideal)] @ ideal)),
        RECALL: sum(grade > 0 for grade in found[:DEPTH]) / sum(relevant.values()),
        MRR: next((1 / rank for rank, grade in enumerate(top, 1) if grade > 0), 0.0),
    }
