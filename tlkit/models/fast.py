"""The fast path: a batch is one row of real tokens, with no padding.

The model stays transformers' own, with the same weights under the same names. Its attention goes through
`AttentionInterface`, and its stack of layers hands the head only the picked positions.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from tlkit.data.windows import Window
from tlkit.models import attention, dropout
from tlkit.models.batch import Batch, as_batch, task_arrays
from tlkit.models.checkpoint import Head
from tlkit.models.network import Network

# Model type: the name of its stack of layers, and whether its positions start after the padding id.
FAMILIES = {
    "bert": ("encoder", False),
    "roberta": ("encoder", True),
    "xlm-roberta": ("encoder", True),
    "distilbert": ("transformer", False),
}


def make_network(
    model: Any,
    head: Head,
    layers: Sequence[int] = (),
    *,
    device: torch.device,
    dtype: torch.dtype,
    fast: bool,
) -> Network:
    """The fast path where the model and the hardware allow it, and else the ordinary one."""
    kind = PackedNetwork if fast and _can_pack(model.config, device, dtype) else Network
    return kind(model.to(device), head, layers).eval()


def _can_pack(config: Any, device: torch.device, dtype: torch.dtype) -> bool:
    if config.model_type not in FAMILIES or getattr(config, "is_decoder", False):
        return False
    if getattr(config, "chunk_size_feed_forward", 0):
        return False
    if device.type == "cuda":
        return attention.flash_works(device, dtype, config.hidden_size // config.num_attention_heads)
    return device.type == "cpu"


class PackedNetwork(Network):
    pads = False

    def __init__(self, model: Any, head: Head, layers: Sequence[int] = ()) -> None:
        super().__init__(model, head, layers)
        stack_name, self._offset_positions = FAMILIES[model.config.model_type]
        stack = getattr(model.base_model, stack_name)
        stack.forward = self._run_stack
        self._blocks = list(stack.layer)
        self._splits_top_block = stack_name == "encoder"  # DistilBERT's block is one piece
        config = copy.copy(model.config)
        config._attn_implementation = attention.NAME
        for module in [model.base_model, *stack.modules()]:
            if hasattr(module, "config"):
                module.config = config
        if model.device.type == "cpu":
            for module in model.modules():
                if type(module) is nn.Dropout:
                    module.__class__ = dropout.Dropout

    def collate(self, windows: Sequence[Window]) -> Batch:
        lengths = [len(window.ids) for window in windows]
        bounds = np.cumsum([0, *lengths])
        tokens = self._token_arrays(windows)
        ids = tokens["input_ids"]
        # RoBERTa gives no position to its padding token, even where a text spells one out.
        counted = ids != self.pad_id if self._offset_positions else np.ones(len(ids), dtype=bool)
        seen = np.concatenate([[0], np.cumsum(counted)])
        ordinal = (seen[1:] - np.repeat(seen[bounds[:-1]], lengths)) * counted
        tokens["position_ids"] = ordinal + (self.pad_id if self._offset_positions else -1)
        arrays = {**tokens, **task_arrays(windows, bounds[:-1].tolist()), "bounds": bounds.astype(np.int32)}
        return as_batch(arrays, lengths, max(lengths))

    def forward(self, batch: Batch) -> torch.Tensor:
        names = ("input_ids", "position_ids", "token_type_ids")
        inputs = {name: batch[name][None] for name in names if name in batch.tensors}
        if self.head != "none":
            return self.model(**inputs, packed=batch).logits.flatten(1)
        return torch.stack(self._states(self.model.embeddings(**inputs), batch, self.layers), dim=1)

    def _run_stack(self, hidden_states: torch.Tensor, *unused: Any, packed: Batch, **others: Any) -> Any:
        """Each pick leaves as a sequence of one token, which every head takes: (picks, 1, width)."""
        (top,) = self._states(hidden_states, packed, [len(self._blocks)])
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=top[:, None])

    def _states(self, hidden: torch.Tensor, batch: Batch, layers: list[int]) -> list[torch.Tensor]:
        """The picked rows of each of `layers`, which ascend. Nothing above the last is computed."""

        def picked(states: torch.Tensor) -> torch.Tensor:
            return states.index_select(1, batch["picks"])

        kept = [picked(hidden)] if layers[0] == 0 else []
        for number, block in enumerate(self._blocks[: layers[-1]], 1):
            if number == layers[-1] and self._splits_top_block:
                # After attention no token reads another, so three quarters of this block is for picks alone.
                context = block.attention.self(hidden, packed=batch)[0]
                kept.append(block.feed_forward_chunk(block.attention.output(picked(context), picked(hidden))))
            else:
                hidden = block(hidden, packed=batch)
                if number in layers:
                    kept.append(picked(hidden))
        return [states.squeeze(0) for states in kept]
