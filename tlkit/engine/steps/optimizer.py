"""AdamW and its schedule."""

import math
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import nn

from tlkit.config.training import TrainSettings
from tlkit.models.network import Network
from tlkit.models.stack import blocks, depths

SLANTED_FLOOR = 1 / 32  # Howard and Ruder (2018)
# The share of the peak rate, by the share of the steps after the warm-up that are done. The module in which
# transformers has these imports peft, which takes a third of a second.
FALLS: dict[str, Callable[[float], float]] = {
    **dict.fromkeys(("linear", "slanted"), lambda done: 1 - done),
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "constant": lambda done: 1.0,
}


def make_optimizer(
    network: Network, settings: TrainSettings, stand_ins: dict[nn.Parameter, nn.Parameter] | None = None
) -> torch.optim.AdamW:
    """Make AdamW with a group for each learning rate. A group's `peak` is its highest rate."""
    top, groups = len(blocks(network.model)) + 1, defaultdict(list)
    own_rate = getattr(settings, "embedding_rate", None)
    rates = {network.model.get_input_embeddings().weight: own_rate} if own_rate else {}
    for parameter, depth in depths(network.model).items():
        if parameter.requires_grad:
            # Biases and the scales of norms are the tensors of one dimension, whatever a model calls them.
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0
            peak = rates.get(parameter) or settings.learning_rate * settings.layer_decay ** (top - depth)
            groups[peak, 0.0 if parameter in rates else decay].append((stand_ins or {}).get(parameter, parameter))
    return torch.optim.AdamW(
        [{"params": group, "peak": peak, "weight_decay": decay} for (peak, decay), group in groups.items()],
        settings.learning_rate,
        (settings.adam_beta1, settings.adam_beta2),
        settings.adam_epsilon,
        fused=True,
    )


def make_schedule(settings: TrainSettings, steps: int) -> Callable[[float], float]:
    """Return the share of the peak rate after a number of steps. It has no state, so a run can resume anywhere."""
    # Rounded down: the first warm-up step has a rate of 0, and a run of one step must still learn.
    warmup, fall = math.floor(settings.warmup * steps), FALLS[settings.schedule]
    floor = SLANTED_FLOOR if settings.schedule == "slanted" else 0.0

    def share(done: float) -> float:
        return done / warmup if done < warmup else fall(min(1, (done - warmup) / max(1, steps - warmup)))

    return lambda done: floor + (1 - floor) * share(done)
