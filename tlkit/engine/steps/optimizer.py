"""AdamW and its schedule."""

import math
from collections import defaultdict
from collections.abc import Callable

import torch
import transformers

from tlkit.config.settings import TrainSettings
from tlkit.models.network import Network
from tlkit.models.stack import blocks, depths

SLANTED_FLOOR = 1 / 32  # Howard and Ruder (2018)


def make_optimizer(network: Network, settings: TrainSettings) -> torch.optim.AdamW:
    """Make AdamW with a group for each learning rate. A group's `peak` is its highest rate."""
    top, groups = len(blocks(network.model)) + 1, defaultdict(list)
    own_rate = getattr(settings, "embedding_rate", None)
    rates = {network.model.get_input_embeddings().weight: own_rate} if own_rate else {}
    for parameter, depth in depths(network.model).items():
        if parameter.requires_grad:
            # Biases and the scales of norms are the tensors of one dimension, whatever a model calls them.
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0
            peak = rates.get(parameter) or settings.learning_rate * settings.layer_decay ** (top - depth)
            groups[peak, 0.0 if parameter in rates else decay].append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "peak": peak, "weight_decay": decay} for (peak, decay), group in groups.items()],
        settings.learning_rate,
        (settings.adam_beta1, settings.adam_beta2),
        settings.adam_epsilon,
        fused=True,
    )


def make_schedule(settings: TrainSettings, steps: int) -> Callable[[float], float]:
    """Return the share of the peak rate after a number of steps. It has no state, so a run can resume anywhere."""
    name = {"constant": "constant_with_warmup", "slanted": "linear"}.get(settings.schedule, settings.schedule)
    # Rounded down: the first warm-up step has a rate of 0, and a run of one step must still learn.
    warmup, unused = math.floor(settings.warmup * steps), torch.optim.SGD([torch.zeros(())])
    (shape,) = transformers.get_scheduler(name, unused, warmup, steps).lr_lambdas
    floor = SLANTED_FLOOR if settings.schedule == "slanted" else 0.0
    return lambda done: floor + (1 - floor) * shape(done)
