"""The control task that a probe's score is to be read against."""

from collections import Counter
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from tlkit.data.examples import Example, Split
from tlkit.training.setup import TrainingSetup


def control_splits(setup: TrainingSetup, seed: int) -> dict[str, Split]:
    """Relabel the splits for Hewitt and Liang's (2019) control task: each word type has one label, drawn by shares of
    train.

    Nothing but the word itself tells that label, so a score on it measures what a probe can learn by heart.
    """
    counts = Counter(tag for example in setup.splits["train"] for tag in example.label)
    names = sorted(counts)
    bounds = np.cumsum([counts[name] for name in names])

    @lru_cache(maxsize=2**17)
    def drawn(word: str) -> str:
        number = int.from_bytes(blake2b(f"{seed} {word}".encode(), digest_size=8).digest())
        return names[bounds.searchsorted(number % counts.total(), "right")]

    def labels(example: Example) -> list[str]:
        # Renaming nothing makes the tags legal, for a task that has rules for them.
        return setup.task.label_space.rename(list(map(drawn, example.words or [])), {})

    return {name: split.relabelled(labels) for name, split in setup.splits.items()}
