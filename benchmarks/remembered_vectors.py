"""Frozen vectors for a benchmark that reads the same pool many times, and does not time that."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tlkit.features.sentence_vectors import SentenceVectors

KNOWN: dict[str, dict[str, np.ndarray]] = defaultdict(dict)  # by model and text


class RememberedVectors(SentenceVectors):
    def __call__(self, texts: Iterable[str]) -> np.ndarray:
        texts, known = list(texts), KNOWN[str(self.embedder.settings.model)]
        new = [text for text in texts if text not in known]
        known.update(zip(new, vectors := super().__call__(new), strict=True))
        return np.array([known[text] for text in texts]) if texts else vectors
