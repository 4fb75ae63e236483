"""When a classifier has few labels for each class, and the windows from which its head then starts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any

from tlkit.console import say
from tlkit.data.cache import remembered
from tlkit.data.examples import Split
from tlkit.data.text.windows import Window
from tlkit.tasks.base.task import TrainingData

FEW = 32  # examples of the median class
WINDOWS_OF_A_CLASS = 64  # Its mean vector is that of at most so many.


@remembered
def class_counts(split: Split) -> dict[str, int]:
    return dict(Counter(example.label for example in split))


def trains_by_layer(settings: Mapping[str, Any]) -> bool:
    """Tell whether the settings freeze, adapt or renew some layers."""
    by_layer = ("lora_rank", "reinit_layers", "gradual_unfreezing", "unfreeze_every")
    return any(map(settings.get, by_layer)) or settings.get("freeze_layers") is not None


def is_few_shot(data: TrainingData) -> bool:
    """Tell whether to train as --few-shot does. Left open, that follows the data, unless a flag sets another way."""
    settings = data.settings
    if settings.get("few_shot", False) is not None:
        return bool(settings.get("few_shot"))
    if (
        settings.get("teacher")
        or trains_by_layer(settings)
        or data.pretrained.is_decoder
        or next(iter(data.train)).pair is not None
    ):
        return False
    is_few = median(class_counts(data.train).values()) <= FEW
    if is_few and (settings.get("epochs") or settings.get("max_steps")):
        say("There are few labels for each class, so adding --few-shot is likely to give a better model.")
        return False
    return is_few


def class_sample(windows: Iterable[Window]) -> list[Window]:
    """Return the first windows of each class."""
    counts, sample = Counter[int](), []
    for window in windows:
        assert window.targets is not None
        counts[target := int(window.targets[0])] += 1
        if counts[target] <= WINDOWS_OF_A_CLASS:
            sample.append(window)
    return sample
