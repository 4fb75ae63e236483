"""A layer of BERT as one step of autograd, for training on a CPU.

With a small model and short texts, recording and replaying a hundred small operations for each layer takes as long as
the arithmetic. The backward pass here is written out. It adds to each parameter's `grad` in place, as `linear.py` does.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from transformers.activations import GELUActivation

from tlkit.models.batch import Batch
from tlkit.models.fast import dropout, linear
from tlkit.models.fast.attention import LENGTH_MULTIPLE, padded_layout

aten = torch.ops.aten


class _Noise(NamedTuple):
    mask: torch.Tensor | None
    scale: float

    @classmethod
    def of(cls, kept: np.ndarray | None, rate: float) -> "_Noise":
        return cls(None if kept is None else torch.from_numpy(kept), dropout.scale_of(rate))

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        return values if self.mask is None else self.mask.to(values.dtype).mul_(values).mul_(self.scale)


def _rate(layer: nn.Dropout) -> float:
    return layer.p if layer.training and dropout.scale_of(layer.p) > 1 else 0


class _Dense:
    """Linear layers that read the same states, as one product."""

    def __init__(self, *layers: linear.Linear) -> None:
        self.layers, self._joined = layers, torch.empty(0)

    def matrix(self, dtype: torch.dtype) -> torch.Tensor:
        first = self.layers[0]
        if len(self.layers) == 1:
            return first.weight if dtype == first.weight.dtype else first.cast_weight(dtype)
        if self._joined.dtype != dtype or not len(self._joined):
            self._joined = torch.empty(len(self.layers), *first.weight.shape, dtype=dtype)
        for part, layer in zip(self._joined, self.layers, strict=True):
            part.copy_(layer.weight)
        return self._joined.flatten(0, 1)

    def forward(self, states: torch.Tensor) -> tuple[torch.Tensor, tuple[torch.Tensor, torch.Tensor]]:
        matrix, bias = self.matrix(states.dtype), torch.cat([layer.bias for layer in self.layers]).to(states.dtype)
        return linear.products(states.dtype)[0](states, matrix, bias), (states, matrix)

    def backward(self, gradient: torch.Tensor, states: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
        product, count = linear.products(states.dtype)[1], len(self.layers)
        if states.dtype == torch.float32 and product is nn.functional.linear:  # The product goes straight to its place.
            for layer, part in zip(self.layers, gradient.chunk(count, 1), strict=True):
                linear.gradient_of(layer.weight).addmm_(part.T, states, beta=int(not layer.is_stale))
        else:
            for layer, part in zip(self.layers, product(gradient.T, states.T).chunk(count), strict=True):
                held = linear.gradient_of(layer.weight)
                held.copy_(part) if layer.is_stale else held.add_(part)
        for layer, part in zip(self.layers, gradient.sum(0).chunk(count), strict=True):
            linear.gradient_of(layer.bias).add_(part)
            layer.is_stale = False
        return product(gradient, matrix.T)


class _Residual:
    """A linear layer with dropout, whose output is added to earlier states and normalised."""

    def __init__(self, part: Any) -> None:
        self.dense, self.dropout, self.norm = _Dense(part.dense), part.dropout, part.LayerNorm

    def forward(self, states: torch.Tensor, earlier: torch.Tensor) -> tuple[torch.Tensor, tuple[Any, ...]]:
        (outputs, dense), norm = self.dense.forward(states), self.norm
        noise = _Noise.of(dropout.kept(outputs.shape, rate) if (rate := _rate(self.dropout)) else None, rate)
        sums = noise(outputs).float().add_(earlier)
        normed, *moments = torch.native_layer_norm(sums, norm.normalized_shape, norm.weight, norm.bias, norm.eps)
        return normed, (dense, noise, sums, moments)

    def backward(self, gradient: torch.Tensor, kept: tuple[Any, ...]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the gradients of the states and of the earlier states."""
        (dense, noise, sums, moments), norm = kept, self.norm
        of_sums, *own = aten.native_layer_norm_backward.default(
            gradient, sums, norm.normalized_shape, *moments, norm.weight, norm.bias, [True] * 3
        )
        for parameter, part in zip((norm.weight, norm.bias), own, strict=True):
            linear.gradient_of(parameter).add_(part)
        return self.dense.backward(noise(of_sums.to(dense[0].dtype)), *dense), of_sums


