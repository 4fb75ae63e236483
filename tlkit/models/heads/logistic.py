"""A classifier's output layer as logistic regression on the vectors that it reads."""

from typing import Any

import numpy as np
import torch
from torch import nn

from tlkit.metrics.calibration import logit_scale, tempered
from tlkit.models.heads.prototypes import FOLDS, SCALE, WIDENING

INVERSE_PENALTY = 20.0  # for vectors whose mean distance from their centre is 1
# Rows times classes. In 32 bits a fit takes half the time, but it magnifies the rounding in the vectors.
MOST_IN_64_BITS = 50_000
MOST_ITERATIONS = 50  # Fine-tuning goes on from here, converged or not.


def _minimum(vectors: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit as scikit-learn's LogisticRegression does, whose solver takes several times as long for many classes."""
    inputs = nn.functional.pad(torch.from_numpy(vectors), (0, 1), value=1)
    shares, gold = torch.from_numpy(weights / weights.sum())[:, None], torch.from_numpy(classes)[:, None]
    layer = inputs.new_zeros(int(classes.max()) + 1, inputs.shape[1])
    # For two classes, scikit-learn's one row is the difference of these two.
    penalty = (2 if len(layer) == 2 else 1) / (INVERSE_PENALTY * float(weights.sum()))

    def loss() -> float:
        logs = (inputs @ layer.T).log_softmax(1)
        value = penalty / 2 * layer[:, :-1].square().sum() - (logs.gather(1, gold) * shares).sum()
        layer.grad = logs.exp_().mul_(shares).scatter_add_(1, gold, -shares).T @ inputs
        layer.grad[:, :-1].add_(layer[:, :-1], alpha=penalty)
        return float(value)

    options: dict[str, Any] = {"tolerance_grad": 1e-5, "history_size": 10, "line_search_fn": "strong_wolfe"}
    torch.optim.LBFGS([layer], max_iter=MOST_ITERATIONS, **options).step(loss)
    return layer[:, :-1].numpy(), layer[:, -1].numpy()


def fit_logistic(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of weights and a bias for each of `size` classes. One that has no vector never wins."""
    centre, present = np.average(vectors, 0, weights), np.unique(targets)
    radius = max(float(np.linalg.norm(vectors - centre, axis=1).mean()), 1e-12)
    rows, biases = np.zeros((size, vectors.shape[1])), np.zeros(size)
    if len(present) > 1:
        # With few rows, how many a class has says little about how common it is.
        totals = np.bincount(targets, weights)[targets]
        weights = weights * np.sqrt(totals.mean() / totals)
        exact = np.float64 if len(vectors) * size <= MOST_IN_64_BITS else np.float32
        scaled, classes = ((vectors - centre) / radius).astype(exact), np.searchsorted(present, targets)
        rows[present], biases[present] = _minimum(scaled, classes, weights.astype(exact))
        factor = SCALE / max(float(np.linalg.norm(rows[present], axis=1).mean()), 1e-12)
        rows, biases = factor * rows / radius, factor * biases
    absent = np.setdiff1d(np.arange(size), present)
    biases[absent] = biases[present].min() - SCALE
    return rows, biases - rows @ centre


@torch.no_grad()
def set_to_logistic(layer: nn.Linear, vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
    """`vectors` holds the layer's inputs for some training windows, and `targets` their classes."""
    rows, biases = fit_logistic(vectors, targets, weights, layer.out_features)
    layer.weight.copy_(torch.from_numpy(rows).float())
    if layer.bias is not None:
        layer.bias.copy_(torch.from_numpy(biases).float())


def expected_logistic_scale(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, is_labelled: np.ndarray
) -> float | None:
    """Estimate the factor that will calibrate the trained head, from fits that each lack some labelled rows."""
    from scipy.special import log_softmax

    size, folds = int(targets.max()) + 1, np.full(len(targets), -1)
    for number in range(size):  # Each fold takes as many rows from every class, so that none is at a disadvantage.
        own = np.flatnonzero(is_labelled & (targets == number))
        folds[own] = np.arange(len(own)) % FOLDS
    logits, gold = [], []
    for fold in range(FOLDS):
        rest = folds != fold
        if (held := ~rest & np.isin(targets, targets[rest])).any():
            rows, biases = fit_logistic(vectors[rest], targets[rest], weights[rest], size)
            logits.append(vectors[held] @ rows.T + biases)
            gold.append(targets[held])
    if not gold:
        return None
    classes = np.concatenate(gold)
    return tempered(logit_scale(log_softmax(np.concatenate(logits), 1), classes) / WIDENING, len(classes))
