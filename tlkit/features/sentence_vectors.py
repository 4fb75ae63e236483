"""The vectors by which texts are compared with each other and with the names of classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tlkit.data.class_names import TEMPLATES
from tlkit.data.examples import Example
from tlkit.features.embedder import Embedder
from tlkit.features.encoder import pooling_flags
from tlkit.metrics.cosines import unit_length
from tlkit.models.pretrained import PretrainedModel

SHARED_SETTINGS = ("device", "precision", "fast", "batch_tokens", "trust_remote_code", "quiet")


class SentenceVectors:
    def __init__(self, model: PretrainedModel, settings: Any) -> None:
        flags = {name: getattr(settings, name) for name in SHARED_SETTINGS} | pooling_flags(model)
        self.embedder = Embedder.of(model, **flags)

    def __call__(self, texts: Iterable[str]) -> np.ndarray:
        examples = list(map(Example, texts))
        results = self.embedder.stream(examples, "sentence", len(examples))
        empty = np.zeros((0, *self.embedder.shape("sentence")), np.float32)
        return np.concatenate([empty, *(result.prediction for result in results)])

    def of_classes(self, words: Iterable[str]) -> np.ndarray:
        return class_vectors(self(class_texts(words)))


def of_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return vectors from which a linear model can tell how two texts relate."""
    return np.hstack([first, second, np.abs(first - second), first * second])


def class_texts(words: Iterable[str]) -> list[str]:
    return [template.replace("{}", own) for own in words for template in TEMPLATES]


def class_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return a vector for each class from those of its `class_texts`. The bare words count twice."""
    by_class = unit_length(vectors).reshape(-1, len(TEMPLATES), vectors.shape[1])
    return unit_length(by_class.sum(1) + by_class[:, 0])
