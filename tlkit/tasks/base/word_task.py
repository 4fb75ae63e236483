"""What entity tagging and plain tagging share: one output for each word, read at its first piece."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from tlkit.config.fields import Settings
from tlkit.config.settings import Context
from tlkit.data.cache import remembered
from tlkit.data.examples import Example, Split
from tlkit.data.text.context import has_documents, in_documents
from tlkit.data.text.sentences import paragraph_starts, sentence_starts
from tlkit.data.text.varied_windows import varied, word_windows
from tlkit.data.text.windows import Window
from tlkit.data.text.word_style import learn_splitter
from tlkit.data.text.words import Splitter
from tlkit.labels import sorted_labels
from tlkit.metrics.tallies import Item, Row
from tlkit.reports.record import Record
from tlkit.tasks.base.class_weights import (
    WeightedClasses,
    WeightOptions,
)
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import ItemReport
from tlkit.tasks.parts.training import Training

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel

WORDS_AROUND = 25  # an error in the report


class ContextOptions(Settings):
    context: Context | None = Field(
        None, description="With document, a sentence sees its neighbours. Default: document if the data has any."
    )


class WindowOptions(ContextOptions):
    vary_windows: bool = Field(
        True, description="Also train on single sentences, and on windows of up to twice --max-length."
    )


class WordOptions(WeightOptions, WindowOptions):
    pass


class WordPredictOptions(Settings):
    section = "Taggers"
    context: Context | None = Field(
        None, description="With document, a sentence sees its neighbours. Default: as the model was trained."
    )


class WordProbeOptions(WeightOptions, ContextOptions):
    control: Literal["each", "best", "none"] | None = Field(
        None, description="Which probes get a control task of random labels. Default: each, or best for a BiLSTM."
    )


class WordTraining(Training):
    task: WordTask
    default_length = 256
    searched_batch_sizes = (4, 8, 16, 32)
    ProbeOptions: type[Settings] | None = WordProbeOptions

    def size(self, train: Split) -> int:
        return _sentences(train)

    def usual_batch_size(self) -> None:
        """A step follows the documents."""

    def batch_size(self, examples: int, windows: int, in_a_step: int) -> int:
        return max(1, min(in_a_step, round(in_a_step * windows / examples)))

    def finish(self, model: Any) -> None:
        from tlkit.models.files.tokenizer_files import mark_first_words, mark_stripping

        self.task.tokens.tokenizer.model_max_length = self.task.tokens.max_length
        mark_first_words(self.task.tokens.tokenizer)
        mark_stripping(self.task.tokens.tokenizer)


class WordPredicting(Predicting):
    task: WordTask
    formats: tuple[str, ...] = (".conll",)

    def describe(self, data: Split) -> str:
        # A raw text is a document by itself.
        if self.task.context == "document" and all(
            x.document is None and self.task.scoring.as_input(x).words is not None for x in data
        ):
            return f"{super().describe(data)}, each sentence alone, as the data marks no documents"
        return f"{super().describe(data)}, {self.task.context} context"

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return min(prediction["confidence"], default=1.0)


class WordReport(ItemReport):
    pipeline = "token-classification"
    card_facts: tuple[str, ...] = ("context",)
    error_note = "Orange marks what the two lines disagree on."
    marks_agreement: bool = False  # whether the report also shows the labels on which both lines agree

    def example_input(self, record: Record) -> str:
        return '"Ada Lovelace lived in London."'

    def confidence(self, row: Row) -> float:
        words = zip(row.get("confidence", ()), row["tags"], row["gold"], strict=False)  # Early evaluations stored none.
        return max((x for x, tag, right in words if tag != right), default=0.0)

    def show_error(self, row: Row) -> dict[str, Any]:
        predicted, gold = self.task.items(row)
        differing = predicted ^ gold
        start = max(0, min(item.place[0] for item in differing) - WORDS_AROUND)
        part = range(start, min(len(row["words"]), start + 3 * WORDS_AROUND))
        return {
            name: _marked(row["words"], side if self.marks_agreement else side & differing, differing, part)
            for name, side in (("gold", gold), ("predicted", predicted))
        }


class WordTask(WeightedClasses):
    """A task with one output for each word, read at its first piece. A subclass gives `prediction`."""

    head = "token"
    learning_rate = 5e-5
    examples_in_a_step = 32
    Options: ClassVar[type[Settings]] = WordOptions
    PredictOptions = WordPredictOptions
    context = "sentence"
    splitter = Splitter()
    vary_windows = False
    widest = 0  # real tokens in the longest training window
    training = WordTraining()
    predicting = WordPredicting()
    report = WordReport()

    def initialize(self, data: TrainingData) -> None:
        self.labels = self.label_space.in_checkpoint_order(self.labels_of(data.train), data.pretrained)
        self.splitter = self.splitter_for(data.train)
        length = self.tokens.max_length
        self.widest = self.tokens.capacity() + min(length, data.pretrained.length_limit() - length)
        if has_documents(data.train):
            self.context = "document"
        super().initialize(data)
        if self.class_weights:
            self.weigh_targets(data.windows(self))

    @classmethod
    def labels_of(cls, train: Split) -> list[str]:
        return train.class_names or sorted_labels(cls.label_space.places(train))

    @classmethod
    def splitter_for(cls, train: Split) -> Splitter:
        return learn_splitter(train)

    def state(self) -> dict[str, Any]:
        return {"context": self.context, "splitting": asdict(self.splitter)}

    def restore(self, record: dict[str, Any]) -> None:
        self.context, self.splitter = record.get("context", "sentence"), Splitter.stored(record)

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        return super().load_model(pretrained, problem_type=None, **changes)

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

    def _stretches(self, example: Example, words: int) -> list[tuple[int, int]]:
        """Return the runs of words that may share a window, as the first word and the end of each."""
        if example.words is not None or self.context == "document":
            return [(0, words)]
        places = self.splitter.word_spans(example.text)
        return list(pairwise([*self.starts(example.text, places), len(places)]))

    def word_targets(self, sentence: Example) -> np.ndarray:
        """Return a target, or a row of them, for each word of a sentence."""
        return np.array([self._index[tag] for tag in sentence.label], np.int64)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        if training:
            examples = [
                replace(x, parts=tuple(map(self.training.as_trained, x.parts)))
                if x.parts
                else self.training.as_trained(x)
                for x in examples
            ]
        words = [list(map(self.splitter.words, example.sentences)) for example in examples]
        all_pieces = self.tokens.words([[word for part in own for word in part] for own in words])
        encoded = []
        for example, own, pieces in zip(examples, words, all_pieces, strict=True):
            firsts = list(zip(accumulate(map(len, own), initial=0), example.sentences, strict=False))
            pieces = self.tokens.continued(
                pieces, [first + at for first, x in firsts for at in self.splitter.continuing(x)]
            )
            if not training:
                runs = (pieces.of_words(*stretch) for stretch in self._stretches(example, sum(map(len, own))))
                encoded.append([window for run in runs for window in word_windows(run, self.tokens, None)])
                continue
            targets = np.concatenate(list(map(self.word_targets, example.sentences)))
            varying = firsts if self.vary_windows else []
            starts = [first + at for first, x in varying for at in _sentence_starts(self.splitter, x)]
            encoded.append(list(word_windows(pieces, self.tokens, targets, starts, self.widest)))
        return encoded

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        return varied(window, self.tokens, key)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        probabilities = np.concatenate(outputs) if outputs else np.zeros((0, len(self.outputs)))
        if not example.parts:
            return self.decoded(example, probabilities)
        ends = np.cumsum([len(self.splitter.words(part)) for part in example.parts])
        return list(map(self.decoded, example.parts, np.split(probabilities, ends[:-1])))

    def decoded(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        """Return one sentence's prediction from what `reduce` gave for each of its words."""
        prediction = self.prediction(sentence, probabilities)
        if self._gives_confidence:
            of_chosen = probabilities[np.arange(len(probabilities)), self.chosen(probabilities)]
            prediction["confidence"] = of_chosen.astype(np.float64).round(4).tolist()
        return prediction

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """Return a label's number for each word of a sentence."""
        return probabilities.argmax(1)

    def prediction(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError


@remembered
def _sentences(split: Split) -> int:
    return sum(len(_sentence_starts(Splitter(), example)) or 1 for example in split)


def _sentence_starts(splitter: Splitter, example: Example) -> list[int]:
    """Words that came split are one sentence."""
    if example.words is not None and example.offsets is None:
        return [0] if example.words else []
    return sentence_starts(example.text, splitter.places(example))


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
