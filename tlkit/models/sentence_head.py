"""What a sentence-transformers checkpoint does after its encoder. Each module is followed, or refused by name."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tlkit.errors import TlkitError, listing, quoted
from tlkit.metrics.cosines import unit_length
from tlkit.models.files.hub import opening
from tlkit.models.files.sentence_modules import MODULES, Module
from tlkit.models.pretrained import PretrainedModel

POOLING = {"mean": "mean", "mean_tokens": "mean", "max": "max", "max_tokens": "max", "cls": "cls", "cls_token": "cls"}
POOLING |= {"lasttoken": "last"}
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")
# The options that are followed or change nothing. Any other must be unset, or have its value in `USUAL`.
OPTIONS = {
    "Transformer": {"max_seq_length", "modality_config", "unpad_inputs"},
    "Pooling": {"word_embedding_dimension", "embedding_dimension", "pooling_mode", "include_prompt"},
    "Dense": {"in_features", "out_features", "bias", "activation_function", "use_residual"},
    "LayerNorm": {"dimension"},
    "Dropout": {"dropout"},
    "Normalize": set(),
}
USUAL: dict[str, Any] = {"transformer_task": "feature-extraction", "module_input_name": "sentence_embedding"}


def chosen_prompt(pretrained: PretrainedModel, name: str | None) -> str:
    """Return the checkpoint's prompt of that name or, with no name, its default prompt, which may be empty."""
    with opening(pretrained.name):
        config = pretrained.sentence_modules.settings
    prompts, name = config.get("prompts") or {}, name or config.get("default_prompt_name")
    if name is not None and name not in prompts:
        known = f"only {listing(prompts)}" if prompts else "nor any other"
        raise TlkitError(f"{pretrained.name} names no prompt {quoted(name)}, {known}. Give its words with --prompt.")
    return prompts.get(name) or ""


class SentenceHead:
    pools_prompt = True

    def __init__(self, pretrained: PretrainedModel) -> None:
        self._checkpoint, self.width, self.pooling = pretrained, pretrained.config.hidden_size, ""
        self._steps: list[Callable[[np.ndarray], np.ndarray]] = []
        self._files = files = pretrained.sentence_modules
        if not files.modules:
            raise TlkitError(
                f"{pretrained.name} has no {MODULES}, so it names no pooling. Use --sentence-pool mean, max or cls."
            )
        with opening(pretrained.name):
            self.max_length: int = files.encoder_settings.get("max_seq_length") or pretrained.tokenizer.model_max_length
            for at, module in enumerate(files.modules):
                self._add(module, files.config(module.path, "config.json") if at else files.encoder_settings, at)
            if kept := files.settings.get("truncate_dim"):
                self._steps.append(lambda rows: rows[..., :kept])
                self.width = min(self.width, kept)
        if not self.pooling:
            raise self._unknown("no pooling")

    def _unknown(self, what: str) -> TlkitError:
        return TlkitError(f"{self._checkpoint.name} has {what}, which --sentence-pool model can't follow.")

    def _add(self, module: Module, config: dict[str, Any], at: int) -> None:
        kind = module.kind
        if kind not in OPTIONS or not module.type.startswith("sentence_transformers."):
            raise self._unknown(f"a {module.type if kind in OPTIONS else kind} module")
        if min(at, 2) != {"Transformer": 0, "Pooling": 1}.get(kind, 2):
            raise self._unknown(f"a {kind} module {'after' if self.pooling else 'before'} its pooling")
        usual = USUAL | {"module_output_name": "sentence_embedding" if at else "token_embeddings"}
        usual |= {"config_args": {"num_hidden_layers": self._checkpoint.config.num_hidden_layers}}
        for name, value in config.items():
            if value and name not in OPTIONS[kind] and value != usual.get(name) and "pooling_mode_" not in name:
                raise self._unknown(f"a {kind} module with {name} set to {quoted(value)}")
        if kind == "Pooling":
            flags = [
                name.removeprefix("pooling_mode_") for name, on in config.items() if on is True and "mode_" in name
            ]
            modes = config.get("pooling_mode") or flags
            modes = [modes] if isinstance(modes, str) else modes
            if len(modes) != 1 or modes[0] not in POOLING:
                raise self._unknown(f"the pooling {listing(modes)}")
            self.pooling, self.pools_prompt = POOLING[modes[0]], config.get("include_prompt", True)
        elif kind == "Normalize":
            self._steps.append(unit_length)
        elif kind in ("Dense", "LayerNorm"):
            tensors = self._files.weights(module)
            layer: Any = torch.nn.ModuleDict({"norm": torch.nn.LayerNorm(self.width)})
            if kind == "Dense":
                layer = self._dense(config, len(tensors.get("linear.weight", ())))
            stored, needed = ({name: x.shape for name, x in own.items()} for own in (tensors, layer.state_dict()))
            if stored != needed:
                raise self._unknown(f"a {kind} module with the weights {listing(tensors)}")
            layer.load_state_dict(tensors)
            run = (layer if kind == "Dense" else layer["norm"]).requires_grad_(False)
            self._steps.append(lambda rows: run(torch.from_numpy(rows).float()).numpy())

    def _dense(self, config: dict[str, Any], outputs: int) -> Any:
        activation = config.get("activation_function", "torch.Tanh")
        if not activation.startswith("torch.") or (name := activation.rpartition(".")[2]) not in ACTIVATIONS:
            raise self._unknown(f"a dense layer with {activation}")
        inputs, self.width = self.width, outputs
        return _Dense(
            inputs, self.width, config.get("bias", True), getattr(torch.nn, name)(), config.get("use_residual")
        )

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        for step in self._steps:
            rows = step(rows)
        return rows


class _Dense(torch.nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: bool, activation: torch.nn.Module, adds_input: Any) -> None:
        super().__init__()
        self.linear, self.activation = torch.nn.utils.skip_init(torch.nn.Linear, inputs, outputs, bias), activation
        self.residual = None if not adds_input else torch.nn.Identity()
        if adds_input and inputs != outputs:
            self.residual = torch.nn.utils.skip_init(torch.nn.Linear, inputs, outputs, False)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.activation(self.linear(rows)) + (self.residual(rows) if self.residual else 0)
