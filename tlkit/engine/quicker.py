"""The choices that would make a long job finish sooner, which its forecast lists."""

import platform
from typing import Any

from tlkit.config.training import TrainSettings

SMALL = 384 * 6  # width times depth of MiniLM
LONG_WINDOW = 200  # tokens


def _config(network: Any) -> Any:
    return getattr(getattr(network, "model", None), "config", None)


def _is_large_encoder(network: Any) -> bool:
    size = getattr(_config(network), "hidden_size", 0) * getattr(_config(network), "num_hidden_layers", 0)
    return size > 2 * SMALL and type(network).__name__ in ("Network", "PackedNetwork")


def for_training(network: Any, settings: TrainSettings, mean_length: float) -> list[str]:
    choices = ["--max-minutes 10 fits each run's schedule into that time."] * (settings.max_minutes is None)
    if _is_large_encoder(network):
        choices.append("A smaller --model, such as sentence-transformers/all-MiniLM-L6-v2, does far less arithmetic.")
        if not settings.fixes_embeddings and not getattr(settings, "few_shot", False):
            half = _config(network).num_hidden_layers // 2
            choices.append(f"--freeze-layers {half} skips the backward pass of the lower half of the model.")
    if mean_length > LONG_WINDOW and getattr(settings, "long_text", None) == "windows":
        choices.append("--max-length 128 --long-text cut reads only the beginning of each text.")
    return choices


def for_inference(network: Any, device_type: str, precision: str) -> list[str]:
    """Return the choices for a saved model. There are none for a model that a job is training."""
    if _config(network) is None or not getattr(network, "is_frozen", False):
        return []
    is_x86 = device_type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
    takes_int8 = is_x86 and precision == "fp32" and type(network).__name__ == "PackedNetwork"
    choices = [
        "--precision int8 is up to twice as fast, depending on the processor. Results hardly change."
    ] * takes_int8
    if getattr(_config(network), "num_hidden_layers", 0):
        choices.append("`tlkit finetune --teacher` distils a model into a quicker one, and --static into the quickest.")
    return choices
