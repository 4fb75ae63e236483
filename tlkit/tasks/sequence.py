"""What classification and regression share: one window and one output for each text or pair."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.windows import Window
from tlkit.tasks.base import ScoredTask

FIRST = np.zeros(1, dtype=np.int32)


def fit_pair(first: int, second: int, capacity: int) -> tuple[int, int]:
    """The lengths that are kept when tokens come off the longer text first, as in transformers."""
    if first + second <= capacity:
        return first, second
    shorter = min(first, second, capacity // 2)
    return (capacity - shorter, shorter) if first > second else (shorter, capacity - shorter)


class SequenceTask(ScoredTask):
    head = "sequence"
    pipeline = "text-classification"

    def target(self, label: Any) -> float:
        raise NotImplementedError

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        texts = self.tokens.texts([example.text for example in examples])
        pairs = iter(self.tokens.texts([example.pair for example in examples if example.pair is not None]))
        encoded = []
        for example, text in zip(examples, texts, strict=True):
            if example.pair is None:
                capacity, length = self.tokens.capacity(), len(text)
                ids, types = self.tokens.frame(text[:capacity]), None
            else:
                pair = next(pairs)
                capacity, length = self.tokens.capacity(2), len(text) + len(pair)
                first, second = fit_pair(len(text), len(pair), capacity)
                ids, types = self.tokens.frame_pair(text[:first], pair[:second])
            targets = np.array([self.target(example.label)]) if training else None
            encoded.append([Window(ids, FIRST, targets, types, truncated=length > capacity)])
        return encoded

    def finish(self, model: Any) -> None:
        self.tokens.tokenizer.model_max_length = self.tokens.max_length

    @staticmethod
    def echo(example: Example) -> dict[str, Any]:
        return {"text": example.text} if example.pair is None else {"text": example.text, "pair": example.pair}
