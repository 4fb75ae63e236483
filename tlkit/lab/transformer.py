"""The Transformer (Vaswani et al. 2017), and changes to its parts.

The order of a stack's sublayers is a word: s is self-attention, c attention to the encoder and f a feed-forward
layer. So `sfsfsf` is the usual encoder, and `ssfsff` a Sandwich Transformer's (Press et al. 2020).
"""

from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from tlkit.lab import evolved
from tlkit.lab.layers import PAD, Attention, Context, FeedForward, Stack, sinusoids, token_table
from tlkit.lab.translation import EncoderDecoder, Translation, TranslationOptions
from tlkit.lab.universal import Recurrence
from tlkit.tasks import Settings


class TransformerOptions(TranslationOptions):
    section = "Architecture"
    depth: int = Field(
        3, ge=1, description="Layers in the encoder and in the decoder, or a Universal Transformer's steps."
    )
    inner_width: int = Field(512, ge=2, description="Numbers inside a feed-forward layer.")
    heads: int = Field(4, ge=1, description="Heads of attention.")
    feed_forward: Literal["both", "encoder", "decoder", "none"] = Field(
        "both", description="The stacks that have feed-forward layers."
    )
    positions: Literal["sinusoidal", "learned"] = Field("sinusoidal", description="How a token's position is encoded.")
    stretch: float = Field(1.0, gt=0, description="Multiplies the wavelengths of the sinusoids.")
    random_offset: int = Field(0, ge=0, description="In training, count positions from a random number up to this.")
    shared_keys: bool = Field(False, description="Make keys and queries with one matrix.")
    encoder_order: str | None = Field(None, pattern="^[sf]+$", description="Its sublayers, such as ssfsff.")
    decoder_order: str | None = Field(None, pattern="^[sf]*c[scf]*$", description="Its sublayers, such as scscff.")
    cells: Literal["plain", "evolved", "universal"] = Field("plain", description="The kind of layer.")
    halting: bool = Field(True, description="In a Universal Transformer, let each position choose its number of steps.")
    ponder_cost: float = Field(0.01, ge=0, description="What each of those steps adds to the loss.")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.width % (heads := self.heads * (2 if self.cells == "evolved" else 1)):
            raise ValueError(f"--width must be a multiple of {heads}, the number of heads.")
        is_changed = self.feed_forward != "both" or self.shared_keys or self.encoder_order or self.decoder_order
        if self.cells == "evolved" and (is_changed or 2 * self.inner_width < self.width):
            raise ValueError(
                "An evolved cell has its own sublayers, and needs an --inner-width of half --width or more."
            )
        if self.positions == "learned" and self.stretch != 1:
            raise ValueError("--stretch is for sinusoidal positions.")
        return self


class TransformerModel(EncoderDecoder):
    is_causal = True

    def __init__(self, tokens: int, longest: int, options: TransformerOptions) -> None:
        super().__init__()
        self.options, self.longest, width = options, longest, options.width
        self.embedding, self.dropout = token_table(tokens, width), nn.Dropout(options.dropout)
        self.positions = (
            nn.Embedding(longest + options.random_offset, width) if options.positions == "learned" else None
        )
        self.encoder, self.decoder = self._stack("encoder", "sf"), self._stack("decoder", "scf")
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def _stack(self, side: str, layer: str) -> nn.Module:
        options = self.options
        width, inner, heads = options.width, options.inner_width, options.heads
        if options.cells == "evolved":
            cell = evolved.encoder_cell if side == "encoder" else evolved.decoder_cell
            return Stack(
                [part for _ in range(-(-options.depth // 2)) for part in cell(width, inner, heads)], options.dropout
            )
        order = getattr(options, f"{side}_order") or layer * (1 if options.cells == "universal" else options.depth)
        sublayers = [
            FeedForward(width, inner)
            if letter == "f"
            else Attention(width, heads, across=letter == "c", shared_keys=options.shared_keys)
            for letter in (order if options.feed_forward in ("both", side) else order.replace("f", ""))
        ]
        stack = Stack(sublayers, options.dropout)
        cost = options.ponder_cost if options.halting else None
        return Recurrence(stack, width, options.depth, cost) if options.cells == "universal" else stack

    def _run(self, stack: nn.Module, tokens: Tensor, offsets: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        places, width = offsets + torch.arange(tokens.shape[1], device=tokens.device), self.options.width
        positions = self.positions(places) if self.positions else sinusoids(places / self.options.stretch, width)
        states = self.embedding(tokens) * width**0.5
        if isinstance(stack, Recurrence):
            return stack(self.dropout(states), context, positions)
        return stack(self.dropout(states + positions), context)

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A sentence's output starts from the same random offset as its source."""
        most = self.options.random_offset if self.training else 0
        self._offsets = torch.randint_like(source[:, :1], most + 1) if most else source.new_zeros(1, 1)
        states, cost = self._run(self.encoder, source, self._offsets, Context(source != PAD))
        return self.encoder_norm(states), source != PAD, cost

    def decode(self, tokens: Tensor, memory: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        states, cost = self._run(
            self.decoder, tokens, self._offsets, Context(tokens != PAD, self.is_causal, memory, real)
        )
        return self.decoder_norm(states), cost


class Transformer(Translation):
    """A Transformer from scratch, with one vocabulary for both languages."""

    name = "transformer"
    architecture = (
        "width",
        "inner_width",
        "depth",
        "heads",
        "feed_forward",
        "positions",
        "stretch",
        "shared_keys",
        "encoder_order",
        "decoder_order",
        "cells",
        "halting",
    )
    Options: ClassVar[type[Settings]] = TransformerOptions
    Model: ClassVar[type[TransformerModel]] = TransformerModel

    def module(self, tokens: int) -> EncoderDecoder:
        options = {name: value for name, value in vars(self).items() if name in TransformerOptions.model_fields}
        return self.Model(tokens, self.tokens.max_length, TransformerOptions.model_construct(**options))
