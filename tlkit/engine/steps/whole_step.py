"""Steps whose rows see each other, at the memory of one pass (Gao et al. 2021).

Every pass runs once without gradients. The loss of all outputs gives the gradient of each, and then each pass runs
again, with the same dropout, to carry its outputs' gradients back to the weights. One process that has the memory for
all passes at once keeps their graphs instead, and runs each once.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tlkit.data.text.windows import Window
from tlkit.engine.devices import memory_of
from tlkit.engine.task import BaseTask
from tlkit.models.batch import task_arrays

BYTES_OF_A_STATE = 80  # that the backward pass keeps for each token, layer and unit of width, in fp32
SHARE_OF_MEMORY = 0.2


def tokens_to_hold(config: Any, device: torch.device) -> float:
    """Return the most tokens whose graphs are kept at once."""
    memory = memory_of(device)
    size = getattr(config, "hidden_size", math.inf) * (getattr(config, "num_hidden_layers", math.inf) or 1)
    return SHARE_OF_MEMORY * min(memory, 2**34 if device.type == "cpu" else memory) / (BYTES_OF_A_STATE * size)


def slopes(
    task: BaseTask, windows: Sequence[Window], outputs: list[np.ndarray], device: torch.device
) -> list[np.ndarray]:
    """Return for each row of each window its share of the loss, and then the loss's gradient by its outputs."""
    rows = torch.from_numpy(np.concatenate(outputs)).to(device).requires_grad_()
    targets = torch.from_numpy(task_arrays(windows, [0] * len(windows))["targets"]).to(device)
    with torch.enable_grad():
        weights = rows.new_tensor(np.concatenate(task.objective.weights(windows)))
        shares = task.objective.losses(task, rows, targets) * weights
        (gradient,) = torch.autograd.grad(shares.sum(), rows)
    table = torch.cat([shares.detach()[:, None], gradient.flatten(1)], dim=1).cpu().numpy()
    return np.split(table, np.cumsum(list(map(len, outputs)))[:-1])


def replayed_loss(outputs: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """Return a number with the value and the gradient that these rows of `slopes` have in the step's loss."""
    linear = (outputs.float().flatten(1) * table[:, 1:]).sum()
    return table[:, 0].sum() + (linear - linear.detach())
