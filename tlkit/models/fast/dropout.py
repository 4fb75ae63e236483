"""Dropout with cheaper masks, for the CPU, where PyTorch draws a whole random number for each element."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

LEVELS = 2**16  # each element gets 16 random bits, so the rate is met to within 1 / 131,072


def _dropped(rate: float) -> int:
    return min(round(rate * LEVELS), LEVELS - 1)


def scale_of(rate: float) -> float:
    """Return the factor of the values that are kept. It is 1 if all are."""
    return LEVELS / (LEVELS - _dropped(rate))


def kept(shape: Sequence[int], rate: float) -> np.ndarray:
    """Draw a mask. A stored recipe repeats its run only as long as these draws and their order stay as they are."""
    # Seeded from PyTorch's generator, so that whatever seeds or replays that one does the same to this.
    generator, size = np.random.SFC64(int(torch.randint(2**62, ()))), math.prod(shape)
    bits = generator.random_raw(-(-size // 4)).view(np.uint16)[:size]
    return (bits >= _dropped(rate)).view(np.uint8).reshape(shape)


def masked(values: torch.Tensor, mask: np.ndarray, rate: float) -> torch.Tensor:
    return _Masked.apply(values, torch.from_numpy(mask), scale_of(rate))


def dropout(values: torch.Tensor, rate: float) -> torch.Tensor:
    return masked(values, kept(values.shape, rate), rate) if _dropped(rate) else values


class _Masked(torch.autograd.Function):
    """Computes values * keep * scale, saving one byte for each element."""

    @staticmethod
    def forward(context, values: torch.Tensor, keep: torch.Tensor, scale: float) -> torch.Tensor:  # type: ignore[no-untyped-def]
        context.save_for_backward(keep)
        context.scale = scale
        return keep.to(values.dtype).mul_(values).mul_(scale)

    @staticmethod
    def backward(context, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:  # type: ignore[no-untyped-def]
        return context.saved_tensors[0].to(gradient.dtype).mul_(gradient).mul_(context.scale), None, None


class Dropout(nn.Dropout):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return dropout(input, self.p) if self.training and input.is_cpu else super().forward(input)
