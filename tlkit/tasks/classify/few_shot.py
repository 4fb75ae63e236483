"""When a classifier has few labels for each class, and the windows from which its head then starts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any

from tlkit.data.cache import remembered
from tlkit.data.examples import Split
from tlkit.data.text.windows import Window
from tlkit.labels import WeightedLabel

FEW = 64  # examples of the median class
WINDOWS_OF_A_CLASS = 64  # The head is set from at most so many,
SELF_LABELLED_WINDOWS = 2000  # or from so many in all, where most count for little.


@remembered
def class_counts(split: Split) -> dict[str, int]:
    """Count the rows of each class that someone has labelled."""
    return dict(Counter(x.label for x in split if x.label is not None and not isinstance(x.label, WeightedLabel)))


def has_few_labels(train: Split) -> bool:
    return median(class_counts(train).values() or [0]) <= FEW


def trains_by_layer(settings: Mapping[str, Any]) -> bool:
    """Tell whether the settings freeze, adapt or renew some layers."""
    by_layer = ("lora_rank", "reinit_layers", "gradual_unfreezing", "unfreeze_every")
    return any(map(settings.get, by_layer)) or settings.get("freeze_layers") is not None


def suits_few_shot(settings: Mapping[str, Any], train: Split, is_decoder: bool) -> bool:
    """Tell whether --few-shot is left open, and nothing but a schedule of the user's own could speak against it."""
    is_student = settings.get("teacher") or settings.get("static")
    is_open = settings.get("few_shot", False) is None and not (is_student or trains_by_layer(settings))
    return is_open and not is_decoder and next(iter(train)).pair is None and has_few_labels(train)


def class_sample(windows: Iterable[Window], most: int) -> list[Window]:
    """Return the first windows of each class."""
    counts, sample = Counter[int](), []
    for window in windows:
        assert window.targets is not None
        counts[target := int(window.targets[0])] += 1
        if counts[target] <= max(WINDOWS_OF_A_CLASS, most):
            sample.append(window)
    return sample
