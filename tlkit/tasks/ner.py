"""Named entities."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from tlkit.config.fields import Settings
from tlkit.data import class_names
from tlkit.data.entities import divided, in_characters, in_words, of_prediction
from tlkit.data.examples import Example, Split, joined_places
from tlkit.data.tables import kinds
from tlkit.data.tagging.best_path import best_path
from tlkit.data.tagging.schemes import strictly
from tlkit.data.tagging.spellings import usual_spelling
from tlkit.data.tagging.tags import Span, iob2, spans, split_tag
from tlkit.data.text.sentences import line_starts
from tlkit.data.text.windows import Window
from tlkit.data.text.words import Splitter, located
from tlkit.engine.window_store import WindowStore
from tlkit.metrics.tallies import (
    Item,
    Row,
)
from tlkit.tasks.base.entity_task import EntityPredicting, EntityScoring, EntityTask, entity
from tlkit.tasks.base.entity_training import EntityOptions, EntityTraining
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.base.word_task import WordOptions, WordProbeOptions, WordTask
from tlkit.tasks.parts.label_space import LabelSpace

if TYPE_CHECKING:
    from tlkit.models.stored import StoredModel


WINDOWS_FOR_THE_HEAD, WITH_TYPE_NAMES = 128, 64
HEAD_SCALE = 0.3  # A head that is already sure of the few sentences would teach the encoder nothing.
USUAL_TYPES = {"PER": "person", "LOC": "location", "ORG": "organization", "MISC": "nationality"}
UNKNOWN = -100  # the target that PyTorch's cross-entropy passes over
DECODING = "word takes each word's likeliest tag; sequence takes the likeliest legal run of tags."


class StrictOptions(Settings):
    section = "Scores"
    strict: bool = Field(False, description="Score entities in seqeval's strict mode: ill-formed ones do not count.")


class NerOptions(StrictOptions, EntityOptions, WordOptions):
    decoding: Literal["word", "sequence"] = Field("sequence", description=DECODING)


class NerProbeOptions(StrictOptions, WordProbeOptions):
    decoding: Literal["word", "sequence"] = Field("word", description=DECODING)


class NerLabels(LabelSpace):
    task: Ner

    def of_model(self, pretrained: StoredModel) -> list[str]:
        return usual_spelling(pretrained.labels)

    def names(self, example: Example) -> Iterable[str]:
        return [span.type for span in spans(example.label)]

    def rename(self, label: list[str], names: Mapping[str, str]) -> list[str]:
        """A type that is renamed to O is no longer an entity."""
        entities = (span._replace(type=names.get(span.type, span.type)) for span in spans(label))
        return iob2((span for span in entities if span.type != "O"), len(label))

    def renamable(self, labels: list[str]) -> set[str]:
        return {*labels, *(split_tag(label)[1] for label in labels)}

    def renamed_outputs(self, labels: list[str], names: Mapping[str, str]) -> list[str]:
        def renamed(tag: str) -> str:
            prefix, kind = split_tag(tag)
            if tag in names or kind not in names:
                return names.get(tag, tag)
            return "O" if names[kind] == "O" else f"{prefix}-{names[kind]}"

        return list(map(renamed, labels))

    def align(self, gold: Split) -> Split:
        known = sorted({split_tag(label)[1] for label in self.task.labels} - {""})
        return self.align_known(
            strictly(gold) if self.task.strict else gold, known, "types", "LABEL_1=B-PER or PERSON=PER"
        )


class NerTraining(EntityTraining):
    task: Ner
    ProbeOptions = NerProbeOptions

    def start_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], Any]) -> None:
        """A new head starts as logistic regression on the frozen vectors of the words of some drawn windows.

        In a third of those, a type's own name is swapped in for its entities.
        """
        from tlkit.models.heads.logistic import set_to_logistic
        from tlkit.models.heads.output import output_layer, rescale_output

        super().start_head(model, windows, head_inputs)
        task = self.task
        if not (task._swapping and task._has_new_head):
            return
        words = class_names.in_words({kind: USUAL_TYPES.get(kind.upper(), "") for kind in task._swapping.known})
        named = words.keys() - class_names.wordless(words)
        by_name = task._swapping.knowing({x: self.mentions(x, [words[x].replace("-", " ")]) for x in named})
        drawn = [task.draw(windows[at % len(windows)], (0, at)) for at in range(WINDOWS_FOR_THE_HEAD)]
        drawn += [
            by_name(WordTask.draw(task, windows[at % len(windows)], (1, at)), (1, at)) for at in range(WITH_TYPE_NAMES)
        ]
        vectors, targets = head_inputs(drawn).float().cpu().numpy(), np.concatenate([x.targets for x in drawn])
        is_known = targets != UNKNOWN
        set_to_logistic(output_layer(model), vectors[is_known], targets[is_known], np.ones(is_known.sum()))
        rescale_output(model, HEAD_SCALE, 0)

    def as_trained(self, gold: Example) -> Example:
        if gold.offsets is None or gold.words is None:
            return gold
        text, entities = gold.text, spans(gold.label)
        whole = in_characters(entities, located(gold.words, text))
        places = divided(self.task.splitter.word_spans(text), (edge for span in whole for edge in span[1:]))
        own = in_words(whole, places)
        offsets = {new[1:]: gold.offsets[old.start, old.end] for new, old in zip(own, entities, strict=True)}
        return replace(gold, words=[text[slice(*x)] for x in places], label=iob2(own, len(places)), offsets=offsets)


class NerScoring(EntityScoring):
    task: Ner
    Options = StrictOptions

    def as_input(self, gold: Example) -> Example:
        return gold if gold.offsets is None else replace(gold, words=None)

    def beside_gold(self, prediction: dict[str, Any], example: Example) -> dict[str, Any]:
        """Tag raw text on words that end wherever a gold or a predicted entity does, so that tags match as spans do."""
        if example.offsets is None or example.words is not None:
            return prediction
        text, predicted = example.text, of_prediction(prediction)[1]
        gold = [Span(x.type, *example.offsets[x.start, x.end]) for x in spans(example.label)]
        places = divided(
            Splitter().word_spans(text), [edge for span in (*predicted, *gold) for edge in (span.start, span.end)]
        )
        row = {"words": [text[start:end] for start, end in places]}
        row |= {
            key: iob2(in_words(marked, places), len(places)) for key, marked in (("tags", predicted), ("gold", gold))
        }
        if "confidence" in prediction:
            starts = [start for start, _ in self.task.splitter.word_spans(text)]
            row["confidence"] = [prediction["confidence"][bisect_right(starts, start) - 1] for start, _ in places]
        return prediction | row

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        references = [prediction.get("gold", tags) for prediction, tags in zip(predictions, gold, strict=True)]
        return [prediction["tags"] for prediction in predictions], references

    def example_key(self, row: Row) -> list[Any]:
        return self.task.key_of(" ".join(row["words"]), in_characters(spans(row["gold"]), joined_places(row["words"])))


class NerPredicting(EntityPredicting):
    task: Ner
    formats = (".conll", *EntityPredicting.formats)

    def tagged_words(self, prediction: dict[str, Any]) -> tuple[list[str], list[str]]:
        if "words" in prediction:
            return super().tagged_words(prediction)
        places = self.task.splitter.word_spans(prediction["text"])
        entities = in_words(of_prediction(prediction)[1], places)
        return [prediction["text"][start:end] for start, end in places], iob2(entities, len(places))

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        if "words" not in prediction:
            return super().table_rows(prediction)
        columns = ["entity", "label", "start_word", "end_word"]
        rows = [(" ".join(prediction["words"][x.start : x.end]), *x) for x in spans(prediction["tags"])]
        return [dict(zip(columns, row, strict=True)) for row in rows] or [dict.fromkeys(columns)]


class Ner(EntityTask):
    """Named entities, as one tag for each word or as character spans."""

    name = "ner"
    label_kind = kinds.ENTITIES
    Options = NerOptions
    strict = False
    decoding = "word"
    label_space = NerLabels()
    training = NerTraining()
    scoring = NerScoring()
    predicting = NerPredicting()

    @classmethod
    def labels_of(cls, train: Split) -> list[str]:
        return ["O", *(f"{prefix}-{kind}" for kind in sorted(cls.label_space.places(train)) for prefix in "BI")]

    def initialize(self, data: TrainingData) -> None:
        self._has_new_head = data.pretrained.head != self.head
        super().initialize(data)

    def word_targets(self, sentence: Example) -> np.ndarray:
        targets = super().word_targets(sentence)
        targets[list(sentence.untagged)] = UNKNOWN
        return targets

    def outermost(self, targets: np.ndarray) -> list[Span]:
        found = spans([self.labels[at] if at != UNKNOWN else "O" for at in targets[:, 0]])
        return [span for span in found if self.labels[targets[span.start, 0]].startswith("B-")]

    def name_targets(self, kind: str, words: int) -> np.ndarray:
        return np.array([[self._index[tag]] for tag in iob2([Span(kind, 0, words)], words)])

    @classmethod
    def item_scores(cls, row: Row) -> dict[Item, float]:
        return {item: float(np.mean(row["confidence"][slice(*item.place)])) for item in sorted(cls.items(row)[0])}

    def state(self) -> dict[str, Any]:
        return super().state() | {"decoding": self.decoding}

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        self.decoding = record.get("decoding", "word")

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        return best_path(probabilities, self.labels) if self.decoding == "sequence" else super().chosen(probabilities)

    def _entities(self, probabilities: np.ndarray) -> tuple[list[Span], np.ndarray]:
        """Return the entities of one sentence, and the probability of each word's tag."""
        chosen = self.chosen(probabilities)
        entities, confidence = spans([self.labels[at] for at in chosen]), probabilities[np.arange(len(chosen)), chosen]
        if self._min_score:
            entities = [
                x for x in entities if self.calibrated(float(confidence[x.start : x.end].mean())) >= self._min_score
            ]
        return entities, confidence

    def prediction(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        if sentence.words is not None:
            return {"words": sentence.words, "tags": iob2(self._entities(probabilities)[0], len(probabilities))}
        text, results = sentence.text, []
        places = self.splitter.word_spans(text)
        starts = {*self.starts(text, places), *(line_starts(text, places) if self.splitter.lines else ())}
        for offset, stop in pairwise([*sorted(starts), len(places)]):
            entities, confidence = self._entities(probabilities[offset:stop])
            for label, first, after in entities:
                span = Span(label, places[offset + first][0], places[offset + after - 1][1])
                results.append(entity(text, span, self.calibrated(float(confidence[first:after].mean()))))
        return {"text": text, "entities": results}

    @classmethod
    def marked(cls, gold: Example) -> list[tuple[int, int]]:
        return list((gold.offsets or {}).values())

    @classmethod
    def taught(cls, example: Example, prediction: dict[str, Any], names: Mapping[str, str]) -> Example:
        if "tags" in prediction:
            return replace(example, label=cls.label_space.rename(prediction["tags"], names))
        text, marked = of_prediction(prediction)
        places = divided(Splitter().word_spans(text), (edge for span in marked for edge in span[1:]))
        own = in_words(marked, places)
        offsets = {new[1:]: old[1:] for new, old in zip(own, marked, strict=True)}
        label = cls.label_space.rename(iob2(own, len(places)), names)
        return replace(example, words=[text[slice(*x)] for x in places], label=label, offsets=offsets)

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        predicted, gold = ({Item(x.type, (x.start, x.end)) for x in spans(row[key])} for key in ("tags", "gold"))
        return predicted, gold
