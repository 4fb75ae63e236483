"""What entity tagging and plain tagging share: one output for each word, read at its first piece."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from tlkit.data.examples import Example, Split
from tlkit.data.text.context import has_documents, in_documents
from tlkit.data.text.sentences import paragraph_starts, sentence_starts
from tlkit.data.text.tokens import Pieces
from tlkit.data.text.windows import Window, overlapping_cuts
from tlkit.data.text.words import Splitter, learn_splitter
from tlkit.models.heads import load_with_labels
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.saving import mark_first_words
from tlkit.tasks.task import Task

SENTENCES_IN_A_STEP = 32


class WordTask(Task):
    head = "token"
    pipeline = "token-classification"
    default_length = 256
    options: tuple[str, ...] = ("context", "class_weights")
    context = "sentence"
    splitter = Splitter()
    _has_no_documents = False

    def learn(self, train: Split) -> None:
        self.splitter = learn_splitter(train)
        if has_documents(train):
            self.context = "document"

    def state(self) -> dict[str, Any]:
        return {"context": self.context, "splitting": asdict(self.splitter)}

    def restore(self, record: dict[str, Any]) -> None:
        self.context, self.splitter = record.get("context", "sentence"), Splitter.stored(record)

    def read_from(self, splits: Iterable[Split]) -> None:
        # A raw text is a document by itself.
        self._has_no_documents = all(
            example.document is None and self.as_input(example).words is not None for x in splits for example in x
        )

    def describe(self) -> str:
        if self.context == "document" and self._has_no_documents:
            return f"{super().describe()}, each sentence alone, as the data marks no documents"
        return f"{super().describe()}, {self.context} context"

    def batch_size(self, examples: int, windows: int) -> int:
        return max(1, min(SENTENCES_IN_A_STEP, round(SENTENCES_IN_A_STEP * windows / examples)))

    def load_for_training(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        keep = self.keeps_head(pretrained)
        return load_with_labels(pretrained, self.head, self.labels, keep=keep, problem_type=None, **changes)

    def finish(self, model: Any) -> None:
        self.tokens.tokenizer.model_max_length = self.tokens.max_length
        mark_first_words(self.tokens.tokenizer)

    def gather(self, examples: Iterable[Example]) -> Iterable[Example]:
        return in_documents(examples) if self.context == "document" else examples

    def starts(self, text: str, places: list[tuple[int, int]]) -> list[int]:
        """The words of a raw text at which an example of the training data would begin."""
        by_sentence = self.context == "sentence" and self.splitter.sentences
        return (sentence_starts if by_sentence else paragraph_starts)(text, places)

    def sentence_lengths(self, example: Example) -> list[int]:
        """The words in each stretch that would be one example in the training data, without those that have none."""
        lengths = []
        for sentence in example.sentences:
            places, starts = self.splitter.places(sentence), [0]
            if sentence.words is None:
                starts = (sentence_starts if self.splitter.sentences else paragraph_starts)(sentence.text, places)
            lengths += [after - first for first, after in pairwise([*starts, len(places)]) if first < after]
        return lengths

    def _stretches(self, example: Example) -> list[list[str]]:
        """Runs of words that may share a window."""
        if example.words is not None or self.context == "document":
            return [[word for sentence in example.sentences for word in self.splitter.words(sentence)]]
        places = self.splitter.word_spans(example.text)
        words = [example.text[start:end] for start, end in places]
        return [words[first:after] for first, after in pairwise([*self.starts(example.text, places), len(words)])]

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        stretches = list(map(self._stretches, examples))
        pieces = iter(self.tokens.words([words for found in stretches for words in found]))
        encoded = []
        for example, found in zip(examples, stretches, strict=True):
            tags = np.array([self.index[tag] for x in example.sentences for tag in x.label]) if training else None
            encoded.append([window for _ in found for window in self._windows(next(pieces), tags)])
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
        found = self.prediction(sentence, probabilities)
        if self.gives_confidence:
            of_chosen = probabilities[np.arange(len(probabilities)), self.chosen(probabilities)]
            found["confidence"] = of_chosen.astype(np.float64).round(4).tolist()
        return found

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """A label's number for each word of a sentence."""
        return probabilities.argmax(1)

    def prediction(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def tagged_words(self, prediction: dict[str, Any]) -> tuple[list[str], list[str]]:
        return prediction["words"], prediction["tags"]
