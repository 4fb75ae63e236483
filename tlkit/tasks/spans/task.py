"""The task `spans`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from tlkit.data.entities import as_label, in_words, of_label, of_prediction
from tlkit.data.examples import Example, Split
from tlkit.data.tables import kinds
from tlkit.data.tagging.tags import Span, in_order
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.labels import match_names
from tlkit.metrics.tallies import Item, Row
from tlkit.tasks.base.class_weights import ClassBaselines
from tlkit.tasks.base.entity_task import EntityPredicting, EntityReport, EntityScoring, EntityTask, entity
from tlkit.tasks.base.entity_training import EntityOptions, EntityTraining
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.base.word_task import WindowOptions
from tlkit.tasks.parts.label_space import LabelSpace
from tlkit.tasks.spans import outputs as span_outputs
from tlkit.tasks.spans.overlap import OVERLAPS, Chosen, Overlap, best_spans

if TYPE_CHECKING:
    import torch

    from tlkit.models.pretrained import PretrainedModel
    from tlkit.models.stored import StoredModel

THRESHOLD = 0.4  # F1 is highest where about half of itself is asked for.
RARE_OVERLAP = 0.005  # of the entities; an overlap that is rarer is taken for slips in the labels
LEAST_LONGEST = 32  # words
TRAINED_LONGEST = 128  # Beyond this many words, an entity is learned from its start, its end and its links.
CHARACTERS_AROUND = 150  # an error in the report


class SpansOptions(EntityOptions, WindowOptions):
    overlap: Overlap | None = Field(
        None, description="How predicted entities may overlap: none, nested or any. Default: as in the training data."
    )


class SpansLabels(LabelSpace):
    task: Spans

    def of_model(self, pretrained: StoredModel) -> list[str]:
        return [name.removeprefix("start-") for name in pretrained.labels if name.startswith("start-")]

    def outputs_of_model(self, pretrained: StoredModel) -> list[str]:
        return pretrained.labels

    def names(self, example: Example) -> Iterable[str]:
        return [kind for _, _, kind in example.label]

    def rename(self, label: list[list[Any]], names: Mapping[str, str]) -> list[list[Any]]:
        """A type that is renamed to O is no longer an entity."""
        renamed = (span._replace(type=names.get(span.type, span.type)) for span in of_label(label))
        return as_label(span for span in renamed if span.type != "O")

    def align(self, gold: Split) -> Split:
        return self.align_known(gold, sorted(set(self.task.labels) - {"O"}), "types", "PERSON=PER")


class SpansTraining(EntityTraining):
    task: Spans
    ProbeOptions = None

    def as_trained(self, gold: Example) -> Example:
        return gold if gold.words is not None else replace(gold, words=self.task.splitter.words(gold), offsets={})


class SpansScoring(EntityScoring):
    task: Spans

    def perfect(self, label: Any) -> dict[str, Any]:
        return {"entities": [entity("", span, 1.0) for span in of_label(label)]}

    def example_key(self, row: Row) -> list[Any]:
        return self.task.key_of(row["text"], of_label(row["gold"]))


class SpansPredicting(EntityPredicting):
    export_entries = ("pairs", "outputs")

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return prediction["confidence"]


class SpansReport(EntityReport):
    task: Spans
    card_facts = ("context", "overlap")
    error_note = "Each line has the entities around the surest error that the other line lacks."

    def _errors(self, row: Row) -> dict[Item, float]:
        """Return how sure the model was of each error. Of a miss, only the threshold is known."""
        predicted, gold = self.task.items(row)
        scores = self.task.item_scores(row)
        return {item: scores.get(item, 1 - THRESHOLD) for item in sorted(predicted ^ gold)}

    def confidence(self, row: Row) -> float:
        return max(self._errors(row).values())

    def show_error(self, row: Row) -> dict[str, Any]:
        errors, text = self._errors(row), row["text"]
        first, after = max(errors, key=errors.__getitem__).place
        start, end = max(0, first - CHARACTERS_AROUND), after + CHARACTERS_AROUND
        near = sorted((x for x in errors if x.place[0] < end and x.place[1] > start), key=lambda x: x.place)
        lines = {
            name: [(text[slice(*item.place)], item.label, True) for item in near if item in side] or "nothing"
            for name, side in zip(("gold", "predicted"), self.task.items(row)[::-1], strict=True)
        }
        return {"text": "\u2026 " * (start > 0) + text[start:end] + " \u2026" * (end < len(text)), **lines}


class SpansBaselines(ClassBaselines):
    task: Spans

    def majority(self, train: Split, windows: WindowStore, dev: Split) -> list[Any]:
        return [self.task.scoring.perfect([]) for _ in dev]


class Spans(EntityTask):
    """Entities that may nest or overlap, as spans of characters."""

    name = "spans"
    label_kind = kinds.SPANS
    head = "entity_spans"
    activation = None
    Options = SpansOptions
    overlap: Overlap = "any"
    longest = LEAST_LONGEST  # words in an entity that can be predicted
    depth = 1  # the most entities that hold one word of the training data
    label_space = SpansLabels()
    training = SpansTraining()
    scoring = SpansScoring()
    predicting = SpansPredicting()
    report = SpansReport()
    baselines = SpansBaselines()

    def initialize(self, data: TrainingData) -> None:
        super().initialize(data)
        needed, longest = Counter[Overlap](), 0
        for sentence in data.train:
            places = self.splitter.places(sentence)
            chosen = Chosen(len(places))
            for first, after, _ in self._entities(sentence, places):
                needed[chosen.needs(first, after)] += 1
                chosen.add(first, after)
                longest = max(longest, after - first)
            self.depth = max(self.depth, int(chosen.depths.max(initial=0)))
        self.longest = max(LEAST_LONGEST, 2 * longest)
        usual = [kind for kind in OVERLAPS if needed[kind] > RARE_OVERLAP * needed.total()]
        self.overlap = data.settings.get("overlap") or (usual or OVERLAPS)[-1]

    def state(self) -> dict[str, Any]:
        return super().state() | {"overlap": self.overlap, "longest": self.longest}

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        self.overlap, self.longest = record.get("overlap", "any"), record.get("longest", LEAST_LONGEST)

    # Labels

    @property
    def outputs(self) -> list[str]:
        return span_outputs.output_names(self.labels)

    # Training

    @classmethod
    def marked(cls, gold: Example) -> list[tuple[int, int]]:
        return [(start, end) for start, end, _ in gold.label or ()] if gold.words is None else []

    @classmethod
    def taught(cls, example: Example, prediction: dict[str, Any], names: Mapping[str, str]) -> Example:
        return replace(example, label=cls.label_space.rename(as_label(of_prediction(prediction)[1]), names))

    def _entities(self, sentence: Example, places: list[tuple[int, int]]) -> list[span_outputs.Entity]:
        return sorted({(x.start, x.end, self._index[x.type]) for x in in_words(of_label(sentence.label), places)})

    def word_targets(self, sentence: Example) -> np.ndarray:
        places = self.splitter.places(sentence)
        return span_outputs.word_targets(self._entities(sentence, places), len(places), len(self.labels), self.depth)

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        """No span is scored past the window's last word, after which the batch has another window's."""
        window = super().draw(window, key)
        targets = np.array(window.targets).reshape(len(window.positions), -1)
        following = np.arange(len(targets))[::-1]  # A swapped name changes how many words its sentence has.
        targets[:, 0] = following if self._swapping else np.minimum(targets[:, 0], following)
        return replace(window, targets=targets.ravel())

    def outermost(self, targets: np.ndarray) -> list[Span]:
        return [Span(self.labels[x], start, end) for start, end, x in span_outputs.outermost(targets, len(self.labels))]

    def name_targets(self, kind: str, words: int) -> np.ndarray:
        return span_outputs.word_targets([(0, words, self._index[kind])], words, len(self.labels), self.depth)

    @classmethod
    def item_scores(cls, row: Row) -> dict[Item, float]:
        return {Item(x["label"], (x["start"], x["end"])): x["score"] for x in row["entities"]}

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        """Few words start or end an entity, and the outputs of a new type should not have to learn that first."""
        from tlkit.models.heads.output import output_layer

        model, known = super().load_model(pretrained, **changes), match_names(self.outputs, pretrained.labels)
        layer = output_layer(model)
        for at, name in enumerate(self.outputs[: len(span_outputs.ROLES) * len(self.labels)]):
            if name not in known:
                layer.weight.data[at].normal_(std=getattr(model.config, "initializer_range", 0.02))
                layer.bias.data[at] = span_outputs.LEAST_EDGE_LOGIT
        return model

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return span_outputs.span_loss(outputs, targets, len(self.labels), min(self.longest, TRAINED_LONGEST))

    # Predicting

    def decoded(self, sentence: Example, outputs: np.ndarray) -> dict[str, Any]:
        scored = span_outputs.scored_spans(outputs, len(self.labels), self.longest, THRESHOLD)
        places, scores = self.splitter.places(sentence), dict[Span, float]()
        for (first, after, kind), score in best_spans(scored, len(outputs), self.overlap).items():
            scores.setdefault(Span(self.labels[kind], places[first][0], places[after - 1][1]), self.calibrated(score))
        kept = (span for span in in_order(scores) if span.type != "O" and scores[span] >= self._min_score)
        entities = [entity(sentence.text, span, scores[span]) for span in kept]
        prediction: dict[str, Any] = {"text": sentence.text, "entities": entities}
        if self._gives_confidence:
            edges = np.abs(outputs[:, : 2 * len(self.labels)]).min(initial=np.inf)
            prediction["confidence"] = round(float(1 / (1 + np.exp(-edges))), 4)
        return prediction

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        predicted, gold = (
            {Item(x.type, x[1:]) for x in side} for side in (of_prediction(row)[1], of_label(row["gold"]))
        )
        return predicted, gold
