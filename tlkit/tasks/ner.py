"""Named entities: a tag for each word, read at its first piece."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tlkit.console import warn
from tlkit.data.examples import Example, Split
from tlkit.data.labels import are_placeholders, match_names
from tlkit.data.tags import iob2, spans, split_tag
from tlkit.data.tokens import Tokens
from tlkit.data.windows import Window, overlapping_cuts
from tlkit.data.words import word_spans, words_of
from tlkit.errors import TlkitError, listing
from tlkit.metrics.scoring import built_in
from tlkit.models.checkpoint import Checkpoint
from tlkit.models.heads import load_with_labels
from tlkit.models.saving import mark_first_words
from tlkit.tasks.base import ScoredTask


class Ner(ScoredTask):
    name = "ner"
    head = "token"
    shape = "tags"
    pipeline = "token-classification"
    default_length = 256
    best_by = "f1"

    @classmethod
    def for_training(cls, tokens: Tokens, train: Split, checkpoint: Checkpoint) -> Self:
        types = sorted(cls.label_places(train))
        if not types:
            raise TlkitError(f"{train.name} has no entities: every tag is O. Check --label-column.")
        labels = ["O", *(f"{prefix}-{kind}" for kind in types for prefix in "BI")]
        return cls(tokens, cls.in_checkpoint_order(labels, checkpoint))

    def load_for_training(self, checkpoint: Checkpoint, **changes: Any) -> Any:
        keep = self.keeps_head(checkpoint)
        return load_with_labels(checkpoint, self.head, self.labels, keep=keep, problem_type=None, **changes)

    def finish(self, model: Any) -> None:
        self.tokens.tokenizer.model_max_length = self.tokens.max_length
        mark_first_words(self.tokens.tokenizer)

    @classmethod
    def label_names(cls, example: Example) -> Iterable[str]:
        return [span.type for span in spans(example.label)]

    strata = label_names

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

    def conform(self, gold: Split) -> Split:
        known = sorted({split_tag(label)[1] for label in self.labels} - {""})
        places = self.label_places(gold)
        names = match_names(places, known)
        if are_placeholders(self.labels) or (places and not names):
            raise TlkitError(
                f"{gold.name} has the entity types {listing(sorted(places))}, and the model has "
                f"{listing(known)}. Match them with --label-map, in the form LABEL_1=B-PER or PERSON=PER."
            )
        if unknown := sorted(places.keys() - names.keys()):
            warn(f"{places[unknown[0]]}: the model lacks the types {listing(unknown)}, so these count as missed.")
        return gold.relabelled(lambda example: self.rename(example.label, names))

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        encoded = []
        for example, pieces in zip(examples, self.tokens.words(list(map(words_of, examples))), strict=True):
            starts = pieces.bounds[:-1]
            tags = np.array([self.index[tag] for tag in example.label]) if training else None
            windows = []
            for cut in overlapping_cuts(len(pieces.ids), self.tokens.capacity(), starts):
                owned = slice(*np.searchsorted(starts, [cut.own_start, cut.own_end]))
                if owned.start < owned.stop:  # none starts inside a word longer than the window
                    ids = self.tokens.frame(pieces.ids[cut.start : cut.end])
                    picks = starts[owned] - cut.start + self.tokens.offset
                    windows.append(Window(ids, picks, None if tags is None else tags[owned]))
            encoded.append(windows)
        return encoded

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        probabilities = np.concatenate(outputs) if outputs else np.zeros((0, len(self.labels)))
        entities = spans([self.labels[index] for index in probabilities.argmax(1)])
        if example.words is not None:
            return {"words": example.words, "tags": iob2(entities, len(example.words))}
        places, confidence = word_spans(example.text), probabilities.max(1)
        found = []
        for label, first, after in entities:
            start, end = places[first][0], places[after - 1][1]
            score = float(confidence[first:after].mean())
            found.append({"text": example.text[start:end], "label": label, "start": start, "end": end, "score": score})
        return {"text": example.text, "entities": found}

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [prediction["tags"] for prediction in predictions], gold

    def score(self, predictions: list[Any], gold: list[Any], positive_label: str | None) -> dict[str, Any]:
        return built_in("Entities", *self.metric_inputs(predictions, gold))