class _Attention:
    """Windows of near lengths are padded together, as in `attention.py`."""

    def __init__(self, part: Any) -> None:
        self.heads, self.scaling, self.dropout = part.num_attention_heads, part.scaling, part.dropout

    def forward(self, states: torch.Tensor, batch: Batch, firsts_only: bool) -> tuple[torch.Tensor, tuple[Any, ...]]:
        """`states` has the queries, keys and values side by side. With `firsts_only`, other tokens get zeros."""
        tokens, width = len(states), states.shape[1] // 3 // self.heads
        layout = padded_layout(tuple(batch.lengths), self.heads, LENGTH_MULTIPLE.get(states.dtype, 1))
        padded = states.view(-1, width).index_select(0, layout.joint_sources).view(3, -1, width)
        outputs, groups = (torch.zeros_like if firsts_only else torch.empty_like)(padded[0]), []
        drawn = layout.kept(rate := _rate(self.dropout), 1 if firsts_only else None)
        parts = zip(layout.masks, drawn, padded.split(layout.sizes, 1), outputs.split(layout.sizes), strict=True)
        for mask, kept, own, output in parts:
            query, key, value = own.view(3, len(mask), -1, width)
            query = query[:, :1] if firsts_only else query
            weights = torch.baddbmm(mask.to(states.dtype), query, key.mT, alpha=self.scaling).softmax(-1)
            dropped = (noise := _Noise.of(kept, rate))(weights)
            _product(dropped, value, output.view_as(value))
            groups.append((query, key, value, weights, noise, dropped))
        return outputs.index_select(0, layout.places).view(tokens, -1), (layout, groups, firsts_only)

    def backward(self, gradient: torch.Tensor, layout: Any, groups: list[Any], firsts_only: bool) -> torch.Tensor:
        width = gradient.shape[1] // self.heads
        padded = gradient.new_zeros(len(layout.sources), width).index_copy_(0, layout.places, gradient.view(-1, width))
        results = (gradient.new_zeros if firsts_only else gradient.new_empty)(3, *padded.shape)
        parts = zip(groups, padded.split(layout.sizes), results.split(layout.sizes, 1), strict=True)
        for (query, key, value, weights, noise, dropped), given, own in parts:
            given, (of_query, of_key, of_value) = given.view_as(value)[:, : query.shape[1]], own.view(3, *value.shape)
            _product(dropped.mT, given, of_value)
            scores = aten._softmax_backward_data.default(noise(given @ value.mT), weights, -1, weights.dtype)
            _product(scores.mul_(self.scaling), key, of_query)
            _product(scores.mT, query, of_key)
        return results.view(-1, width).index_select(0, layout.joint_places).view(len(gradient), -1)


def _product(left: torch.Tensor, right: torch.Tensor, out: torch.Tensor) -> None:
    if left.shape[1] == out.shape[1]:
        torch.bmm(left, right, out=out)
    else:
        out[:, : left.shape[1]] = left @ right


class Block:
    def __init__(self, layer: Any) -> None:
        own = layer.attention.self
        self.layer, self.parameters = layer, list(layer.parameters())
        self.inputs, self.attention = _Dense(own.query, own.key, own.value), _Attention(own)
        self.middle, self.last = _Residual(layer.attention.output), _Residual(layer.output)
        self.widening = _Dense(layer.intermediate.dense)

    @classmethod
    def of(cls, layer: Any) -> "Block | None":
        """Return the quicker form of a layer that is as transformers made it, with no adapter, hook or checkpoint."""
        modules = list(layer.modules())
        is_plain = (
            sum(type(x) is linear.Linear for x in modules) == sum(hasattr(x, "in_features") for x in modules) == 6
        )
        is_hooked = any("forward" in vars(x) or x._forward_hooks or x._backward_hooks for x in modules)
        has_gelu = type(getattr(getattr(layer, "intermediate", None), "intermediate_act_fn", None)) is GELUActivation
        return cls(layer) if is_plain and has_gelu and not is_hooked else None

    @property
    def is_trained(self) -> bool:
        return all(parameter.requires_grad for parameter in self.parameters)

    def __call__(self, hidden: torch.Tensor, batch: Batch, positions: torch.Tensor | None = None) -> torch.Tensor:
        """Return the states of all tokens, or of `positions` alone."""
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
        with torch.autocast("cpu", enabled=False):
            return _Step.apply(hidden[0].float(), self, batch, positions, dtype, *self.parameters)[None]


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, hidden: torch.Tensor, block: Block, batch: Batch, positions: Any, dtype: torch.dtype, *_: Any
    ) -> torch.Tensor:
        firsts_only = positions is not None and bool(torch.isin(positions, batch["bounds"]).all())
        states, inputs = block.inputs.forward(hidden.to(dtype))
        mixed, attention = block.attention.forward(states, batch, firsts_only)
        if positions is not None:
            mixed, hidden = mixed[positions], hidden[positions]
        hidden, middle = block.middle.forward(mixed, hidden)
        wide, widening = block.widening.forward(hidden.to(dtype))
        hidden, last = block.last.forward(nn.functional.gelu(wide), hidden)
        context.kept = block, positions, inputs, attention, middle, wide, widening, last
        return hidden

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        (block, positions, inputs, attention, middle, wide, widening, last), context.kept = context.kept, None
        of_wide, gradient = block.last.backward(gradient.contiguous(), last)
        gradient += block.widening.backward(aten.gelu_backward.default(of_wide, wide), *widening)
        of_mixed, gradient = block.middle.backward(gradient, middle)
        if positions is not None:
            of_mixed, gradient = (
                x.new_zeros(inputs[0].shape).index_add_(0, positions, x) for x in (of_mixed, gradient)
            )
        gradient += block.inputs.backward(block.attention.backward(of_mixed, *attention), *inputs)
        return gradient, *[None] * (len(context.needs_input_grad) - 1)
