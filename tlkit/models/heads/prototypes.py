"""Starting a classifier's output layer from its classes' mean vectors."""

import torch
from torch import nn

from tlkit.metrics.calibration import logit_scale

SCALE = 10.0  # The logits start as cosines times this. Sharper ones leave most rows with nothing to teach.
FOLDS = 5
WIDENING = 1.6  # Fine-tuning widens the margins of unseen rows by about this factor.


def _class_means(vectors: torch.Tensor, targets: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each class's mean less the centre of those means, and that centre. A class with no vector has zeros."""
    counts = targets.bincount(minlength=size)[:, None]
    means = vectors.new_zeros(size, vectors.shape[1]).index_add_(0, targets, vectors) / counts.clamp(min=1)
    centre = means[counts[:, 0] > 0].mean(0)
    return (means - centre) * (counts > 0), centre


def _cosine_weights(vectors: torch.Tensor, means: torch.Tensor, centre: torch.Tensor) -> torch.Tensor:
    return SCALE * nn.functional.normalize(means) / (vectors - centre).norm(dim=1).mean().clamp(min=1e-12)


@torch.no_grad()
def start_from_means(layer: nn.Linear, vectors: torch.Tensor, targets: torch.Tensor, classes: list[int]) -> None:
    """Set the rows of `classes` so that each scores a vector by its cosine to that class's mean, both centred.

    `vectors` holds the layer's inputs for some training windows, and `targets` their classes. If other rows are
    trained already, the new ones get their scale instead.
    """
    means, centre = _class_means(vectors, targets, layer.out_features)
    weights, level = _cosine_weights(vectors, means, centre), centre.new_zeros(())
    if kept := [row for row in range(layer.out_features) if row not in classes]:
        seen = [row for row in kept if means[row].any()] or kept
        lead = (layer.weight * means).sum(1)[seen].mean().abs()  # of a kept class at its own mean
        weights = lead * nn.functional.normalize(means) / means[classes].norm(dim=1).mean().clamp(min=1e-12)
        level = layer(centre[None])[0, kept].mean()
    layer.weight[classes] = weights[classes]
    if layer.bias is not None:
        layer.bias[classes] = level - layer.weight[classes] @ centre


def expected_logit_scale(vectors: torch.Tensor, targets: torch.Tensor) -> float | None:
    """Estimate the factor that will calibrate the trained head, from class means that are each short of one fold."""
    size, order = int(targets.max()) + 1, targets.argsort(stable=True)
    folds = order.argsort() % FOLDS  # Each class's rows are dealt out in turn.
    logits, gold = [], []
    for fold in range(FOLDS):
        rest = folds != fold
        held = ~rest & torch.isin(targets, targets[rest])
        means, centre = _class_means(vectors[rest], targets[rest], size)
        logits.append((vectors[held] - centre) @ _cosine_weights(vectors[rest], means, centre).T)
        gold.append(targets[held])
    if not sum(map(len, gold)):
        return None
    return (
        logit_scale(torch.cat(logits).cpu().double().log_softmax(1).numpy(), torch.cat(gold).cpu().numpy()) / WIDENING
    )
