"""Named entities."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from tlkit.config.fields import Settings
from tlkit.data.best_path import best_path
from tlkit.data.examples import Example, Split
from tlkit.data.schemes import strictly
from tlkit.data.tables import kinds
from tlkit.data.tables.character_spans import divided_words, in_words
from tlkit.data.tag_spellings import usual_spelling
from tlkit.data.tags import Span, iob2, spans, split_tag
from tlkit.metrics.scoring import built_in
from tlkit.metrics.tallies import (
    Item,
    Row,
    Tally,
    entity_scores,
    label_tally,
)
from tlkit.reports.pages import Section
from tlkit.tasks.base.word_task import WordOptions, WordProbeOptions, WordTask

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel


DECODING = "word takes each word's likeliest tag; sequence takes the likeliest legal run of tags."


class StrictOptions(Settings):
    section = "Scores"
    strict: bool = Field(False, description="Score entities in seqeval's strict mode: ill-formed ones do not count.")


class NerOptions(StrictOptions, WordOptions):
    decoding: Literal["word", "sequence"] = Field("sequence", description=DECODING)


class NerProbeOptions(StrictOptions, WordProbeOptions):
    decoding: Literal["word", "sequence"] = Field("word", description=DECODING)


class Ner(WordTask):
    """Named entities, as one tag for each word or as character spans."""

    name = "ner"
    label_kind = kinds.ENTITIES
    best_by = "f1"
    marks_agreement = True
    Options = NerOptions
    ScoreOptions = StrictOptions
    ProbeOptions = NerProbeOptions
    abstains = True
    strict = False
    decoding = "word"

    @classmethod
    def labels_of(cls, train: Split) -> list[str]:
        return ["O", *(f"{prefix}-{kind}" for kind in sorted(cls.label_places(train)) for prefix in "BI")]

    @classmethod
    def model_labels(cls, pretrained: PretrainedModel) -> list[str]:
        return usual_spelling(pretrained.labels)

    @classmethod
    def label_names(cls, example: Example) -> Iterable[str]:
        return [span.type for span in spans(example.label)]

    @classmethod
    def rename(cls, label: list[str], names: Mapping[str, str]) -> list[str]:
        """A type that is renamed to O is no longer an entity."""
        entities = (span._replace(type=names.get(span.type, span.type)) for span in spans(label))
        return iob2((span for span in entities if span.type != "O"), len(label))

    @classmethod
    def renamable(cls, labels: list[str]) -> set[str]:
        return {*labels, *(split_tag(label)[1] for label in labels)}

    @classmethod
    def renamed_outputs(cls, labels: list[str], names: Mapping[str, str]) -> list[str]:
        def renamed(tag: str) -> str:
            prefix, kind = split_tag(tag)
            if tag in names or kind not in names:
                return names.get(tag, tag)
            return "O" if names[kind] == "O" else f"{prefix}-{names[kind]}"

        return list(map(renamed, labels))

    def state(self) -> dict[str, Any]:
        return super().state() | {"decoding": self.decoding}

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        self.decoding = record.get("decoding", "word")

    def align_labels(self, gold: Split) -> Split:
        known = sorted({split_tag(label)[1] for label in self.labels} - {""})
        return self.align_known_labels(
            strictly(gold) if self.strict else gold, known, "types", "LABEL_1=B-PER or PERSON=PER"
        )

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        return best_path(probabilities, self.labels) if self.decoding == "sequence" else super().chosen(probabilities)

    def _entities(self, probabilities: np.ndarray) -> tuple[list[Span], np.ndarray]:
        """Return the entities of one sentence, and the probability of each word's tag."""
        chosen = self.chosen(probabilities)
        entities, confidence = spans([self.labels[at] for at in chosen]), probabilities[np.arange(len(chosen)), chosen]
        if self.min_score:
            entities = [x for x in entities if float(confidence[x.start : x.end].mean()) >= self.min_score]
        return entities, confidence

    def prediction(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        if sentence.words is not None:
            return {"words": sentence.words, "tags": iob2(self._entities(probabilities)[0], len(probabilities))}
        text, results = sentence.text, []
        places = self.splitter.word_spans(text)
        for offset, stop in pairwise([*self.starts(text, places), len(places)]):
            entities, confidence = self._entities(probabilities[offset:stop])
            for label, first, after in entities:
                start, end = places[offset + first][0], places[offset + after - 1][1]
                score = float(confidence[first:after].mean())
                results.append({"text": text[start:end], "label": label, "start": start, "end": end, "score": score})
        return {"text": text, "entities": results}

    def as_input(self, gold: Example) -> Example:
        return gold if gold.offsets is None else replace(gold, words=None)

    def beside_gold(self, prediction: dict[str, Any], example: Example) -> dict[str, Any]:
        """Tag raw text on words that end wherever a gold or a predicted entity does, so that tags match as spans do."""
        if example.offsets is None or example.words is not None:
            return prediction
        text, predicted = example.text, [Span(x["label"], x["start"], x["end"]) for x in prediction["entities"]]
        gold = [Span(x.type, *example.offsets[x.start, x.end]) for x in spans(example.label)]
        places = divided_words(text, [edge for span in (*predicted, *gold) for edge in (span.start, span.end)])
        row = {"words": [text[start:end] for start, end in places]}
        row |= {
            key: iob2(in_words(marked, places), len(places)) for key, marked in (("tags", predicted), ("gold", gold))
        }
        if "confidence" in prediction:
            starts = [start for start, _ in self.splitter.word_spans(text)]
            row["confidence"] = [prediction["confidence"][bisect_right(starts, start) - 1] for start, _ in places]
        return prediction | row

    def tagged_words(self, prediction: dict[str, Any]) -> tuple[list[str], list[str]]:
        if "words" in prediction:
            return super().tagged_words(prediction)
        places = self.splitter.word_spans(prediction["text"])
        entities = in_words([Span(x["label"], x["start"], x["end"]) for x in prediction["entities"]], places)
        return [prediction["text"][start:end] for start, end in places], iob2(entities, len(places))

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        if "words" in prediction:
            columns = ["entity", "label", "start_word", "end_word"]
            rows: list[Any] = [(" ".join(prediction["words"][x.start : x.end]), *x) for x in spans(prediction["tags"])]
        else:
            columns = ["entity", "label", "start", "end", "score"]
            rows = [entity.values() for entity in prediction["entities"]]
        return [dict(zip(columns, row, strict=True)) for row in rows] or [dict.fromkeys(columns)]

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        references = [prediction.get("gold", tags) for prediction, tags in zip(predictions, gold, strict=True)]
        return [prediction["tags"] for prediction in predictions], references

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        return built_in("Entities", *self.metric_inputs(predictions, gold), strict=self.strict)

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        predicted, gold = ({Item(x.type, (x.start, x.end)) for x in spans(row[key])} for key in ("tags", "gold"))
        return predicted, gold

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return label_tally(list(map(cls.items, rows)), entity_scores)

    @classmethod
    def example_key(cls, row: Row) -> list[Any]:
        """The same raw text may have been divided into other words, so places are counted in characters."""
        ends = [0, *accumulate(map(len, row["words"]))]
        gold = [(x.type, ends[x.start], ends[x.end]) for x in spans(row["gold"])]
        return super().example_key({"text": "".join(row["words"]), "gold": gold})

    @classmethod
    def report_sections(cls, rows: Sequence[Row]) -> list[Section]:
        unmatched = "Entities are matched by their bounds. (none) is no entity with the same bounds."
        return [cls.confusion_section(rows, unmatched), *super().report_sections(rows)]

    @classmethod
    def collapse(cls, rows: Sequence[Row]) -> str | None:
        predicted, gold = map(any, zip(*map(cls.items, rows), strict=True))
        return "to no entities" if gold and not predicted else None
