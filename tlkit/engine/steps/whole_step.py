"""Steps whose rows see each other, at the memory of one pass (Gao et al. 2021).

Every pass runs once without gradients. The loss of all outputs gives the gradient of each, and then each pass runs
again, with the same dropout, to carry its outputs' gradients back to the weights.
"""

from collections.abc import Sequence

import numpy as np
import torch

from tlkit.data.text.windows import Window
from tlkit.engine.task import BaseTask
from tlkit.models.batch import task_arrays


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
