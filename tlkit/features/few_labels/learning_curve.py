"""How a classifier's score grows with its labels, from ridge regression on frozen vectors, out of fold."""

from typing import Any

import numpy as np

from tlkit.metrics.cosines import unit_length
from tlkit.metrics.tallies import f1_scores

SHARES = (0.125, 0.25, 0.5, 1.0)  # of the rows outside a fold
FOLDS = 5
FITTED_ROWS = 1500  # Fewer rows are dealt out several times, which steadies the curve.
MOST_DEALS = 5
PENALTY = 2.0  # for centred vectors of length 1
CLASSES_NAMED, GOOD_ENOUGH = 10, 0.95


def _outputs(vectors: np.ndarray, targets: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Fit with the same weight for each class, as macro F1 has, and return the outputs for the `held` rows."""
    weights = 1 / np.where(targets, targets.sum(0), len(targets)).min(1)
    roots = np.sqrt(weights / weights.mean())[:, None]
    centre, shares = np.average(vectors, 0, weights), np.average(targets, 0, weights)
    rows, wanted = roots * (vectors - centre), roots * (targets - shares)
    if len(rows) < rows.shape[1]:
        fitted = rows.T @ np.linalg.solve(rows @ rows.T + PENALTY * np.eye(len(rows)), wanted)
    else:
        fitted = np.linalg.solve(rows.T @ rows + PENALTY * np.eye(rows.shape[1]), rows.T @ wanted)
    return (held - centre) @ fitted + shares


def _decided(outputs: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Give each row its likeliest class or, where rows have several, each label to as many rows as have it."""
    if (gold.sum(1) == 1).all():
        return np.equal.outer(outputs.argmax(1), np.arange(gold.shape[1]))
    return (-outputs).argsort(0).argsort(0) < gold.sum(0)


def learning_curve(vectors: np.ndarray, gold: np.ndarray, groups: np.ndarray, counts: dict[str, int]) -> dict[str, Any]:
    """Return macro F1 by the number of rows, and the classes that need rows most.

    `gold` is true for each row's classes, which `counts` names with their rows in all of train. Rows that have one
    number in `groups` stay in one fold.
    """
    random, vectors = np.random.default_rng(0), unit_length(vectors - vectors.mean(0))
    classes, deals = (
        (gold / np.maximum(gold.sum(0), 1)).argmax(1),
        int(np.clip(FITTED_ROWS // len(gold), 1, MOST_DEALS)),
    )
    scores, confusions = np.zeros((len(SHARES), gold.shape[1])), np.zeros((gold.shape[1],) * 2)
    for _ in range(deals):
        order, folds = np.lexsort((random.random(len(gold)), classes)), dict[int, int]()
        numbers = np.array([folds.setdefault(group, len(folds) % FOLDS) for group in groups[order].tolist()])
        outputs = np.zeros((len(SHARES), *gold.shape))
        for fold in np.unique(numbers):
            held, rest = order[numbers == fold], order[numbers != fold]
            for at, share in enumerate(SHARES):
                taken = rest[random.integers(step := round(1 / share)) :: step]
                if len(taken):
                    outputs[at, held] = _outputs(vectors[taken], gold[taken], vectors[held])
        for at, own in enumerate(outputs):
            decided = _decided(own, gold)
            scores[at] += f1_scores((decided & gold).sum(0), decided.sum(0), gold.sum(0))["f1"] / deals
        confusions += (gold & ~decided).T.astype(float) @ (decided & ~gold)
    names, sizes, confusions = list(counts), np.array(list(counts.values())), confusions + confusions.T
    # A class's error falls about as a power of its rows, so one more gains the most where it is high and they are few.
    needs = np.where(gold.any(0) & (scores[-1] < GOOD_ENOUGH), (1 - scores[-1]) / np.sqrt(np.maximum(sizes, 1)), 0)
    return {
        "rows": [round(share * len(gold) * (1 - 1 / FOLDS)) for share in SHARES],
        "macro_f1": scores[:, gold.any(0)].mean(1).tolist(),
        "classes": [
            {
                "label": names[at],
                "rows": int(sizes[at]),
                "f1": float(scores[-1, at]),
                "confused_with": names[confusions[at].argmax()] if confusions[at].any() else None,
            }
            for at in np.argsort(-needs, kind="stable")[: min(CLASSES_NAMED, (len(names) + 1) // 2)]
            if needs[at]
        ],
    }
