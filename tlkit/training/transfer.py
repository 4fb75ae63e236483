"""Setting a loaded model up for the way of transfer that the settings ask for."""

from typing import TYPE_CHECKING, Any

from accelerate.utils import parse_flag_from_env

from tlkit.config.training import TrainSettings
from tlkit.config.transfer import LORA_RATE
from tlkit.console import say, warn
from tlkit.errors import TlkitError
from tlkit.models import stack
from tlkit.models.heads.head import stored_part
from tlkit.models.pretrained import PretrainedModel

if TYPE_CHECKING:
    from tlkit.models.lora import Lora


def check_transfer(settings: TrainSettings, pretrained: PretrainedModel) -> None:
    """Refuse the ways of transfer that don't fit the model, as far as can be told before its weights load."""
    depth, frozen = stack.layer_count(pretrained.config), settings.freeze_layers
    if isinstance(frozen, int) and frozen + bool(settings.lora_rank) > depth:
        most = depth - bool(settings.lora_rank)
        raise TlkitError(f"--freeze-layers {frozen}: the model has {depth} layers. Freeze at most {most}.")
    free = depth - frozen if isinstance(frozen, int) else depth
    if settings.reinit_layers > free:
        raise TlkitError(f"--reinit-layers {settings.reinit_layers}: only {free} of the model's layers are trained.")
    if settings.lora_rank and pretrained.adapter:
        raise TlkitError(
            f"{pretrained.name} is an adapter, and a second one would fit no stored model. "
            "Name the merged model, or leave --lora-rank out."
        )
    if settings.lora_rank and (settings.learning_rate or LORA_RATE) < LORA_RATE / 3:
        warn(f"--learning-rate {settings.learning_rate:g} is low for LoRA, whose default is {LORA_RATE:g}.")


def apply_transfer(model: Any, settings: TrainSettings, *, shards: bool = False) -> "Lora | None":
    depth, frozen, lora = len(stack.blocks(model)), settings.freeze_layers, None
    by_layer = (isinstance(frozen, int), settings.reinit_layers, settings.thaws, settings.layer_decay < 1)
    if any(by_layer) and depth != stack.layer_count(model.config):
        raise TlkitError(f"{model.config.model_type}'s layers share their weights, so they can't be treated apart.")
    if settings.reinit_layers:
        stack.reinitialise(stored_part(model), settings.reinit_layers)
    if settings.lora_rank:
        from tlkit.models.lora import Lora  # most jobs can spare the time that peft takes to load

        lora = Lora(model, settings.lora_rank, settings.lora_alpha, frozen if isinstance(frozen, int) else 0)
    elif frozen is not None:
        stack.freeze(model, depth if frozen == "all" else frozen)
    if settings.gradient_checkpointing or (parse_flag_from_env("FSDP_ACTIVATION_CHECKPOINTING") and shards):
        stack.recompute_in_backward(model)
    trained, total = model.num_parameters(only_trainable=True), model.num_parameters()
    if not trained:
        raise TlkitError(
            "--freeze-layers leaves nothing to train, as this model's head is its embeddings. Freeze fewer."
        )
    if trained < total and settings.fixes_embeddings:
        say(f"Training {trained:,} of {total:,} weights, at a peak learning rate of {settings.learning_rate:g}.")
    return lora
