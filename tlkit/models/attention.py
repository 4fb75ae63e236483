"""Attention over windows that lie end to end in one row, each seeing only itself."""

from itertools import groupby
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from tlkit.models import dropout as cheap
from tlkit.models.batch import Batch

NAME = "tlkit_packed"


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
    **unused: Any,
) -> tuple[torch.Tensor, None]:
    """From three tensors (1, heads, tokens, head width) to one (1, tokens, heads, head width)."""
    query, key, value = (states.transpose(1, 2).squeeze(0) for states in (query, key, value))
    if query.is_cuda:
        return _flash(query, key, value, packed["bounds"], packed.longest, dropout, scaling)[None], None
    # The engine sorts windows by length, and each run of one length is a batch with nothing to mask.
    runs = [(len(list(same)), length) for length, same in groupby(packed.lengths)]
    sizes = [count * length for count, length in runs]
    outputs = []
    for run, *parts in zip(runs, query.split(sizes), key.split(sizes), value.split(sizes), strict=True):
        q, k, v = (part.unflatten(0, run).transpose(1, 2) for part in parts)
        if dropout:
            output = cheap.dropout(((q * scaling) @ k.transpose(2, 3)).softmax(-1), dropout) @ v
        else:
            output = scaled_dot_product_attention(q, k, v, scale=scaling)
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return (torch.cat(outputs) if len(outputs) > 1 else outputs[0])[None], None


def _flash(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    bounds: torch.Tensor,
    longest: int,
    dropout: float,
    scaling: float,
) -> torch.Tensor:
    # The operator behind torch.nn.attention.varlen, whose wrapper has no dropout.
    return torch.ops.aten._flash_attention_forward(
        query, key, value, bounds, bounds, longest, longest, dropout, False, False, scale=scaling
    )[0]


def flash_works(device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
    """Whether this GPU and this build of PyTorch run the kernel. It needs Ampere and half precision."""
    states = torch.zeros(4, 2, head_width, device=device, dtype=dtype)
    try:
        _flash(states, states, states, torch.tensor([0, 4], device=device, dtype=torch.int32), 4, 0.0, 1.0)
    except (RuntimeError, AttributeError):
        return False
    return True


AttentionInterface.register(NAME, packed_attention)
