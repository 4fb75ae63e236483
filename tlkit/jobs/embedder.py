"""`tlkit.Embedder`."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tlkit.config.settings import DEFAULT_MODEL, EmbedderSettings
from tlkit.console import quietly
from tlkit.data.examples import Example
from tlkit.data.inputs import as_examples
from tlkit.data.words import Splitter
from tlkit.engine.inference import infer
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError
from tlkit.features.layers import parse_layers
from tlkit.models.checkpoint import USUAL_LENGTH, Checkpoint
from tlkit.tasks.embed import Embed


class Embedder:
    """Contextual vectors from chosen layers. The keywords are flags of `extract`, such as `layers` and `combine`.

    Each input is a text or a list of words. Long input goes through overlapping windows, and is never cut.
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL, **flags: Any) -> None:
        self.settings = settings = EmbedderSettings.parse({"model": model, **flags})
        self.runtime = Runtime.of(settings)
        self.checkpoint = checkpoint = Checkpoint(settings.model, settings.trust_remote_code)
        self.layers = parse_layers(settings.layers, checkpoint.config.num_hidden_layers)
        self.width = checkpoint.config.hidden_size * (len(self.layers) if settings.combine == "concat" else 1)
        self._tokens = checkpoint.tokens(settings.max_length, checkpoint.record.get("max_length", USUAL_LENGTH))
        self.max_length = self._tokens.max_length
        with self.runtime.own_randomness(0):  # a pooler that the checkpoint lacks is drawn, though never used
            self._network = self.runtime.network(checkpoint.load("none"), "none", self.layers)
        self._network.for_inference(self.runtime.dtype)

    def words(self, inputs: Any) -> list[np.ndarray]:
        """A (words, width) array for each input."""
        return self._arrays(inputs, "word")

    def tokens(self, inputs: Any) -> list[np.ndarray]:
        """A (tokens, width) array for each input, without the special tokens."""
        return self._arrays(inputs, "token")

    def sentences(self, inputs: Any) -> np.ndarray:
        """One (inputs, width) array."""
        return np.concatenate([np.zeros((0, self.width), dtype=np.float32), *self._arrays(inputs, "sentence")])

    def _arrays(self, inputs: Any, level: str) -> list[np.ndarray]:
        examples = as_examples(inputs, "unlabelled")
        refuse_pairs(any(example.pair is not None for example in examples))
        with quietly(self.settings.quiet):
            return [rows for rows, _ in self.stream(examples, level, len(examples))]

    def stream(
        self, examples: Iterable[Example], level: str, total: int
    ) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        if (level, self.settings.sentence_pool, self.settings.context) == ("sentence", "cls", "document"):
            raise TlkitError("Sentences that share a window share its first token. Use --sentence-pool mean or max.")
        task = Embed(self._tokens, Splitter.stored(self.checkpoint.record), self.settings, level, self.width)
        options: dict[str, Any] = {
            "batch_size": self.settings.batch_size,
            "total": total,
            "title": "Extracting",
            "everywhere": False,
        }
        return (result.prediction for result in infer(self._network, task, examples, self.runtime, **options))


def refuse_pairs(pairs: bool) -> None:
    if pairs:
        raise TlkitError("The data has pairs of texts, and features are for one. Choose it with --text-column.")
