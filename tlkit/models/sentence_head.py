"""What a sentence-transformers checkpoint does after its encoder: pooling, dense layers and scaling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from transformers.modeling_utils import load_state_dict

from tlkit.errors import TlkitError, listing, quoted
from tlkit.files import read_json
from tlkit.models.hub import opening
from tlkit.models.pretrained import PretrainedModel

MODULES = "modules.json"
POOLING = {"mean": "mean", "mean_tokens": "mean", "max": "max", "max_tokens": "max", "cls": "cls", "cls_token": "cls"}


def unit_length(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class _Dense:
    weight: np.ndarray
    bias: np.ndarray
    tanh: bool

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows = rows @ self.weight.T + self.bias
        return np.tanh(rows) if self.tanh else rows


def chosen_prompt(pretrained: PretrainedModel, name: str | None) -> str:
    """Return the checkpoint's prompt of that name or, with no name, its default prompt, which may be empty."""
    with opening(pretrained.name):
        config = read_json(path) if (path := pretrained.file("config_sentence_transformers.json")) else {}
    prompts, name = config.get("prompts") or {}, name or config.get("default_prompt_name")
    if name is not None and name not in prompts:
        known = f"only {listing(prompts)}" if prompts else "nor any other"
        raise TlkitError(f"{pretrained.name} names no prompt {quoted(name)}, {known}. Give its words with --prompt.")
    return prompts.get(name) or ""


class SentenceHead:
    pools_prompt = True

    def __init__(self, pretrained: PretrainedModel) -> None:
        self._checkpoint, self.width, self.pooling = pretrained, pretrained.config.hidden_size, ""
        self._steps: list[Any] = []
        with opening(pretrained.name):
            if not (listed := pretrained.file(MODULES)):
                raise TlkitError(
                    f"{pretrained.name} has no {MODULES}, so it names no pooling. Use --sentence-pool mean, max or cls."
                )
            config_file = pretrained.file("sentence_bert_config.json")
            options = read_json(config_file) if config_file else {}
            self.max_length: int = options.get("max_seq_length") or pretrained.tokenizer.model_max_length
            if options.get("do_lower_case"):
                raise self._unknown("lower-casing before its tokenizer")
            for module in read_json(listed):
                self._add(module["type"].rpartition(".")[2], module["path"])
        if not self.pooling:
            raise self._unknown("no pooling")

    def _unknown(self, what: str) -> TlkitError:
        return TlkitError(f"{self._checkpoint.name} has {what}, which --sentence-pool model can't follow.")

    def _file(self, folder: str, *names: str) -> Any:
        path = next(filter(None, (self._checkpoint.file(f"{folder}/{name}") for name in names)), None)
        if path is None:
            raise TlkitError(f"{self._checkpoint.name} lacks {folder}/{names[0]}.")
        return path

    def _add(self, kind: str, folder: str) -> None:
        if kind == "Pooling":
            config = read_json(self._file(folder, "config.json"))
            flags = [
                name.removeprefix("pooling_mode_") for name, on in config.items() if on is True and "mode_" in name
            ]
            modes = config.get("pooling_mode") or flags
            modes = [modes] if isinstance(modes, str) else modes
            if len(modes) != 1 or modes[0] not in POOLING:
                raise self._unknown(f"the pooling {listing(modes)}")
            self.pooling, self.pools_prompt = POOLING[modes[0]], config.get("include_prompt", True)
        elif kind == "Dense":
            activation = read_json(self._file(folder, "config.json"))["activation_function"].rpartition(".")[2]
            tensors = load_state_dict(str(self._file(folder, "model.safetensors", "pytorch_model.bin")))
            if activation not in ("Tanh", "Identity") or not tensors.keys() <= {"linear.weight", "linear.bias"}:
                raise self._unknown(f"a dense layer with {activation} and the weights {listing(tensors)}")
            arrays = {name: tensor.float().numpy() for name, tensor in tensors.items()}
            self.width = len(arrays["linear.weight"])
            bias = arrays.get("linear.bias", np.zeros(self.width, np.float32))
            self._steps.append(_Dense(arrays["linear.weight"], bias, activation == "Tanh"))
        elif kind == "Normalize":
            self._steps.append(unit_length)
        elif kind != "Transformer":
            raise self._unknown(f"a {kind} module")

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        for step in self._steps:
            rows = step(rows)
        return rows
