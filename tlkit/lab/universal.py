"""The Universal Transformer's recurrence in depth (Dehghani et al. 2019), with adaptive halting (Graves 2016)."""

import torch
from torch import Tensor, nn

from tlkit.lab.layers import Context, Stack, sinusoids

THRESHOLD = 0.99


class Recurrence(nn.Module):
    """Applies one block up to `steps` times. Each time it adds the signals of the position and of the step.

    With a `ponder_cost`, a position stops once its halting probabilities add up to 1. Its result is then the mean
    of its states under those probabilities, and its last state is what the other positions go on to see.
    """

    def __init__(self, block: Stack, width: int, steps: int, ponder_cost: float | None) -> None:
        super().__init__()
        self.block, self.steps, self.ponder_cost = block, steps, ponder_cost
        self.halting = None if ponder_cost is None else nn.Linear(width, 1)
        if self.halting:
            nn.init.constant_(self.halting.bias, -1.0)

    def forward(self, states: Tensor, context: Context, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new states, and for each sequence the cost of its mean number of steps."""
        running, result = context.real, torch.zeros_like(states)
        total, ponder = states.new_zeros(running.shape), states.new_zeros(running.shape)
        for step in range(1, self.steps + 1):
            signal = positions + sinusoids(states.new_tensor(step), states.shape[-1])
            states = torch.where(running[..., None], self.block(states + signal, context)[0], states)
            if self.halting is None:
                continue
            halting = self.halting(nn.functional.layer_norm(states, states.shape[-1:])).squeeze(-1).float().sigmoid()
            stops = running & ((total + halting > THRESHOLD) | (step == self.steps))
            remainder = stops * (1 - total)
            weight = remainder + halting * (running & ~stops)
            result, total, ponder = result + weight[..., None] * states, total + weight, ponder + running + remainder
            if not (running := running & ~stops).any():
                break
        return result if self.halting else states, (self.ponder_cost or 0) * ponder.sum(1) / context.real.sum(1)
