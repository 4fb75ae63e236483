"""Choosing layers, and making one vector of them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from tlkit.errors import TlkitError, quoted

if TYPE_CHECKING:
    import torch


def default_layers(depth: int) -> str:
    """Choose the last four layers, or all that a shallower model has."""
    return f"last{min(4, depth)}" if depth else "0"


def parse_layers(choice: str, depth: int, given: str | None = None) -> list[int]:
    """Return ascending indices into transformers' hidden states: 0 is the embeddings and `depth` the top layer.

    `given` is the flag and the value that the choice is a part of, if it did not come as --layers.
    """
    given = given or f"--layers {quoted(choice)}"
    text = re.sub(r"\s+", "", choice.lower())
    if text == "all":
        return list(range(depth + 1))
    if last := re.fullmatch(r"last(\d{0,9})", text):
        count = int(last[1] or 1)
        if not 1 <= count <= depth:
            raise TlkitError(f"{given}: the model has {depth} layers. Ask for last1 to last{depth}, or all.")
        return list(range(depth - count + 1, depth + 1))
    if not re.fullmatch(r"-?\d{1,9}(,-?\d{1,9})*", text):
        raise TlkitError(f"{given}: a choice of layers is lastN, all or a list such as 0,6,-1.")
    numbers = [int(part) for part in text.split(",")]
    for number in numbers:
        if not -depth - 1 <= number <= depth:
            raise TlkitError(f"{given}: there is no layer {number}. They run from 0 (the embeddings) to {depth}.")
    layers = sorted({number % (depth + 1) for number in numbers})
    if len(layers) < len(numbers):
        raise TlkitError(f"{given} names a layer twice; -1 is layer {depth}.")
    return layers


def combine(states: torch.Tensor, how: str) -> torch.Tensor:
    """Combine (..., layers, width) into (..., width), or into (..., layers * width) for concat and none."""
    if how in ("concat", "none"):
        return states.flatten(-2)
    return states.sum(-2) if how == "sum" else states.mean(-2)
