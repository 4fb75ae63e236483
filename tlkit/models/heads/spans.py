"""The head of the task `spans`. `tasks/spans/outputs.py` says what its outputs mean."""

from typing import Any, Self

import torch
from torch import nn

from tlkit.models.heads.head import Head


class SpanHead(Head):
    """The layers with which the encoder's family reads a token. ModernBERT's include a pretrained one."""

    built_on = "token"

    @classmethod
    def of(cls, model: Any) -> Self:
        head = cls(model.config.hidden_size, model.config.num_labels)
        for name, layer in model.named_children():
            if layer is not model.base_model:
                head.add_module(name, layer)
        return head

    @property
    def output(self) -> nn.Module:
        return list(self.children())[-1]

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        for layer in self.children():
            states = layer(states)
        return states
