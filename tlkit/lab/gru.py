"""A GRU encoder-decoder (Cho et al. 2014), with attention (Luong et al. 2015) or with one vector for the source."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn

from tlkit.lab.layers import PAD, Linear, in_fp32, token_table
from tlkit.lab.translation import EncoderDecoder, Translation, TranslationOptions


def in_both_directions(onward: nn.Module, backward: nn.Module, states: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Run two recurrent layers over each row's real states, of which the second starts at the last."""
    places = torch.arange(real.shape[1], device=real.device)
    mirrored = torch.where(real, real.sum(1, keepdim=True) - 1 - places, places)
    rows = torch.arange(len(real), device=real.device)[:, None]
    with in_fp32(states):
        return onward(states.float())[0], backward(states.float()[rows, mirrored])[0][rows, mirrored]


class GruModel(EncoderDecoder):
    def __init__(self, tokens: int, width: int, dropout: float, attention: bool) -> None:
        super().__init__()
        self.embedding, self.dropout, self.scale = token_table(tokens, width), nn.Dropout(dropout), width**0.5
        self.onward, self.backward, self.decoder = (nn.GRU(width, width, batch_first=True) for _ in range(3))
        self.first_state, self.output = Linear(2 * width, width), Linear(4 * width, width)
        self.query = Linear(width, 2 * width, bias=False) if attention else None
        self.norm = nn.LayerNorm(width)

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor, float]:
        embedded, real = self.dropout(self.embedding(source) * self.scale), source != PAD
        return torch.cat(in_both_directions(self.onward, self.backward, embedded, real), -1), real, 0.0

    def decode(self, tokens: Tensor, memory: Tensor, real: Tensor) -> tuple[Tensor, float]:
        onward, backward = memory.chunk(2, -1)
        summary = torch.cat([onward[torch.arange(len(real)), real.sum(1) - 1], backward[:, 0]], -1)
        embedded, first = self.dropout(self.embedding(tokens) * self.scale), self.first_state(summary).tanh()
        with in_fp32(tokens):
            states = self.decoder(embedded, first[None].float())[0]
        if self.query:
            query = self.query(states).float()
            with in_fp32(query):
                context = (query @ memory.mT).masked_fill(~real[:, None], -math.inf).softmax(-1) @ memory
        else:
            context = summary[:, None].expand(-1, tokens.shape[1], -1)
        return self.norm(self.output(self.dropout(torch.cat([states, context, embedded], -1))).tanh()), 0.0


class Gru(Translation):
    """A GRU encoder-decoder from scratch."""

    class Options(TranslationOptions):
        attention: bool = Field(True, description="Attend to the source's states. Without, read one vector of it.")

    name = "gru"
    architecture = ("width", "attention")
    attention: bool

    def module(self, tokens: int) -> EncoderDecoder:
        return GruModel(tokens, self.width, self.dropout, self.attention)
