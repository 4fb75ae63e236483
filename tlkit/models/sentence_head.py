"""What a sentence-transformers checkpoint does after its encoder. Each module is followed, or refused by name.

The steps take NumPy's arrays, which is all that an export has, and PyTorch's tensors, for training and exporting.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tlkit.errors import TlkitError, listing, quoted
from tlkit.models.files.sentence_modules import MODULES, Module
from tlkit.models.stored import StoredModel

POOLING = {"mean": "mean", "mean_tokens": "mean", "max": "max", "max_tokens": "max", "cls": "cls", "cls_token": "cls"}
POOLING |= {"lasttoken": "last"}
# Each is given the rows, and the library whose `expit` and `erf` suit them.
ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Identity": lambda x, _: x,
    "Tanh": lambda x, special: 2 * special.expit(2 * x) - 1,
    "ReLU": lambda x, _: x.clip(min=0),
    "GELU": lambda x, special: x * (1 + special.erf(x / 2**0.5)) / 2,
    "Sigmoid": lambda x, special: special.expit(x),
    "SiLU": lambda x, special: x * special.expit(x),
}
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
E5 = re.compile(r"(^|[/-])e5-(small|base|large)(-v2|-unsupervised)?$")  # Only their cards state their prompts.
NORM_EPSILON = 1e-5


class Prompts(NamedTuple):
    query: str
    document: str


def chosen_prompt(model: StoredModel, name: str | None) -> str:
    """Return the checkpoint's prompt of that name or, with no name, its default prompt, which may be empty."""
    config = model.sentence_modules.settings
    prompts, name = config.get("prompts") or {}, name or config.get("default_prompt_name")
    if name is not None and name not in prompts:
        known = f"only {listing(prompts)}" if prompts else "nor any other"
        raise TlkitError(f"{model.name} names no prompt {quoted(name)}, {known}. Give its words with --prompt.")
    return prompts.get(name) or ""


def search_prompts(model: StoredModel) -> Prompts:
    """Return the words that a model wants before a query and before a document."""
    prompts, usual = model.sentence_modules.settings.get("prompts") or {}, chosen_prompt(model, None)
    if not any(prompts.values()) and not model.record and E5.search(model.name):
        return Prompts("query: ", "passage: ")
    document = next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), prompts.get("document", usual))
    return Prompts(prompts.get("query", usual), document)


class SentenceHead:
    pools_prompt = True

    def __init__(self, model: StoredModel) -> None:
        self._model, self.width, self.pooling = model, model.width, ""
        self._steps: list[Callable[[Any], Any]] = []
        self._files = files = model.sentence_modules
        if not files.modules:
            raise TlkitError(
                f"{model.name} has no {MODULES}, so it names no pooling. Use --sentence-pool mean, max or cls."
            )
        self.max_length: int = files.encoder_settings.get("max_seq_length") or model.tokenizer.model_max_length
        for at, module in enumerate(files.modules):
            self._add(module, files.config(module.path, "config.json") if at else files.encoder_settings, at)
        if kept := files.settings.get("truncate_dim"):
            self._steps.append(lambda rows: rows[..., :kept])
            self.width = min(self.width, kept)
        if not self.pooling:
            raise self._unknown("no pooling")

    def _unknown(self, what: str) -> TlkitError:
        return TlkitError(f"{self._model.name} has {what}, which --sentence-pool model can't follow.")

    def _add(self, module: Module, config: dict[str, Any], at: int) -> None:
        kind = module.kind
        if kind not in OPTIONS or not module.type.startswith("sentence_transformers."):
            raise self._unknown(f"a {module.type if kind in OPTIONS else kind} module")
        if min(at, 2) != {"Transformer": 0, "Pooling": 1}.get(kind, 2):
            raise self._unknown(f"a {kind} module {'after' if self.pooling else 'before'} its pooling")
        usual = USUAL | {"module_output_name": "sentence_embedding" if at else "token_embeddings"}
        usual |= {"config_args": {"num_hidden_layers": self._model.depth}}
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
            self._steps.append(_normalised)
        elif kind == "LayerNorm":
            weights = self._checked(module, dict.fromkeys(("norm.weight", "norm.bias"), (self.width,)))
            self._steps.append(partial(_layer_norm, weights))
        elif kind == "Dense":
            self._add_dense(module, config)

    def _checked(self, module: Module, shapes: dict[str, Any]) -> dict[str, np.ndarray]:
        weights = self._files.weights(module)
        if {name: x.shape for name, x in weights.items()} != shapes:
            raise self._unknown(f"a {module.kind} module with the weights {listing(weights)}")
        return weights

    def _add_dense(self, module: Module, config: dict[str, Any]) -> None:
        activation = config.get("activation_function", "torch.Tanh")
        if not activation.startswith("torch.") or (name := activation.rpartition(".")[2]) not in ACTIVATIONS:
            raise self._unknown(f"a dense layer with {activation}")
        inputs, self.width = self.width, len(self._files.weights(module).get("linear.weight", ()))
        shapes: dict[str, Any] = {"linear.weight": (self.width, inputs)}
        shapes |= {"linear.bias": (self.width,)} if config.get("bias", True) else {}
        adds_input = bool(config.get("use_residual"))
        shapes |= {"residual.weight": (self.width, inputs)} if adds_input and inputs != self.width else {}
        self._steps.append(partial(_dense, self._checked(module, shapes), name, adds_input))

    def __call__(self, rows: Any) -> Any:
        for step in self._steps:
            rows = step(rows)
        return rows


def _beside(rows: Any, weights: dict[str, np.ndarray]) -> tuple[dict[str, Any], Any]:
    """Return the weights as the same kind of array as the rows, and the special functions for that kind."""
    if isinstance(rows, np.ndarray):
        from scipy import special

        return weights, special
    import torch

    return {name: torch.from_numpy(x).to(rows.device) for name, x in weights.items()}, torch.special


def _normalised(rows: Any) -> Any:
    return rows / (rows * rows).sum(-1)[..., None].clip(min=1e-24) ** 0.5


def _layer_norm(stored: dict[str, np.ndarray], rows: Any) -> Any:
    weights, centred = _beside(rows, stored)[0], rows - rows.mean(-1)[..., None]
    spread = ((centred * centred).mean(-1)[..., None] + NORM_EPSILON) ** 0.5
    return centred / spread * weights["norm.weight"] + weights["norm.bias"]


def _dense(stored: dict[str, np.ndarray], activation: str, adds_input: bool, rows: Any) -> Any:
    weights, special = _beside(rows, stored)
    outputs = ACTIVATIONS[activation](rows @ weights["linear.weight"].T + weights.get("linear.bias", 0), special)
    if not adds_input:
        return outputs
    return outputs + (rows @ weights["residual.weight"].T if "residual.weight" in weights else rows)
