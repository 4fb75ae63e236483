"""`tlkit.Embedder`."""

import copy
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from tlkit.config.features import EmbedderSettings
from tlkit.config.settings import DEFAULT_MODEL
from tlkit.console import quietly
from tlkit.data.examples import Example
from tlkit.data.inputs import as_examples
from tlkit.data.tables import kinds
from tlkit.data.tables.phrase_spans import checked_span
from tlkit.data.text.words import Splitter
from tlkit.engine.inference import Result, infer
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError
from tlkit.features.embed import Embed
from tlkit.features.layers import default_layers, parse_layers
from tlkit.jobs.signatures import with_settings
from tlkit.models.pretrained import USUAL_LENGTH, PretrainedModel
from tlkit.models.sentence_head import SentenceHead, unit_length


class Embedder(TransformerMixin, BaseEstimator):
    """Contextual vectors from chosen layers.

    Each input is a text or a list of words. Long input goes through overlapping windows, and is never cut.
    With combine="none", a vector is (layers, width). It is also a scikit-learn transformer of texts to vectors.
    """

    @with_settings(EmbedderSettings)
    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL, **flags: Any) -> None:
        """Open a model, and choose which of its layers give the vectors."""
        self.settings = settings = EmbedderSettings.parse({"model": model, **flags})
        self._given = {"model": model, **flags}
        self.pretrained = pretrained = PretrainedModel.of(settings)
        self.runtime = Runtime.of(settings, pretrained)
        if pretrained.is_decoder and settings.sentence_pool == "cls":
            raise TlkitError("A decoder's first token has seen no other. Use --sentence-pool last or mean.")
        self._head = SentenceHead(pretrained) if settings.sentence_pool == "model" else None
        depth = pretrained.config.num_hidden_layers
        if "layers" not in settings.model_fields_set:
            self.settings = settings = settings.model_copy(update={"layers": default_layers(depth)})
        self.layers = parse_layers(settings.layers, depth)
        self.width = pretrained.config.hidden_size * (len(self.layers) if settings.combine == "concat" else 1)
        usual = self._head.max_length if self._head else pretrained.record.get("max_length", USUAL_LENGTH)
        self._tokens = pretrained.tokens(settings.max_length, usual)
        self.max_length = self._tokens.max_length
        self._network = self.runtime.encoder(pretrained, self.layers)

    def words(self, inputs: Any) -> list[np.ndarray]:
        """Return a (words, width) array for each input."""
        return self._arrays(_examples(inputs), "word")

    def tokens(self, inputs: Any) -> list[np.ndarray]:
        """Return a (tokens, width) array for each input, without the special tokens."""
        return self._arrays(_examples(inputs), "token")

    def sentences(self, inputs: Any) -> np.ndarray:
        """Return one (inputs, width) array."""
        return self._joined(_examples(inputs), "sentence")

    def spans(self, inputs: Any, spans: Iterable[Any]) -> np.ndarray:
        """Return one (inputs, width) array: for each input, the characters that `spans` gives, in context."""
        examples, spans = _examples(inputs), list(spans)
        if len(spans) != len(examples):
            raise TlkitError(f"Give one (start, end) for each input: there are {len(spans)} for {len(examples)}.")
        pairs = zip(examples, spans, strict=True)
        return self._joined([replace(x, spans=[checked_span(span, x.text, x.where)]) for x, span in pairs], "span")

    def _joined(self, examples: list[Example], level: str) -> np.ndarray:
        return np.concatenate([np.zeros((0, *self.shape(level)), np.float32), *self._arrays(examples, level)])

    def _arrays(self, examples: list[Example], level: str) -> list[np.ndarray]:
        with quietly(self.settings.quiet):
            return [result.prediction for result in self.stream(examples, self.task(level), len(examples))]

    def shape(self, level: str) -> tuple[int, ...]:
        """Return the shape of one vector."""
        return (self._head.width,) if self._head and level == "sentence" else self.task(level).shape

    def task(self, level: str) -> Embed:
        settings = self.settings
        if self._head:
            settings = settings.model_copy(update={"sentence_pool": self._head.pooling})
        if (level, settings.context) == ("sentence", "document") and settings.sentence_pool in ("cls", "last"):
            raise TlkitError(
                "Sentences that share a window share its first and last token. Use --sentence-pool mean or max."
            )
        shape = (len(self.layers), self.width) if settings.combine == "none" else (self.width,)
        return Embed(self._tokens, Splitter.stored(self.pretrained.record), settings, level, shape)

    def stream(self, examples: Iterable[Example], task: Embed, total: int, **options: Any) -> Iterator[Result]:
        options |= {"batch_size": self.settings.batch_size, "total": total, "title": "Extracting"}
        for result in infer(self._network, task, examples, self.runtime, **options):
            rows = self._head(result.prediction) if self._head and task.level == "sentence" else result.prediction
            yield replace(result, prediction=unit_length(rows) if self.settings.normalize else rows)

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """There is nothing to learn."""
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the vectors of `sentences`, in two dimensions."""
        return self.sentences(X).reshape(-1, np.prod(self.shape("sentence")))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"embedder{at}" for at in range(np.prod(self.shape("sentence")))], dtype=object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.settings) | self._given

    def set_params(self, **flags: Any) -> Self:
        if flags:
            Embedder.__init__(self, **self._given | flags)
        return self

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"Embedder({', '.join(f'{name}={value!r}' for name, value in self._given.items())})"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        """Clones share the weights, which never change."""
        clone: Any = object.__new__(type(self))
        vars(clone).update(vars(self), _sklearn_output_config=copy.copy(getattr(self, "_sklearn_output_config", {})))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the settings, and the weights are opened again by name."""
        return {"given": self._given, "output": getattr(self, "_sklearn_output_config", {})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Embedder.__init__(self, **state["given"])
        self._sklearn_output_config = state["output"]


def _examples(inputs: Any) -> list[Example]:
    examples = as_examples(inputs, kinds.UNLABELLED)
    refuse_pairs(any(example.pair is not None for example in examples))
    return examples


def refuse_pairs(pairs: bool) -> None:
    if pairs:
        raise TlkitError("The data has pairs of texts, and features are for one. Choose it with --text-column.")
