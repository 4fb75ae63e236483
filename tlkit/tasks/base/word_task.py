"""What entity tagging and plain tagging share: one output for each word, read at its first piece."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from tlkit.config.fields import Settings
from tlkit.config.settings import Context
from tlkit.data.examples import Example, Split
from tlkit.data.labels import sorted_labels
from tlkit.data.text.context import has_documents, in_documents
from tlkit.data.text.sentences import paragraph_starts, sentence_starts
from tlkit.data.text.tokens import Pieces
from tlkit.data.text.windows import Window, overlapping_cuts
from tlkit.data.text.words import Splitter, learn_splitter
from tlkit.metrics.tallies import Item, Row
from tlkit.tasks.base.class_weights import (
    WeightedClasses,
    WeightOptions,
)
from tlkit.tasks.base.task import TrainingData

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel

WORDS_AROUND = 25  # an error in the report


class ContextOptions(Settings):
    context: Context | None = Field(
        None, description="Whether sentences share windows. Default: document, if the data marks documents."
    )


class WordOptions(WeightOptions, ContextOptions):
    pass


class WordPredictOptions(Settings):
    section = "Taggers"
    context: Context | None = Field(
        None, description="Whether sentences share windows. Default: as the model was trained, else sentence."
    )


class WordProbeOptions(WeightOptions, ContextOptions):
    control: Literal["each", "best", "none"] | None = Field(
        None, description="The probes that also learn a random label for each word. Default: each; best for bilstm."
    )


class WordTask(WeightedClasses):
    """A task with one output for each word, read at its first piece. A subclass gives `prediction`."""

    head = "token"
    pipeline = "token-classification"
    default_length = 256
    learning_rate = 5e-5
    examples_in_a_step = 32
    card_facts = ("context",)
    error_note = "Orange marks what the two lines disagree on."
    marks_agreement: ClassVar[bool] = False  # whether the report also shows the labels on which both lines agree
    Options: ClassVar[type[Settings]] = WordOptions
    PredictOptions = WordPredictOptions
    ProbeOptions: ClassVar[type[Settings] | None] = WordProbeOptions
    context = "sentence"
    splitter = Splitter()

    def initialize(self, data: TrainingData) -> None:
        self.labels = self.in_checkpoint_order(self.labels_of(data.train), data.pretrained)
        self.splitter = learn_splitter(data.train)
        if has_documents(data.train):
            self.context = "document"
        super().initialize(data)
        if self.class_weights:
            self.weigh_targets(data.windows(self))

    @classmethod
    def labels_of(cls, train: Split) -> list[str]:
        return train.class_names or sorted_labels(cls.label_places(train))

    def state(self) -> dict[str, Any]:
        return {"context": self.context, "splitting": asdict(self.splitter)}

    def restore(self, record: dict[str, Any]) -> None:
        self.context, self.splitter = record.get("context", "sentence"), Splitter.stored(record)

    def describe(self, data: Split) -> str:
        # A raw text is a document by itself.
        if self.context == "document" and all(x.document is None and self.as_input(x).words is not None for x in data):
            return f"{super().describe(data)}, each sentence alone, as the data marks no documents"
        return f"{super().describe(data)}, {self.context} context"

    def batch_size(self, examples: int, windows: int, in_a_step: int) -> int:
        return max(1, min(in_a_step, round(in_a_step * windows / examples)))

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        return super().load_model(pretrained, problem_type=None, **changes)

    def finish(self, model: Any) -> None:
        from tlkit.models.saving import mark_first_words

        self.tokens.tokenizer.model_max_length = self.tokens.max_length
        mark_first_words(self.tokens.tokenizer)

    def gather(self, examples: Iterable[Example]) -> Iterable[Example]:
        return in_documents(examples) if self.context == "document" else examples

    def starts(self, text: str, places: list[tuple[int, int]]) -> list[int]:
        """Return the words of a raw text at which an example of the training data would begin."""
        by_sentence = self.context == "sentence" and self.splitter.sentences
        return (sentence_starts if by_sentence else paragraph_starts)(text, places)

    def sentence_lengths(self, example: Example) -> list[int]:
        """Return the words in each stretch that would be one example in the training data, without those that have
        none.
        """
        lengths = []
        for sentence in example.sentences:
            places, starts = self.splitter.places(sentence), [0]
            if sentence.words is None:
                starts = (sentence_starts if self.splitter.sentences else paragraph_starts)(sentence.text, places)
            lengths += [after - first for first, after in pairwise([*starts, len(places)]) if first < after]
        return lengths

    def _stretches(self, example: Example) -> list[list[str]]:
        """Return runs of words that may share a window."""
        if example.words is not None or self.context == "document":
            return [[word for sentence in example.sentences for word in self.splitter.words(sentence)]]
        places = self.splitter.word_spans(example.text)
        words = [example.text[start:end] for start, end in places]
        return [words[first:after] for first, after in pairwise([*self.starts(example.text, places), len(words)])]

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        stretches = list(map(self._stretches, examples))
        pieces = iter(self.tokens.words([words for own in stretches for words in own]))
        encoded = []
        for example, own in zip(examples, stretches, strict=True):
            tags = np.array([self.index[tag] for x in example.sentences for tag in x.label]) if training else None
            encoded.append([window for _ in own for window in self._windows(next(pieces), tags)])
        return encoded

    def _windows(self, pieces: Pieces, tags: np.ndarray | None) -> Iterable[Window]:
        starts = pieces.bounds[:-1]
        for cut in overlapping_cuts(len(pieces.ids), self.tokens.capacity(), starts):
            owned = slice(*np.searchsorted(starts, [cut.own_start, cut.own_end]))
            if owned.start < owned.stop:  # none starts inside a word longer than the window
                ids = self.tokens.frame(pieces.ids[cut.start : cut.end])
                yield Window(ids, starts[owned] - cut.start + self.tokens.offset, None if tags is None else tags[owned])

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        probabilities = np.concatenate(outputs) if outputs else np.zeros((0, len(self.labels)))
        if not example.parts:
            return self._decoded(example, probabilities)
        ends = np.cumsum([len(self.splitter.words(part)) for part in example.parts])
        return list(map(self._decoded, example.parts, np.split(probabilities, ends[:-1])))

    def _decoded(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        prediction = self.prediction(sentence, probabilities)
        if self.gives_confidence:
            of_chosen = probabilities[np.arange(len(probabilities)), self.chosen(probabilities)]
            prediction["confidence"] = of_chosen.astype(np.float64).round(4).tolist()
        return prediction

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """Return a label's number for each word of a sentence."""
        return probabilities.argmax(1)

    def prediction(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return min(prediction["confidence"], default=1.0)

    @classmethod
    def example_input(cls, record: dict[str, Any]) -> str:
        return '"Ada Lovelace lived in London."'

    @classmethod
    def confidence(cls, row: Row) -> float:
        return max(x for x, tag, right in zip(row["confidence"], row["tags"], row["gold"], strict=True) if tag != right)

    @classmethod
    def show_error(cls, row: Row) -> dict[str, Any]:
        predicted, gold = cls.items(row)
        differing = predicted ^ gold
        start = max(0, min(item.place[0] for item in differing) - WORDS_AROUND)
        part = range(start, min(len(row["words"]), start + 3 * WORDS_AROUND))
        return {
            name: _marked(row["words"], side if cls.marks_agreement else side & differing, differing, part)
            for name, side in (("gold", gold), ("predicted", predicted))
        }


def _marked(words: list[str], marks: set[Item], differing: set[Item], part: range) -> list[tuple[str, Any, bool]]:
    """Return runs of words, each with its label or None, and whether the other line lacks that."""
    starts, at = {item.place[0]: item for item in marks}, part.start
    at = min([at, *(item.place[0] for item in marks if item.place[0] < at < item.place[1])])
    runs: list[tuple[str, Any, bool]] = [("\u2026", None, False)] * (at > 0)
    while at < part.stop:
        item = starts.get(at)
        end = item.place[1] if item else at + 1
        runs.append((" ".join(words[at:end]), item and item.label, item in differing))
        at = end
    return runs + [("\u2026", None, False)] * (at < len(words))
