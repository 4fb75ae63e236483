"""AdamW and its schedule."""

import math
from typing import Any

import torch
import transformers
from torch import nn

from tlkit.config.settings import TrainSettings


def make_optimizer(network: nn.Module, settings: TrainSettings) -> torch.optim.AdamW:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    # Biases and the scales of norms are the tensors of one dimension, whatever a model calls them.
    groups = [
        {
            "params": [parameter for parameter in trained if parameter.ndim > 1],
            "weight_decay": settings.weight_decay,
        },
        {"params": [parameter for parameter in trained if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    betas = (settings.adam_beta1, settings.adam_beta2)
    return torch.optim.AdamW(groups, settings.learning_rate, betas, settings.adam_epsilon, fused=True)


def make_schedule(optimizer: torch.optim.Optimizer, settings: TrainSettings, steps: int) -> Any:
    name = "constant_with_warmup" if settings.schedule == "constant" else settings.schedule
    # Rounded down: the first warm-up step has a rate of 0, and a run of one step must still learn.
    return transformers.get_scheduler(name, optimizer, math.floor(settings.warmup * steps), steps)
