"""`tlkit.Embedder`."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from tlkit.config.features import EmbedderSettings
from tlkit.config.settings import DEFAULT_MODEL
from tlkit.config.signatures import keywords_of, with_keywords
from tlkit.console import quietly
from tlkit.data.examples import Example
from tlkit.data.inputs import as_examples
from tlkit.data.tables import kinds
from tlkit.data.tables.phrase_spans import checked_span
from tlkit.data.text.language import text_sample
from tlkit.data.text.words import Splitter
from tlkit.engine.inference import Result, infer
from tlkit.engine.model_choice import warn_of_language
from tlkit.engine.onnx_runtime import OnnxRuntime
from tlkit.engine.task import SideBySide
from tlkit.errors import TlkitError
from tlkit.features.embed import Embed
from tlkit.features.encoder import Encoder
from tlkit.models.onnx.exported import ExportedModel
from tlkit.models.stored import EXPORT_META, StoredModel, is_export

POOLING_FLAGS = {"layers", "combine", "sentence_pool"}


def open_model(settings: Any) -> StoredModel:
    """Open a checkpoint or the export of an embedder. The second needs no PyTorch."""
    if is_export(settings.model):
        if not (exported := ExportedModel(settings.model)).is_embedder:
            raise TlkitError(f"{exported.name} is no export of sentence vectors. Name the model that it was made from.")
        return exported
    if not find_spec("torch"):
        raise TlkitError(f"{settings.model} is no folder with {EXPORT_META}, and any other model needs PyTorch.")
    from tlkit.models.pretrained import PretrainedModel

    return PretrainedModel.of(settings)


def _runtime(settings: EmbedderSettings, models: list[Any]) -> Any:
    if len({isinstance(model, ExportedModel) for model in models}) > 1:
        raise TlkitError("An export can stand beside other exports alone. Name the model that it was made from.")
    if isinstance(models[0], ExportedModel):
        return OnnxRuntime.of(settings, models[0])
    from tlkit.engine.runtime import Runtime

    return Runtime.of(settings, models[0], [model.config.model_type for model in models])


class Embedder(TransformerMixin, BaseEstimator):
    """Contextual vectors from chosen layers.

    Each input is a text or a list of words. Long input goes through overlapping windows, and is never cut.
    With combine="none", a vector is (layers, width). It is also a scikit-learn transformer of texts to vectors.
    """

    @with_keywords(keywords_of({"": EmbedderSettings}))
    def __init__(
        self, model: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = DEFAULT_MODEL, **flags: Any
    ) -> None:
        """Open a model, or several whose vectors are to stand side by side, and choose the layers that give those."""
        given = {"model": model, **flags}
        self._set_up(given, list(map(open_model, EmbedderSettings.parse(given).each_model)))

    @classmethod
    def of(cls, model: StoredModel, **flags: Any) -> Self:
        """Return the embedder of a model that is open already. A large tokenizer takes seconds to open again."""
        embedder = object.__new__(cls)
        embedder._set_up({"model": model.name, "revision": model.revision, **flags}, [copy.copy(model)])
        return embedder

    def _set_up(self, given: dict[str, Any], models: list[StoredModel]) -> None:
        settings, self._given, self._has_seen_text = EmbedderSettings.parse(given), given, False
        if not given.keys() & POOLING_FLAGS and all(x.record.is_embedder or is_export(x.name) for x in models):
            settings = EmbedderSettings.parse(self._given | {"sentence_pool": "model"})
        self.encoders = list(map(Encoder, settings.each_model, models))
        first = self.encoders[0]
        if settings.combine == "none" and any(len(x.layers) != len(first.layers) for x in self.encoders):
            raise TlkitError("--combine none needs as many layers of each model. Give --layers lastN, or a list.")
        agreed = {"layers": first.layer_names} if len({x.layer_names for x in self.encoders}) == 1 else {}
        self.settings, self.runtime = settings.model_copy(update=agreed), _runtime(settings, models)
        self.layers, self.max_length = first.layers, first.tokens.max_length
        self.width = sum(encoder.width for encoder in self.encoders)
        self._networks = [self.runtime.encoder(x.pretrained, x.layers) for x in self.encoders]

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

    def check_language(self, texts: list[str]) -> None:
        """Warn if the first texts that it gets are not English, and a model is."""
        is_due = texts and not self._has_seen_text and not isinstance(self.runtime, OnnxRuntime)
        for encoder in self.encoders if is_due else ():
            warn_of_language(encoder.pretrained, texts)
        self._has_seen_text = self._has_seen_text or bool(texts)

    def _arrays(self, examples: list[Example], level: str) -> list[np.ndarray]:
        self.check_language(text_sample(examples))
        with quietly(self.settings.quiet):
            return [result.prediction for result in self.stream(examples, level, len(examples))]

    def shape(self, level: str) -> tuple[int, ...]:
        """Return the shape of one vector."""
        shapes = [task.vectors.shape for task in self.tasks(level)]
        return (*shapes[0][:-1], sum(shape[-1] for shape in shapes))

    def tasks(self, level: str, prompt: str | None = None) -> list[Embed]:
        """Return how each model is read. All get the words that the first splits a text into."""
        if level == "token" and self.encoders[1:] and len({x.tokens.digest for x in self.encoders}) > 1:
            raise TlkitError("These models have different tokens. Ask for words, spans or sentences.")
        if level == "passage" and self.encoders[1:]:
            raise TlkitError("Each model divides a text into other passages. Name one, or ask for sentences.")
        splitter = Splitter.stored(self.encoders[0].pretrained.record.entries())
        return [encoder.task(level, splitter, len(self.encoders) ** -0.5, prompt) for encoder in self.encoders]

    def stream(
        self, examples: Iterable[Example], level: str, total: int, prompt: str | None = None, **options: Any
    ) -> Iterator[Result]:
        options |= {"batch_size": self.settings.batch_size, "total": total, "title": "Extracting"}
        return infer(self._networks, SideBySide(self.tasks(level, prompt)), examples, self.runtime, **options)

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
