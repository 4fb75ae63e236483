"""Attention over windows that lie end to end in one row, each seeing only itself."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from tlkit.models.batch import Batch
from tlkit.models.fast import dropout as cheap

NAME = "tlkit_packed"
# On a CPU, one more group of windows costs about as much as this many padded pairs of tokens, over all heads.
GROUP_COST = 50_000
RUN_COST = 4096  # pairs of padding that end a run of windows; dropout's masks, and so a seed's results, depend on it
# In half precision oneDNN compiles a kernel for each shape, which takes longer than a small product does.
LENGTH_MULTIPLE = {torch.bfloat16: 16, torch.float16: 16}
LOCAL_QUERIES = 128


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    dropout: float,
    scaling: float,
    packed: Batch,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[torch.Tensor, None]:
    """Return from three tensors (1, heads, tokens, head width) to one (1, tokens, heads, head width)."""
    query, key, value = (states.transpose(1, 2).squeeze(0) for states in (query, key, value))
    reach = None if sliding_window is None else sliding_window - 1  # tokens to each side
    if query.is_cuda:
        return _flash(query, key, value, packed["bounds"], packed.longest, dropout, scaling, reach)[None], None
    if dropout or (query.requires_grad and query.dtype != torch.float32 and reach is None):
        return _by_products(query * scaling, key, value, packed.lengths, dropout, reach)[None], None
    # The engine sorts windows by length, and each run of one length is a batch with nothing to mask.
    runs = [(len(list(same)), length) for length, same in groupby(packed.lengths)]
    sizes = [count * length for count, length in runs]
    outputs = []
    for run, *parts in zip(runs, query.split(sizes), key.split(sizes), value.split(sizes), strict=True):
        q, k, v = (part.unflatten(0, run).transpose(1, 2) for part in parts)
        outputs.append(_within_reach(q, k, v, scaling, reach).transpose(1, 2).flatten(0, 1))
    return _joined(outputs)[None], None


def _joined(parts: list[torch.Tensor], dim: int = 0) -> torch.Tensor:
    return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


def _within_reach(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scaling: float, reach: int | None
) -> torch.Tensor:
    """Local attention goes in blocks of queries, so that its cost grows with the length and not with its square."""
    length = query.shape[2]
    if reach is None or length <= reach + 1:
        return scaled_dot_product_attention(query, key, value, scale=scaling)
    places, parts = torch.arange(length), []
    for start in range(0, length, LOCAL_QUERIES):
        own, seen = slice(start, start + LOCAL_QUERIES), slice(max(0, start - reach), start + LOCAL_QUERIES + reach)
        near = (places[own, None] - places[seen]).abs() <= reach
        parts.append(
            scaled_dot_product_attention(query[:, :, own], key[:, :, seen], value[:, :, seen], near, scale=scaling)
        )
    return _joined(parts, 2)


def _by_products(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, lengths: list[int], rate: float, reach: int | None
) -> torch.Tensor:
    """The CPU's fused kernel has no dropout, and its backward pass is slow in bf16.

    Small products are slow too, so near lengths are padded together.
    """
    layout = padded_layout(tuple(lengths), query.shape[1], LENGTH_MULTIPLE.get(query.dtype, 1))
    sources, places, masks, sizes = layout.sources, layout.places, layout.masks, layout.sizes
    padded = (_Pad.apply(states.flatten(0, 1), sources, places).split(sizes) for states in (query, key, value))
    outputs = []
    for mask, kept, *parts in zip(masks, layout.kept(rate), *padded, strict=True):
        q, k, v = (part.unflatten(0, (len(mask), -1)) for part in parts)
        scores = (q @ k.transpose(1, 2)).add_(mask.to(q.dtype))
        if reach is not None:  # The mask is finite, as a row of padding may have no real token within reach.
            steps = torch.arange(q.shape[1])
            scores.add_(((steps[:, None] - steps).abs() > reach) * -1e9)
        weights = scores.softmax(-1)
        outputs.append(((weights if kept is None else cheap.masked(weights, kept, rate)) @ v).flatten(0, 1))
    return _joined(outputs).index_select(0, places).view(query.shape)


@dataclass
class Layout:
    """Maps rows in the order (token, head) to rows in the order (group, window, head, padded position)."""

    sources: torch.Tensor  # the packed row of each padded one
    places: torch.Tensor  # the padded row of each packed one
    masks: list[torch.Tensor]  # for each group, (windows x heads, 1, length) to add to its scores
    heads: int
    groups: list[list[list[int]]]  # the windows' lengths, in the runs for which dropout is drawn together

    def kept(self, rate: float, queries: int | None = None) -> list[np.ndarray | None]:
        """Draw dropout's mask for each group's weights, or for its first `queries`. Padding changes no draw."""
        if cheap.scale_of(rate) == 1:
            return [None] * len(self.masks)
        found: list[np.ndarray | None] = []
        for runs, (count, _, length) in zip(self.groups, (mask.shape for mask in self.masks), strict=True):
            whole, end = np.zeros((count, queries or length, length), np.uint8), 0
            for run in runs:
                drawn = cheap.kept((len(run) * self.heads, run[0], run[0]), rate)[:, :queries]
                whole[end : (end := end + len(drawn)), : drawn.shape[1], : run[0]] = drawn
            found.append(whole)
        return found

    @cached_property
    def sizes(self) -> list[int]:
        return [len(mask) * mask.shape[2] for mask in self.masks]

    @cached_property
    def joint_sources(self) -> torch.Tensor:
        """The same as `sources`, for packed rows in the order (token, query or key or value, head)."""
        queries = self.sources + self.sources // self.heads * 2 * self.heads
        return (queries + self.heads * torch.arange(3)[:, None]).flatten()

    @cached_property
    def joint_places(self) -> torch.Tensor:
        return (self.places.view(-1, 1, self.heads) + len(self.sources) * torch.arange(3)[:, None]).flatten()


@lru_cache(maxsize=1)  # each layer asks for the same
def padded_layout(lengths: tuple[int, ...], heads: int, multiple: int) -> Layout:
    runs, waste = [[lengths[0]]], 0
    for length in lengths[1:]:
        waste += runs[-1][0] ** 2 - length**2
        if length > runs[-1][0] or waste > RUN_COST:
            runs, waste = [*runs, []], 0
        runs[-1].append(length)
    groups, waste, longest = list[list[list[int]]](), 0, 0
    for run in runs:
        rounded = -(-run[0] // multiple) * multiple
        waste += len(run) * (longest**2 - rounded**2)
        if rounded > longest or waste * heads > GROUP_COST:
            groups, waste, longest = [*groups, []], 0, rounded
        groups[-1].append(run)
    sources, real, masks, start = [], [], [], 0
    for group in ([length for run in own for length in run] for own in groups):
        sizes, positions = np.array(group)[:, None, None], np.arange(-(-max(group) // multiple) * multiple)
        tokens = start + sizes.cumsum(0) - sizes + np.minimum(positions, sizes - 1)
        inside = np.repeat(positions < sizes, heads, axis=0)
        sources.append((tokens * heads + np.arange(heads)[:, None]).ravel())
        real.append(inside.ravel())
        masks.append(torch.from_numpy(np.where(inside, 0, -np.inf).astype(np.float32)))
        start += sum(group)
    source, kept = np.concatenate(sources), np.flatnonzero(np.concatenate(real))
    places = np.empty_like(kept)
    places[source[kept]] = kept
    return Layout(torch.from_numpy(source), torch.from_numpy(places), masks, heads, groups)


class _Pad(torch.autograd.Function):
    """Padding repeats a real row. It is masked, so its gradient is zero and need not be added to that row's."""

    @staticmethod
    def forward(context: Any, rows: torch.Tensor, sources: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        context.places = places
        return rows.index_select(0, sources)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return gradient.index_select(0, context.places), None, None


def _flash(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    bounds: torch.Tensor,
    longest: int,
    dropout: float,
    scaling: float,
    reach: int | None = None,
) -> torch.Tensor:
    # The operator behind torch.nn.attention.varlen, whose wrapper has no dropout.
    return torch.ops.aten._flash_attention_forward(
        query,
        key,
        value,
        bounds,
        bounds,
        longest,
        longest,
        dropout,
        False,
        False,
        scale=scaling,
        window_size_left=reach,
        window_size_right=reach,
    )[0]


def flash_works(device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
    """Tell whether this GPU and this build of PyTorch run the kernel. It needs Ampere and half precision."""
    states = torch.zeros(4, 2, head_width, device=device, dtype=dtype)
    try:
        _flash(states, states, states, torch.tensor([0, 4], device=device, dtype=torch.int32), 4, 0.0, 1.0)
    except (RuntimeError, AttributeError, TypeError):
        return False
    return True


@torch.enable_grad()
def dropout_is_right(device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
    """Tell whether the kernel's dropout keeps the mean, and whether its backward pass drops the same weights.

    With even attention over values of 1, the outputs have the same sum as the values' gradients.
    """
    zeros = torch.zeros(64, 2, head_width, device=device, dtype=dtype)
    values, bounds = torch.ones_like(zeros).requires_grad_(), torch.arange(0, 65, 32, device=device, dtype=torch.int32)
    outputs = _flash(zeros, zeros, values, bounds, 32, 0.5, 1.0).float()
    (gradient,) = torch.autograd.grad(outputs.sum(), values)
    forward, backward = (x.float().view(2, 32, 2, -1).mean((1, 3)) for x in (outputs, gradient))
    return bool((outputs.std() > 0.05) & ((outputs.mean() - 1).abs() < 0.1) & ((forward - backward).abs().max() < 0.01))


AttentionInterface.register(NAME, packed_attention)
