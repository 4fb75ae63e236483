"""A model as the engine runs it: windows in, one row of output for each position.

This is the ordinary path, which pads each batch and suits any encoder. `fast/` has the other.
"""

import inspect
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from tlkit.data.text.windows import Window, separated
from tlkit.models.batch import Batch, as_batch, task_arrays
from tlkit.models.heads.head import Head, stored_part
from tlkit.models.heads.output import output_layer
from tlkit.models.heads.table import runner
from tlkit.models.pretrained import HeadSpec

MPS_LENGTH_MULTIPLE = 32  # MPS compiles a graph for each shape, and keeps its memory.


class Network(nn.Module):
    """Gives the head's outputs for each position."""

    pads = True
    pass_cost = 1  # as a multiple of what the start of a pass usually costs on its device
    on_mps = False
    is_frozen = False  # whether it was opened for inference alone
    is_recordable = False  # as a CUDA graph

    def __init__(self, model: Any, head: HeadSpec, layers: Sequence[int] = ()) -> None:
        super().__init__()
        self.model = model
        self.head = runner(head, model)
        self.layers = list(layers) or ([model.config.num_hidden_layers] if head == "none" else [])
        self.has_types = takes_token_types(model)
        # XLNet's classifier reads the last position, so its padding goes on the left.
        self._summary_is_last = model.config.model_type == "xlnet"
        self.pad_id = getattr(model.config, "pad_token_id", None) or 0
        accepted = inspect.signature(stored_part(model).forward).parameters
        self._no_cache = {"use_cache": False} if "use_cache" in accepted else {}
        self._longest = max(0, getattr(model.config, "max_position_embeddings", 0)) or 2**31
        self.on_mps = model.device.type == "mps"
        self.hooked = threading.Lock()  # held while a hook of one call is on the model
        if self.head.has_output_layer:
            _keep_in_fp32(output_layer(model))

    def collate(self, windows: Sequence[Window]) -> Batch:
        windows = separated(windows)
        lengths = [len(window.ids) for window in windows]
        rounded = -(-max(lengths) // MPS_LENGTH_MULTIPLE) * MPS_LENGTH_MULTIPLE if self.on_mps else 0
        mask = np.arange(max(*lengths, min(rounded, self._longest))) < np.array(lengths)[:, None]
        mask = mask[:, ::-1] if self._summary_is_last else mask
        arrays = task_arrays(windows, (np.arange(0, mask.size, mask.shape[1]) + mask.argmax(1)).tolist())
        for name, values in self._token_arrays(windows).items():
            arrays[name] = np.full(mask.shape, self.pad_id if name == "input_ids" else 0, dtype=np.int64)
            arrays[name][mask] = values
        return as_batch({**arrays, "attention_mask": mask.astype(np.int64)}, lengths, max(lengths))

    def _token_arrays(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        arrays = {"input_ids": np.concatenate([window.ids for window in windows], dtype=np.int64)}
        if self.has_types:
            types = [np.zeros_like(window.ids) if window.types is None else window.types for window in windows]
            arrays["token_type_ids"] = np.concatenate(types, dtype=np.int64)
        return arrays

    def forward(self, batch: Batch) -> torch.Tensor:
        names = ("input_ids", "attention_mask", "token_type_ids")
        inputs = {name: batch[name] for name in names if name in batch.tensors} | self._no_cache

        return self.head.padded(self, inputs, batch)

    def with_vectors(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the outputs of a head that gives a row for each window, and from the same pass its `text_vectors`."""
        encoder, states = self.model.base_model, {}  # Another thread's pass may go through these hooks too.
        asking = encoder.register_forward_pre_hook(
            lambda _, given, named: (given, named | {"output_hidden_states": True}), with_kwargs=True
        )
        with (
            asking,
            encoder.register_forward_hook(lambda *x: states.update({threading.get_ident(): x[2].hidden_states})),
        ):
            return self(batch), text_vectors(states[threading.get_ident()], batch["attention_mask"])

    def gradient_writers(self) -> list[Any]:
        """Return the layers that can write over their weight's gradient, which then need not be cleared."""
        return []

    def for_training(self) -> None:
        """On MPS, the fused attention refuses dropout where nothing before it is trained."""
        if self.on_mps and not all(parameter.requires_grad for parameter in self.parameters()):
            stored_part(self.model).set_attn_implementation("eager")

    def for_inference(self, dtype: torch.dtype) -> None:
        """Cast the encoder's matrices once, not for each batch. Norms and residual sums stay in fp32."""
        self.requires_grad_(False)
        head = getattr(self.model, "head", None)  # It runs in fp32, and may have the encoder's pooler as a layer.
        kept = {self.model.get_output_embeddings(), *(head.modules() if isinstance(head, Head) else ())}
        for module in self.model.base_model.modules():
            if type(module) is nn.Linear and module not in kept:
                module.to(dtype)


def text_vectors(states: Sequence[torch.Tensor], mask: torch.Tensor) -> torch.Tensor:
    """Return the mean over a window's tokens and over the layers above the embeddings.

    Fine-tuning draws the top layer toward the classes, and the lower ones keep what else a text is about.
    """
    layers = [nn.functional.normalize(x.float(), dim=-1) for x in states[1:] if x.shape[1] == mask.shape[1]]
    return (sum(layers[1:], layers[0]) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True) / len(layers)


def takes_token_types(model: Any) -> bool:
    accepted = inspect.signature(stored_part(model).forward).parameters
    usual = 0 if "use_cache" in accepted else 2  # a decoder such as GPT-2 would read them as words
    return "token_type_ids" in accepted and getattr(model.config, "type_vocab_size", usual) > 1


def _keep_in_fp32(layer: nn.Linear) -> None:
    """bf16 has three digits: too few for a regression's output or a class's probability."""

    def forward(states: torch.Tensor) -> torch.Tensor:
        with torch.autocast(states.device.type, enabled=False):
            return nn.functional.linear(states.float(), layer.weight, layer.bias)

    layer.forward = forward  # type: ignore[assignment]
