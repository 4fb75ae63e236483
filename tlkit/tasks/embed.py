"""A vector for each text, such that texts which belong together are near."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tlkit.config.features import EmbedderSettings
from tlkit.config.retrieval import NOT_FOR_VECTORS, CollectionSettings, EmbedderTraining, VectorSettings
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.rows import Rows
from tlkit.data.text.windows import Window
from tlkit.data.text.words import Splitter
from tlkit.engine.task import reduced
from tlkit.errors import TlkitError
from tlkit.features.encoder import Encoder, pooling_flags
from tlkit.features.search.ranking import BM25, HYBRID
from tlkit.metrics.cosines import unit_length
from tlkit.metrics.retrieval import NDCG, SCORES
from tlkit.metrics.tallies import Row, Tally, mean_tally, number_tally
from tlkit.models.sentence_head import Prompts, search_prompts
from tlkit.models.stored import StoredModel, is_export
from tlkit.reports.pages import Section
from tlkit.reports.record import Record
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import Report
from tlkit.tasks.parts.scoring import Scoring
from tlkit.tasks.parts.training import Training

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch
    from tlkit.models.pretrained import PretrainedModel


class EmbeddingTraining(Training):
    task: Embedding
    commands = ("finetune", "probe", "adapt")
    refused_settings = NOT_FOR_VECTORS
    trains_vectors = True
    DataOptions = CollectionSettings

    def record_entries(self) -> dict[str, Any]:
        return {"is_embedder": True, "pairs": None}

    def finish(self, model: Any) -> None:
        from tlkit.models.files.tokenizer_files import mark_stripping

        mark_stripping(self.task.tokens.tokenizer)


class EmbeddingScoring(Scoring):
    Options = CollectionSettings

    def example_key(self, row: Row) -> list[Any]:
        """A query among other documents is another question."""
        return [row.get("documents"), *super().example_key(row)]

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        if "ranking" not in predictions[0]:
            return super().score(predictions, gold)

        def means(rows: list[Row]) -> dict[str, float]:
            return {name: float(np.mean([row[name] for row in rows])) for name in SCORES}

        others = {name: means([row[name] for row in predictions]) for name in (BM25, HYBRID) if name in predictions[0]}
        return means(predictions) | others


class EmbeddingPredicting(Predicting):
    task: Embedding

    def open(self, pretrained: StoredModel, settings: Any) -> None:
        if is_export(pretrained.name) and not pretrained.is_embedder:
            raise TlkitError(
                f"{pretrained.name} is no export of sentence vectors. Name the model that it was made from."
            )
        self.task.read_with(pretrained, settings.max_length)
        self.take_options(dict(settings))

    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        """A text gets its vector, and a pair its cosine."""

    def describe(self, data: Split) -> str:
        prompts = " and ".join(f"{name} prompt {x!r}" for name, x in self.task.prompts._asdict().items() if x)
        return ", ".join(filter(None, [f"vectors of {self.task.width:,} numbers", prompts, super().describe(data)]))


class EmbeddingReport(Report):
    pipeline = "sentence-similarity"
    error_measure = "missed"

    def error_size(self, row: Row) -> float | None:
        """A query counts as answered if the first document is relevant. A cosine is on another scale than a score."""
        return None if "ranking" not in row or row["mrr_at_10"] == 1 else 1 - row[NDCG]

    def show_error(self, row: Row) -> dict[str, Any]:
        first = f"at rank {round(1 / row['mrr_at_10'])}" if row["mrr_at_10"] else "not among the first ten"
        return {"gold": f"The first relevant document is {first}.", "predicted": row["found"]}

    def sections(self, rows: Sequence[Row]) -> list[Section]:
        shown, total = self._listed_errors(rows)
        note = (
            f"For {total:,} of {len(rows):,} queries, the first document is not judged relevant. It may be a good one."
        )
        return [Section("The worst answered queries", [note], errors=shown)] if total else []

    def usage(self, record: Record) -> str:
        return 'tlkit.Embedder("FOLDER").sentences(["A text."])'


class Embedding(Task):
    """Sentence vectors for search, from pairs, triplets, scored pairs, classes, or a --corpus with no labels."""

    name = "embed"
    label_kind = LabelKind(Rows, (), ("pair_column", "label_map", "decimal", "unit"))
    head = "none"
    best_by = NDCG
    learning_rate = 2e-5
    examples_in_a_step = 32
    Options: ClassVar[Any] = EmbedderTraining
    PredictOptions: ClassVar[Any] = VectorSettings
    training = EmbeddingTraining()
    scoring = EmbeddingScoring()
    predicting = EmbeddingPredicting()
    report = EmbeddingReport()

    query_prompt: str | None = None
    document_prompt: str | None = None
    dimensions: int | None = None
    input_type: str | None = None

    @classmethod
    def _option_names(cls) -> list[str]:
        return list(VectorSettings.model_fields)

    def read_with(self, model: StoredModel, max_length: int | None) -> None:
        flags = pooling_flags(model) | {"normalize": not model.is_embedder, "max_length": max_length}
        self._encoder = Encoder(EmbedderSettings.parse(flags), model)
        self.tokens, self._stated = self._encoder.tokens, search_prompts(model)

    def initialize(self, data: TrainingData) -> None:
        self.read_with(data.pretrained, data.settings.get("max_length"))
        super().initialize(data)

    def _configure(self, settings: Mapping[str, Any]) -> None:
        super()._configure(settings)
        given, encoder = (self.query_prompt, self.document_prompt), copy.copy(self._encoder)
        self.prompts = Prompts(
            *(stated if own is None else own for own, stated in zip(given, self._stated, strict=True))
        )
        if self.dimensions:
            encoder.settings = encoder.settings.model_copy(update={"dimensions": self.dimensions, "normalize": True})
        self.queries = encoder.task("sentence", Splitter(), 1, self.prompts.query)
        self.passages: Any = encoder.task("passage", Splitter(), 1, self.prompts.document)
        self.texts = encoder.task("sentence", Splitter(), 1, self.prompts._asdict().get(self.input_type or ""))
        self.width = self.texts.vectors.shape[-1]

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        return pretrained.load(self.head, **changes)

    def vectors(self, pooled: torch.Tensor) -> torch.Tensor:
        """Take pooled rows through the checkpoint's own further layers, which are not trained."""
        return self._encoder.head(pooled) if self._encoder.head else pooled

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """The windows of a pair's second text have the slot 1."""
        alone = iter(self.texts.encode([Example(x.text) for x in examples if x.pair is None], training=False))
        both = [Example(text) for x in examples if x.pair is not None for text in (x.text, x.pair)]
        paired, second = iter(self.queries.encode(both, training=False)), np.ones(1, np.int64)
        return [
            next(alone) if x.pair is None else [*next(paired), *(replace(y, slots=second) for y in next(paired))]
            for x in examples
        ]

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.texts.reduce(outputs, batch)

    def _reduce_array(self, outputs: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        return reduced(self.texts, outputs, windows)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        vectors = self.texts.decode(Example(example.text), windows, outputs)
        if example.pair is None:
            return {"text": example.text, "vector": vectors[0].tolist()}
        return {"text": example.text, "pair": example.pair, "score": float(unit_length(vectors).prod(0).sum())}

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        if "ranking" in rows[0]:
            others = [(method, name) for method in (HYBRID, BM25) for name in SCORES if method in rows[0]]
            return mean_tally(
                [{x: row[x] for x in SCORES} | {f"{x}_{name}": row[x][name] for x, name in others} for row in rows]
            )
        both = number_tally(np.array([row["score"] for row in rows]), np.array([row["gold"] for row in rows]))
        return replace(both, formula=lambda sums: {name: both.formula(sums)[name] for name in ("spearman", "pearson")})
