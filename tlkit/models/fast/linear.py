"""Linear and embedding layers for the CPU.

A training step of BERT-base would allocate and free half a gigabyte of gradients and cast weights, and having the
system map that memory anew can take a third of the step. These layers add to `weight.grad` in place instead, so
autograd's hooks on those weights do not run.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import nn

# A vocabulary's matrix is multiplied in blocks of this many numbers, which the allocator can reuse.
BLOCK = 2**22
# oneDNN compiles a kernel for each new shape and keeps half a megabyte for it, so rows are rounded up to a multiple of
# these. Training has smaller batches, in which each added row costs more.
ROWS = 32
TRAINING_ROWS = 16


@cache
def keep_freed_memory() -> None:
    """Have glibc keep a pass's temporaries for the next, where it would return them to the system after each layer.

    It keeps twice the largest block that it has unmapped, if that was under 32 MB (mallopt's manual page).
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


@cache
def onednn_works(dtype: torch.dtype) -> bool:
    """Tell whether this processor and this build of PyTorch run oneDNN's linear operator."""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    try:
        Prepacked(torch.zeros(8, 8), None, dtype, gelu=True)(torch.zeros(2, 8))
    except (RuntimeError, AttributeError):
        return False
    return True


class Prepacked(nn.Module):
    """A linear layer for inference, whose matrix is cast and laid out for oneDNN once, not for each batch."""

    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor | None, dtype: torch.dtype, *, gelu: bool = False
    ) -> None:
        super().__init__()
        self._dtype = dtype
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().to(dtype), 1024)
        self._bias = None if bias is None else bias.detach().to(dtype)
        self._after: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        rows, states = states.shape[-2], states.to(self._dtype)
        if rows % ROWS:
            states = nn.functional.pad(states, (0, 0, 0, -rows % ROWS))
        return torch.ops.mkldnn._linear_pointwise(states, self._weight, self._bias, *self._after)[..., :rows, :]


def linear(
    input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, layer: "Linear | None" = None
) -> torch.Tensor:
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
    return _Product.apply(input.to(dtype).flatten(0, -2), weight, bias, layer).unflatten(0, input.shape[:-1])


class Linear(nn.Linear):
    is_stale = False  # whether `weight.grad` is of an earlier step, so that the next backward pass replaces it
    _cast: torch.Tensor | None = None

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return linear(input, self.weight, self.bias, self)

    def cast_weight(self, dtype: torch.dtype) -> torch.Tensor:
        """Return the weight as `dtype`, in memory that this layer keeps, so that one cast serves both passes."""
        if self._cast is None or (self._cast.dtype, self._cast.shape) != (dtype, self.weight.shape):
            self._cast = torch.empty_like(self.weight, dtype=dtype)
        return self._cast.copy_(self.weight)


class Embedding(nn.Embedding):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return look_up(input, self.weight, self.padding_idx)


def look_up(ids: torch.Tensor, weight: torch.Tensor, padding: int | None) -> torch.Tensor:
    return _Lookup.apply(ids, weight, padding)


def _onednn_product(left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


@cache
def products(dtype: torch.dtype) -> tuple[Callable[..., torch.Tensor], Callable[..., torch.Tensor]]:
    """Choose the quickest `left @ right.T + bias` for the forward pass, and for the backward pass.

    oneDNN's operator adds the bias for free, but copies a transposed `left`. That still pays in fp32 on AMD processors
    with AVX-512, where PyTorch's default, MKL, runs at half the speed. On one without, the two are level and the copies
    make a training pass take half as long again.
    """
    if not onednn_works(dtype):
        return nn.functional.linear, nn.functional.linear
    processor = torch.cpu.get_capabilities()
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    slow_mkl = dtype == torch.float32 and "AMD" in processor["cpu_name"] and is_wide
    return _onednn_product, _onednn_product if slow_mkl else nn.functional.linear


def _blocks(weight: torch.Tensor) -> list[slice]:
    rows = max(1, BLOCK // weight.shape[1])
    return [slice(start, start + rows) for start in range(0, len(weight), rows)]


def gradient_of(weight: torch.Tensor) -> torch.Tensor:
    if weight.grad is None:
        weight.grad = torch.zeros_like(weight)
    return weight.grad


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, states: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, layer: Linear | None
    ) -> torch.Tensor:
        context.save_for_backward(states if weight.requires_grad else None)
        context.weight, context.layer, dtype = weight, layer, states.dtype
        keeps_cast = dtype != weight.dtype and weight.numel() <= BLOCK and any(context.needs_input_grad)
        context.matrix = layer.cast_weight(dtype) if layer and keeps_cast else weight
        product, context.product = products(dtype)
        parts = [
            product(states, context.matrix[block].to(dtype), None if bias is None else bias[block].to(dtype))
            for block in _blocks(weight)
        ]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, None, Any, None]:
        (states,), weight, product = context.saved_tensors, context.weight, context.product
        parts, is_stale = [], context.layer is not None and context.layer.is_stale
        for block in _blocks(weight):
            part = gradient[:, block].contiguous()
            if weight.requires_grad:
                held = gradient_of(weight)[block]
                (held.copy_ if is_stale else held.add_)(product(part.T, states.T))
            if context.needs_input_grad[0]:
                parts.append(product(part, context.matrix[block].to(part.dtype).T))
        if is_stale:
            context.layer.is_stale = False
        for_states = torch.stack(parts).sum(0) if len(parts) > 1 else next(iter(parts), None)
        return for_states, None, gradient.sum(0) if context.needs_input_grad[2] else None, None


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, ids: torch.Tensor, weight: torch.Tensor, padding: int | None) -> torch.Tensor:
        context.ids, context.weight, context.padding = ids.flatten(), weight, padding
        return nn.functional.embedding(ids, weight)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, None, None]:
        rows = gradient.flatten(0, -2)
        if context.padding is not None:
            rows = rows * (context.ids != context.padding)[:, None]
        gradient_of(context.weight).index_add_(0, context.ids, rows)
        return None, None, None
