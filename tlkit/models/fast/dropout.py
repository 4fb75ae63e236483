"""Dropout with cheaper masks, for the CPU, where PyTorch draws a whole random number for each element."""

import numpy as np
import torch
from torch import nn

LEVELS = 2**16  # each element gets 16 random bits, so the rate is met to within 1 / 131,072


def dropout(values: torch.Tensor, rate: float) -> torch.Tensor:
    dropped = min(round(rate * LEVELS), LEVELS - 1)
    if not dropped:
        return values
    # Seeded from PyTorch's generator, so that whatever seeds or replays that one does the same to this.
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    bits = generator.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
    keep = torch.from_numpy((bits >= dropped).view(np.uint8)).view(values.shape)
    return _Masked.apply(values, keep, LEVELS / (LEVELS - dropped))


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
