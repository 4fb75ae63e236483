"""Writing a model as an ordinary transformers folder."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from tlkit.errors import TlkitError, first_line
from tlkit.models.files.hub import opening, quiet_transformers
from tlkit.models.files.pretrained_files import stored_tensors
from tlkit.models.files.tokenizer_files import save_tokenizer
from tlkit.models.heads.mean_pooling import MeanHead
from tlkit.models.network import takes_token_types
from tlkit.models.pretrained import PretrainedModel

# Parts of a pretrained checkpoint that the masked language model lacks, and that later tasks start from.
UNUSED_BY_MLM = ("pooler.", "seq_relationship.", "sop_classifier.")


def unused_tensors(pretrained: PretrainedModel, model: Any) -> dict[str, torch.Tensor]:
    """Return the checkpoint's pooler and next-sentence head, where `model` does not hold them."""
    held = model.state_dict()
    return stored_tensors(pretrained.file, lambda name: name not in held and any(x in name for x in UNUSED_BY_MLM))


def mark_token_types(tokenizer: Any, model: Any) -> None:
    """Have a tokenizer tell the texts of a pair apart, as in training. ALBERT's and XLNet's do not by default."""
    if takes_token_types(model) and "token_type_ids" not in tokenizer.model_input_names:
        names = [*tokenizer.model_input_names, "token_type_ids"]
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = names


def has_pooling_layer(model: Any) -> bool:
    """Tell whether the model is saved with a layer that only takes the mean."""
    return isinstance(getattr(model, "head", None), MeanHead)


def save_model(folder: Path, model: Any, pretrained: PretrainedModel, extra: dict[str, torch.Tensor]) -> None:
    """Save a model that was loaded from `pretrained`, with that checkpoint's tokenizer and sentence modules."""
    try:
        with quiet_transformers():
            model.save_pretrained(folder, state_dict={**model.state_dict(), **extra})
    except (OSError, SafetensorError) as error:
        raise TlkitError(
            f"Can't write the model: {first_line(error)}. Make room, and run the command again."
        ) from error
    save_tokenizer(folder, pretrained.tokenizer)
    if pretrained.sentence_modules.modules:  # Finding the window builds a model.
        with opening(pretrained.name):
            pretrained.sentence_modules.save(folder, pretrained.stated_length, pretrained.config.num_hidden_layers)
