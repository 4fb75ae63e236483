"""The parts of a Transformer (Vaswani et al. 2017). Each sublayer has its norm before it, and returns what to add."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

PAD, END = 0, 1  # the first tokens of every vocabulary in the lab


def padded(rows: Sequence[np.ndarray]) -> np.ndarray:
    table = np.full((len(rows), max(map(len, rows))), PAD, np.int64)
    for row, ids in zip(table, rows, strict=True):
        row[: len(ids)] = ids
    return table


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[..., None] * 10_000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """In bf16, a CPU compiles a kernel for each new shape, so the rows are rounded up to one of a few numbers."""
    if not (states.is_cpu and torch.is_autocast_enabled("cpu")):
        return nn.functional.linear(states, weight, bias)
    rows = states.flatten(0, -2).to(torch.get_autocast_dtype("cpu"))
    more = -len(rows) % max(16, 2 ** (len(rows).bit_length() - 4))
    outputs = nn.functional.linear(torch.cat([rows, rows.new_zeros(more, rows.shape[1])]), weight, bias)
    return outputs.split([len(rows), more])[0].unflatten(0, states.shape[:-1])


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """From PyTorch's smaller weights, a model whose embeddings are its output layer learns more slowly."""
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def in_fp32(states: Tensor) -> torch.autocast:
    """Return a block for products that are too small to gain from half precision."""
    return torch.autocast(states.device.type, enabled=False)


def token_table(tokens: int, width: int) -> nn.Embedding:
    """Return embeddings that are small enough to be the output layer too."""
    table = nn.Embedding(tokens, width)
    nn.init.normal_(table.weight, std=width**-0.5)
    return table


@dataclass(frozen=True)
class Context:
    """What a sublayer may look at beside the states themselves."""

    real: Tensor  # (batch, length), false for padding
    causal: bool = False
    memory: Tensor | None = None  # the encoder's states
    memory_real: Tensor | None = None


class Attention(nn.Module):
    """Self-attention or, `across`, attention to the encoder. With `shared_keys`, one matrix makes keys and queries."""

    def __init__(self, width: int, heads: int, *, across: bool = False, shared_keys: bool = False) -> None:
        super().__init__()
        self.heads, self.across, self.norm = heads, across, nn.LayerNorm(width)
        self.query, self.value, self.output = (Linear(width, width) for _ in range(3))
        self.key = None if shared_keys else Linear(width, width)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        states = self.norm(states)
        seen, real = (context.memory, context.memory_real) if self.across else (states, context.real)
        assert real is not None
        parts = self.query(states), (self.key or self.query)(seen), self.value(seen)
        query, key, value = (part.float().unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        allowed = real[:, None, None]
        if context.causal and not self.across:
            allowed = real.new_ones(real.shape[1], real.shape[1]).tril()  # Padding comes last, and so is never seen.
        with in_fp32(states):
            mixed = (query @ key.mT * key.shape[-1] ** -0.5 + allowed.float().log()).softmax(-1) @ value
        return self.output(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Sequential):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__(nn.LayerNorm(width), Linear(width, inner), nn.ReLU(), Linear(inner, width))

    def forward(self, states: Tensor, context: Context | None = None) -> Tensor:
        return super().forward(states)


class Stack(nn.Module):
    """Sublayers in any order, each added to its input."""

    def __init__(self, sublayers: Sequence[nn.Module], dropout: float) -> None:
        super().__init__()
        self.sublayers, self.dropout = nn.ModuleList(sublayers), nn.Dropout(dropout)

    def forward(self, states: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """Return the new states, and a cost for each sequence to add to the loss, which is 0 here."""
        for sublayer in self.sublayers:
            states = states + self.dropout(sublayer(states, context))
        return states, states.new_zeros(len(states))
