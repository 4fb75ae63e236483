"""Moving pretrained weights part of the way back to those that they started from (Wortsman et al. 2022).

Many passes over a small corpus make a model forget. The average keeps most of what was learned and of what was known.
"""

from collections.abc import Callable
from typing import Any

import torch

from tlkit.console import say, silently
from tlkit.metrics.evaluation import Evaluation
from tlkit.training.setup import TrainingSetup

# Of the fall in held-out loss. Weights that went far from their start have no good average with it.
LEAST_GAIN_KEPT = 0.6


@torch.no_grad()
def move_toward_start(model: Any, setup: TrainingSetup, share: float) -> Callable[[], None]:
    """Give the starting weights their `share` of `model`, and return a function that takes that back."""
    with silently(True), setup.runtime.own_randomness(0):
        start = dict(setup.task.load_model(setup.pretrained).named_parameters())
    moved = {
        tensor: start[name]
        for name, tensor in model.named_parameters()
        if tensor.requires_grad and name in start and name not in setup.pretrained.new_weights
    }
    for tensor, other in moved.items():  # `other` then holds the trained weights, in case they are wanted back.
        average = tensor.lerp(other.to(tensor), share)
        other.copy_(tensor)
        tensor.copy_(average)

    @torch.no_grad()
    def undo() -> None:
        for tensor, other in moved.items():
            tensor.copy_(other)

    return undo


def average_with_start(
    model: Any, setup: TrainingSetup, share: float, before: float, after: Evaluation, score: Callable[[], Evaluation]
) -> Evaluation:
    """Average a language model unless that costs too much, and return the dev scores of the weights that it keeps."""
    undo, averaged = move_toward_start(model, setup, share), score()
    if before - averaged.scores["loss"] >= LEAST_GAIN_KEPT * (before - after.scores["loss"]):
        perplexity = averaged.scores["perplexity"]
        say(f"Averaged with the starting weights (--start-share {share:g}): dev perplexity {perplexity:.4f}")
        return averaged
    say(
        "Averaging with the starting weights would undo much of the improvement in dev loss, so the "
        "trained weights are kept."
    )
    undo()
    return after
