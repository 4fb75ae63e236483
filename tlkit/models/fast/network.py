"""The fast path: a batch is one row of real tokens, with no padding.

The model stays transformers' own, with the same weights under the same names. Its attention goes through
`AttentionInterface`, and its stack of layers hands the head only the selected positions.
"""

import copy
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers.activations import GELUActivation

from tlkit.data.text.windows import Window, separated
from tlkit.models.batch import Batch, as_batch, task_arrays
from tlkit.models.fast import attention, dropout, int8, linear
from tlkit.models.fast.families import FAMILIES
from tlkit.models.heads.head import Head, stored_part
from tlkit.models.heads.table import MODULE_HEADS
from tlkit.models.language import DecoderNetwork, Seq2SeqNetwork
from tlkit.models.network import Network
from tlkit.models.own import OwnNetwork
from tlkit.models.pretrained import HeadSpec
from tlkit.models.static import StaticNetwork
from tlkit.models.stored import is_static

CPU_LAYERS = {nn.Dropout: dropout.Dropout, nn.Linear: linear.Linear, nn.Embedding: linear.Embedding}


def make_network(
    model: Any,
    head: HeadSpec,
    layers: Sequence[int] = (),
    *,
    device: torch.device,
    dtype: torch.dtype,
    fast: bool,
) -> Network:
    """Return the fast path where the model and the hardware allow it, and else the ordinary one."""
    if is_static(getattr(model, "config", None)):
        return StaticNetwork(model.to(device), head, layers).eval()
    # A checkpoint's own code may call itself BERT.
    stock = type(stored_part(model)).__module__.startswith("transformers.models.")
    usual = PackedNetwork if fast and stock and _can_pack(model.config, device, dtype) else Network
    kind = {"causal_lm": DecoderNetwork, "seq2seq_lm": Seq2SeqNetwork, "own": OwnNetwork}.get(str(head), usual)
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
    _prepacked = False

    def __init__(self, model: Any, head: HeadSpec, layers: Sequence[int] = ()) -> None:
        super().__init__(model, head, layers)
        self.family = FAMILIES[model.config.model_type](model, self.head.pools)
        self._blocks, self.depth = self.family.blocks, len(self.family.blocks)
        own = getattr(model, "head", None)
        self._has_our_head = not isinstance(own, Head) or type(own) in MODULE_HEADS.values()
        self.head_width = model.config.hidden_size // model.config.num_attention_heads
        self._configs = {module: module.config for module in model.base_model.modules() if hasattr(module, "config")}
        self._packed_config = copy.copy(model.config)
        self._packed_config._attn_implementation = attention.NAME
        self.proving, self.is_proved = threading.Lock(), False
        self.take_path(packed=True)
        self._own_layers = model.device.type == "cpu"
        if self._own_layers:
            linear.keep_freed_memory()
            for module in model.modules():
                module.__class__ = CPU_LAYERS.get(type(module), type(module))

    def take_path(self, *, packed: bool) -> None:
        """Take the fast path or, on a GPU, go back to the ordinary one."""
        self.pads, self.is_recordable = not packed, packed and self._has_our_head
        for module, config in self._configs.items():
            module.config = self._packed_config if packed else config
        vars(self.family.stack).pop("forward", None)
        vars(self.family.stack).update({"forward": self.family.run} if packed else {})

    def gradient_writers(self) -> list[linear.Linear]:
        return [module for block in self._blocks for module in block.modules() if type(module) is linear.Linear]

    def for_training(self) -> None:
        super().for_training()
        if self._own_layers:
            self.family.for_training()

    def for_inference(self, dtype: torch.dtype) -> None:
        self._prepacked = self._own_layers and linear.onednn_works(dtype)
        if self._prepacked:
            for block in self._blocks[: self.layers[-1] if self.layers else None]:
                _prepack(block, dtype, fuses_gelu=self.family.fuses_gelu)
        else:
            super().for_inference(dtype)

    def for_int8(self, sample: Sequence[Window]) -> None:
        """Multiply in 8 bits from now on. `sample` is some ordinary text."""
        self.requires_grad_(False)
        int8.quantize(self._blocks, lambda: self(self.collate(sample)))
        self._prepacked = True

    def collate(self, windows: Sequence[Window]) -> Batch:
        if self.pads:
            return super().collate(windows)
        windows = separated(windows)
        lengths = [len(window.ids) for window in windows]
        # A window that nothing reads rounds the rows up once, where each product would have to copy them.
        rows = linear.ROWS if self._prepacked else linear.TRAINING_ROWS if self._own_layers else 1
        filler = -sum(lengths) % rows
        fillers = [Window(np.full(filler, self.pad_id), np.zeros(0, np.int64))] * bool(filler)
        lengths += [filler] * bool(filler)
        bounds = np.cumsum([0, *lengths])
        tokens = self._token_arrays([*windows, *fillers])
        ids = tokens["input_ids"]
        # RoBERTa gives no position to its padding token, even where a text spells one out.
        counted = ids != self.pad_id if self.family.offsets_positions else np.ones(len(ids), dtype=bool)
        seen = np.concatenate([[0], np.cumsum(counted)])
        ordinal = (seen[1:] - np.repeat(seen[bounds[:-1]], lengths)) * counted
        tokens["position_ids"] = ordinal + (self.pad_id if self.family.offsets_positions else -1)
        arrays = {**tokens, **task_arrays(windows, bounds[: len(windows)].tolist()), "bounds": bounds.astype(np.int32)}
        return as_batch(arrays, lengths, max(lengths))

    def forward(self, batch: Batch) -> torch.Tensor:
        if self.pads:
            return super().forward(batch)
        names = ("input_ids", "position_ids", "token_type_ids")
        inputs = {name: batch[name][None] for name in names if name in batch.tensors}
        return self.head.packed(self, inputs, batch)

    def with_vectors(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        if self.pads:
            return super().with_vectors(batch)
        ids, bounds = batch["input_ids"], batch["bounds"].long()
        sums = torch.zeros(len(ids), self.model.config.hidden_size, device=ids.device)
        outputs, tokens = self(replace(batch, layer_sum=sums)), torch.arange(len(ids), device=ids.device)
        means = nn.functional.embedding_bag(tokens, sums, bounds[:-1], mode="mean")
        return outputs, means[: len(outputs)] / self.depth  # The last window may only fill the batch up.


def _prepack(block: nn.Module, dtype: torch.dtype, *, fuses_gelu: bool) -> None:
    for parent in list(block.modules()):
        children: dict[str, Any] = dict(parent.named_children())
        layers = [name for name, child in children.items() if type(child) is linear.Linear]
        # The feed-forward part's activation follows the first layer beside it, and oneDNN applies it for free.
        gelu = next((name for name, child in children.items() if fuses_gelu and type(child) is GELUActivation), None)
        for name in layers:
            fused = gelu is not None and name == layers[0]
            setattr(parent, name, linear.Prepacked(children[name].weight, children[name].bias, dtype, gelu=fused))
        if gelu and layers:
            setattr(parent, gelu, nn.Identity())
