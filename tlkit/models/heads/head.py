"""A head of one's own, and the model that puts it on a pretrained encoder."""

import copy
import inspect
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import torch
from safetensors.torch import save_file
from torch import nn
from transformers.modeling_outputs import TokenClassifierOutput

from tlkit.errors import TlkitError

HEAD_WEIGHTS = "head.safetensors"


class Head(nn.Module):
    """A module from the encoder's top layer to a task's outputs. It runs in fp32.

    With `reads = "positions"`, `forward(states)` gets (rows, width), with a row for each position that the task
    reads, and returns (rows, outputs). With `reads = "window"`, `forward(states, mask)` gets (windows, tokens, width),
    which is zero wherever the mask is false. It returns (windows, outputs) or (windows, tokens, outputs).

    Its last layer with weights is an `nn.Linear` called `output`. tlkit gives that layer its first weights, and keeps
    the rows of labels that an earlier run shares.
    """

    reads: ClassVar[Literal["positions", "window"]] = "positions"
    built_on: ClassVar[str] = "none"  # the model that `of` is given, by the name of its head

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()

    @classmethod
    def of(cls, model: Any) -> Self:
        """Return a new head for one of transformers' models, whose config has the outputs as labels."""
        head = cls(model.config.hidden_size, model.config.num_labels)
        _check(head)
        # Calibration and a regressor's own scale go here, as the head may do more after its `output`.
        head.register_buffer("rescaling", torch.tensor([1.0, 0.0]))
        head.register_forward_hook(_rescaled)
        return head


def _rescaled(head: Any, inputs: Any, outputs: torch.Tensor) -> torch.Tensor:
    if outputs.ndim < 2:
        raise TlkitError(f"{type(head).__name__} should return a row of outputs, even of one, and not a single number.")
    return outputs * head.rescaling[0] + head.rescaling[1]


def _check(head: Head) -> None:
    name, arguments = type(head).__name__, {"positions": ["states"], "window": ["states", "mask"]}
    try:
        inspect.signature(head.forward).bind(*arguments[head.reads])
    except (KeyError, TypeError):
        raise TlkitError(
            f'{name} needs reads = "positions" with forward(states), or reads = "window" with forward(states, mask).'
        ) from None
    if any(
        isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm)
        for layer in head.modules()
    ):
        raise TlkitError(f"{name} has a BatchNorm, whose result depends on how a step is divided. Use a LayerNorm.")


class HeadedModel(nn.Module):
    """An encoder and a `Head`, with the few members of transformers' models that tlkit uses."""

    def __init__(self, encoder: Any, head: Head) -> None:
        super().__init__()
        self.base_model_prefix, self.config = encoder.base_model_prefix, encoder.config
        self.add_module(self.base_model_prefix, encoder)
        self.head = head
        self.train(encoder.training)

    @property
    def base_model(self) -> Any:
        return getattr(self, self.base_model_prefix)

    @property
    def stored(self) -> Any:
        """The model of transformers' that the folder holds, and that an adapter is for."""
        return self.base_model

    @property
    def device(self) -> torch.device:
        return self.base_model.device

    def num_parameters(self, only_trainable: bool = False) -> int:
        return sum(tensor.numel() for tensor in self.parameters() if tensor.requires_grad or not only_trainable)

    def get_output_embeddings(self) -> None:
        return None

    def forward(self, attention_mask: torch.Tensor, **inputs: Any) -> Any:
        """Return the outputs of every token or window, as an export gives them."""
        output = self.base_model(attention_mask=attention_mask, **inputs)
        states = output.last_hidden_state
        if self.head.reads == "window":
            logits = self.head(states * attention_mask[..., None], attention_mask.bool())
        else:
            logits = self.head(states.flatten(0, 1)).unflatten(0, states.shape[:2])
        return TokenClassifierOutput(logits=logits, hidden_states=output.hidden_states)

    def save_head(self, folder: Path) -> None:
        tensors = {name: x.detach().cpu().contiguous().clone() for name, x in self.head.state_dict().items()}
        save_file(tensors, folder / HEAD_WEIGHTS)

    def save_pretrained(self, folder: Path, state_dict: Any = None) -> None:
        """Save the bare encoder, and the head beside it."""
        encoder, bare = self.base_model, copy.deepcopy(self.config)
        bare.id2label, bare.label2id, bare.problem_type = {0: "LABEL_0", 1: "LABEL_1"}, None, None
        in_use, encoder.config = encoder.config, bare
        try:
            encoder.save_pretrained(folder)
        finally:
            encoder.config = in_use
        self.save_head(folder)


def stored_part(model: Any) -> Any:
    """Return the model of transformers' in a model that may have a `Head`."""
    return model.stored if isinstance(model, HeadedModel) else model
