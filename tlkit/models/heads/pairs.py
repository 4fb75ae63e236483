"""The head of the task `relations`."""

import torch
from torch import nn

from tlkit.models.heads.head import Head


class PairHead(Head):
    """Gives each token its say on every relation, once as a part of a pair's first entity and once of its second."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width, outputs)
        self.output = nn.Linear(width, outputs)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.output(states)
