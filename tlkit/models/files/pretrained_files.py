"""Opening a checkpoint's configuration and tensors, also where its files leave something unsaid."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.modeling_utils import load_state_dict

from tlkit.errors import TlkitError
from tlkit.files import read_json
from tlkit.models.files.hub import find_file

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
SHARD_LISTS = ("pytorch_model.bin.index.json",)
BERT_KEYS = {"hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "vocab_size"}
MULTI_LABEL = re.compile(r"ForMulti_?label(Sequence)?Classification$", re.IGNORECASE)
# What fine-tuned checkpoints carry along from pretraining, and constants that older releases saved.
NEVER_READ = re.compile(
    r"(\w+\.)?pooler(\.dense)?\.(weight|bias)"
    r"|(cls\.(predictions|seq_relationship)|(\w+_)?predictions|(generator_)?lm_head|lm_loss|sop_classifier|decoder"
    r"|vocab_(transform|layer_norm|projector))"
    r"(\.(transform|dense|dense_prediction|decoder|classifier|lm_head|LayerNorm|layer_norm))*\.(weight|bias|gamma|beta)"
    r"|.*\.(position_ids|token_type_ids|masked_bias|attn\.bias|inv_freq|_float_tensor|version)"
    r"|(deberta\.)?embeddings\.(position_embeddings\._?|word_embeddings\._)weight"
)


def open_config(name: str, revision: str | None, trust_remote_code: bool) -> Any:
    """Open config.json. One from before `model_type` existed is of the architecture that it names, or else BERT."""
    path = find_file(name, "config.json", revision)
    stored = read_json(path) if path else {}
    if not isinstance(stored, dict):
        raise TlkitError(f"{path} is damaged: it holds no settings.")
    mended = stored | _usual_labels(stored, path)
    architecture = str((stored.get("architectures") or [""])[0])
    if MULTI_LABEL.search(architecture):
        mended["architectures"] = [MULTI_LABEL.sub("ForSequenceClassification", architecture)]
        mended["problem_type"] = "multi_label_classification"
    if "model_type" not in stored and stored.keys() >= BERT_KEYS:
        named = getattr(transformers, architecture, None)
        return (getattr(named, "config_class", None) or transformers.BertConfig).from_dict(mended)
    if mended != stored and stored.get("model_type") in transformers.CONFIG_MAPPING and "auto_map" not in stored:
        return transformers.CONFIG_MAPPING[stored["model_type"]].from_dict(mended)
    return transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)


def _usual_labels(stored: dict[str, Any], path: Path | None) -> dict[str, Any]:
    """Return the entries that number the labels from 0, where they are a list, count from 1, or are not names."""
    given = stored.get("id2label") or {}
    names = dict(enumerate(given)) if isinstance(given, list) else given
    keys = sorted(names, key=lambda key: (len(str(key)), str(key))) if isinstance(names, dict) else [None]
    if not any(list(map(str, keys)) == [str(first + at) for at in range(len(keys))] for first in (0, 1)):
        raise TlkitError(f"{path}: id2label should name each output by its number, counting from 0. Correct it.")
    labels = [str(names[key]) for key in keys]
    if given == (usual := {str(at): label for at, label in enumerate(labels)}):
        return {}
    return {"id2label": usual, "label2id": {label: at for at, label in enumerate(labels)}}


def trained_tensors(names: Iterable[str]) -> list[str]:
    """Return those of the tensors which no model has read that a prediction would depend on."""
    return sorted(name for name in names if not NEVER_READ.fullmatch(name))


def check_embeddings(name: str, tokenizer: Any, config: Any) -> None:
    tokens, embeddings = max(tokenizer.get_vocab().values()) + 1, getattr(config, "vocab_size", None)
    if embeddings is not None and tokens > embeddings:
        raise TlkitError(
            f"The tokenizer of {name} has {tokens:,} tokens, and the model has embeddings for {embeddings:,}. "
            "Save the model's own tokenizer with it or, if tokens were added, call resize_token_embeddings and "
            "save the model again."
        )


def stored_tensors(file: Callable[[str], Path | None], is_wanted: Callable[[str], bool]) -> dict[str, torch.Tensor]:
    """Read the tensors with the wanted names in fp32. `file` finds a file of the checkpoint."""
    first = next(filter(None, map(file, WEIGHT_FILES + SHARD_LISTS)), None)
    files = [first] if first else []
    if first and first.suffix == ".json":
        shards = {shard for name, shard in read_json(first)["weight_map"].items() if is_wanted(name)}
        files = list(filter(None, map(file, sorted(shards))))
    return {
        name: tensor.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        for path in files
        for name, tensor in load_state_dict(str(path)).items()
        if is_wanted(name)
    }
