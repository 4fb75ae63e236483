"""BLEU and chrF from counts that can be summed, so that a resample of the rows is scored without reading them again."""

from collections import Counter
from typing import Any

import numpy as np

CHARACTER_ORDERS, BETA = 6, 2  # chrF's usual ones (Popović 2015)


def bleu_counts(bleu: Any, outputs: list[str], targets: list[str]) -> list[list[int]]:
    scores = (bleu.corpus_score([output], [[target]]) for output, target in zip(outputs, targets, strict=True))
    return [[x.sys_len, x.ref_len, *x.counts, *x.totals] for x in scores]


def bleu_of(bleu: Any, sums: np.ndarray) -> np.ndarray:
    """`sums` has a column for each resample."""
    scores = (
        bleu.compute_bleu(x[2:6], x[6:], x[0], x[1], bleu.smooth_method) for x in sums.T.round().astype(int).tolist()
    )
    return np.array([x.score for x in scores])


def chrf_counts(outputs: list[str], targets: list[str]) -> list[list[int]]:
    """Count for each length the runs of characters in an output, in its target, and in both."""
    rows = []
    for pair in zip(outputs, targets, strict=True):
        texts, row = ["".join(text.split()) for text in pair], list[int]()
        for size in range(1, CHARACTER_ORDERS + 1):
            given, right = (Counter(x[at : at + size] for at in range(len(x) - size + 1)) for x in texts)
            row += [given.total() if right else 0, right.total(), (given & right).total()]
        rows.append(row)
    return rows


def chrf_of(sums: np.ndarray) -> np.ndarray:
    given, right, shared = (sums[at::3] for at in range(3))
    orders = np.maximum(((given > 0) & (right > 0)).sum(0), 1)
    precision, recall = ((shared / np.where(x > 0, x, 1)).sum(0) / orders for x in (given, right))
    return 100 * (1 + BETA**2) * precision * recall / np.maximum(BETA**2 * precision + recall, 1e-16)
