"""Opening a checkpoint's configuration, tokenizer and tensors, also where its files leave something unsaid."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.modeling_utils import load_state_dict

from tlkit.console import say
from tlkit.errors import TlkitError
from tlkit.files import read_json
from tlkit.models.hub import find_file

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
SHARD_LISTS = ("pytorch_model.bin.index.json",)
BERT_KEYS = {"hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "vocab_size"}
# An uncased vocabulary may hold a few capitals, in tokens that were added to it. A cased one has a tenth or more.
LEAST_CAPITALISED = 0.02


def open_config(name: str, revision: str | None, trust_remote_code: bool) -> Any:
    """Open config.json. One from before `model_type` existed is of the architecture that it names, or else BERT."""
    path = find_file(name, "config.json", revision)
    stored = read_json(path) if path else None
    if isinstance(stored, dict) and "model_type" not in stored and stored.keys() >= BERT_KEYS:
        architecture = getattr(transformers, str((stored.get("architectures") or [""])[0]), None)
        return (getattr(architecture, "config_class", None) or transformers.BertConfig).from_dict(stored)
    return transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)


def open_tokenizer(name: str, revision: str | None, trust_remote_code: bool, config: Any) -> Any:
    """Open the tokenizer. Where no file says whether it lower-cases, its vocabulary decides."""
    options = {"revision": revision, "trust_remote_code": trust_remote_code, "config": config}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sacremoses")  # Marian's tokenizer recommends it, and does not use it.
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    if not hasattr(tokenizer, "backend_tokenizer") and config.model_type != "marian":
        raise TlkitError(f"{name} has no fast tokenizer (tokenizer.json), which aligning words needs.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes up an empty one
        raise TlkitError(f"{name} has no tokenizer files. Save the tokenizer in the same folder as the model.")
    if getattr(tokenizer, "do_lower_case", False):
        path = find_file(name, "tokenizer_config.json", revision)
        if not (path and "do_lower_case" in read_json(path)) and _is_cased(tokenizer):
            say(f"Keeping the case of the text: {name} has a cased vocabulary, and no setting that says otherwise.")
            return transformers.AutoTokenizer.from_pretrained(name, do_lower_case=False, **options)
    return tokenizer


def _is_cased(tokenizer: Any) -> bool:
    vocabulary = tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False)
    lettered = [token for token in vocabulary if token.lower() != token.upper() and token[0] not in "[<"]
    return sum(token != token.lower() for token in lettered) > LEAST_CAPITALISED * len(lettered)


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
