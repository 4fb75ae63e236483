"""Writing a model as an ordinary transformers folder."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from tokenizers import pre_tokenizers

from tlkit.errors import TlkitError, first_line
from tlkit.models.hub import quiet_transformers
from tlkit.models.network import takes_token_types
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.pretrained_files import stored_tensors

# Parts of a pretrained checkpoint that the masked language model lacks, and that later tasks start from.
UNUSED_BY_MLM = ("pooler.", "seq_relationship.", "sop_classifier.")


def unused_tensors(pretrained: PretrainedModel, model: Any) -> dict[str, torch.Tensor]:
    """Return the checkpoint's pooler and next-sentence head, where `model` does not hold them."""
    held = model.state_dict()
    return stored_tensors(pretrained.file, lambda name: name not in held and any(x in name for x in UNUSED_BY_MLM))


def mark_first_words(tokenizer: Any) -> None:
    """Have a byte-level tokenizer spell a text's first word like the others, as a tagger saw it in training.

    ModernBERT's tokenizer ignores the `add_prefix_space` argument, so the backend is set too.
    """
    first = tokenizer.backend_tokenizer.pre_tokenizer
    steps: Any = first if isinstance(first, pre_tokenizers.Sequence) else [first]
    for step in steps:
        if isinstance(step, pre_tokenizers.ByteLevel):
            step.add_prefix_space = True
            tokenizer.add_prefix_space = tokenizer.init_kwargs["add_prefix_space"] = True


def mark_token_types(tokenizer: Any, model: Any) -> None:
    """Have a tokenizer tell the texts of a pair apart, as in training. ALBERT's and XLNet's do not by default."""
    if takes_token_types(model) and "token_type_ids" not in tokenizer.model_input_names:
        names = [*tokenizer.model_input_names, "token_type_ids"]
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = names


def save_model(folder: Path, model: Any, tokenizer: Any, extra: dict[str, torch.Tensor]) -> None:
    try:
        with quiet_transformers():
            model.save_pretrained(folder, state_dict={**model.state_dict(), **extra})
    except (OSError, SafetensorError) as error:
        raise TlkitError(
            f"Can't write the model: {first_line(error)}. Make room, and run the command again."
        ) from error
    save_tokenizer(folder, tokenizer)


def save_tokenizer(folder: Path, tokenizer: Any) -> None:
    for name in ("name_or_path", "is_local", "local_files_only"):
        tokenizer.init_kwargs.pop(name, None)
    with quiet_transformers():
        tokenizer.save_pretrained(folder)
