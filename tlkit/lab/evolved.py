"""The cells of the Evolved Transformer (So et al. 2019, figure 3). One cell stands for two of a Transformer's layers.

Two branches of different widths are added after the narrower one is filled up with zeros.
"""

from torch import Tensor, nn
from torch.nn.functional import pad, relu, silu

from tlkit.lab.layers import Attention, Context, FeedForward, Linear


def _widened(states: Tensor, width: int) -> Tensor:
    return pad(states, (0, width - states.shape[-1]))


class Convolution(nn.Module):
    """A convolution along the sequence. A `separable` one has a filter for each channel, and then mixes them."""

    def __init__(self, inputs: int, outputs: int, size: int, *, separable: bool = True) -> None:
        super().__init__()
        self.size, self.mix = size, Linear(inputs if separable else inputs * size, outputs)
        self.filters = nn.Conv1d(inputs, inputs, size, groups=inputs, bias=False).weight if separable else None

    def forward(self, states: Tensor, context: Context) -> Tensor:
        before = self.size - 1 if context.causal else self.size // 2
        states = pad(states * context.real[..., None], (0, 0, before, self.size - 1 - before))
        length = states.shape[1] - self.size + 1
        if self.filters is None:
            return self.mix(states.unfold(1, self.size, 1).flatten(2))
        return self.mix(sum(states[:, at : at + length] * self.filters[:, 0, at] for at in range(self.size)))


class Gated(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.both = nn.LayerNorm(width), Linear(width, 2 * width)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        return nn.functional.glu(self.both(self.norm(states)))


class EncoderBranches(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.norm, self.inner_norm = nn.LayerNorm(width), nn.LayerNorm(inner)
        self.wide, self.narrow = Linear(width, inner), Convolution(width, width // 2, 3, separable=False)
        self.last = Convolution(inner, width // 2, 9)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        states = self.norm(states)
        wide = relu(self.wide(states))
        both = self.inner_norm(wide + _widened(relu(self.narrow(states, context)), wide.shape[-1]))
        return _widened(self.last(both, context), states.shape[-1])


class DecoderBranches(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.inner_norm = nn.LayerNorm(width), nn.LayerNorm(2 * width)
        self.wide, self.narrow = Convolution(width, 2 * width, 11), Convolution(width, width // 2, 7)
        self.last = Convolution(2 * width, width, 7)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        states = self.norm(states)
        wide = relu(self.wide(states, context))
        return self.last(self.inner_norm(wide + _widened(self.narrow(states, context), wide.shape[-1])), context)


class BothAttentions(nn.Module):
    """Self-attention with twice the heads, beside attention to the encoder."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.own, self.across = Attention(width, 2 * heads), Attention(width, heads, across=True)
        self.across.norm = self.own.norm

    def forward(self, states: Tensor, context: Context) -> Tensor:
        return self.own(states, context) + self.across(states, context)


class Swish(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.norm, self.inner_norm = nn.LayerNorm(width), nn.LayerNorm(inner)
        self.first, self.second = Linear(width, inner), Linear(inner, width)

    def forward(self, states: Tensor, context: Context) -> Tensor:
        return self.second(self.inner_norm(silu(self.first(self.norm(states)))))


def encoder_cell(width: int, inner: int, heads: int) -> list[nn.Module]:
    return [Gated(width), EncoderBranches(width, inner), Attention(width, heads), FeedForward(width, inner)]


def decoder_cell(width: int, inner: int, heads: int) -> list[nn.Module]:
    attentions = Attention(width, heads), Attention(width, heads, across=True)
    return [BothAttentions(width, heads), DecoderBranches(width), *attentions, Swish(width, inner)]
