"""What classification and regression share: one output for each text or pair."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from tlkit.config.fields import Settings
from tlkit.data.examples import Example
from tlkit.data.text.windows import Window, overlapping_cuts
from tlkit.errors import TlkitError
from tlkit.models.stored import ACTIVATION_KEYS
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import Report
from tlkit.tasks.parts.scoring import Scoring
from tlkit.tasks.parts.training import Training

if TYPE_CHECKING:
    from tlkit.models.pretrained import HeadSpec

PAIR_FACTOR = 2 / 3  # A higher learning rate undoes what pretraining taught about how two texts relate.
FIRST = np.zeros(1, dtype=np.int32)


def fit_pair(first: int, second: int, capacity: int) -> tuple[int, int]:
    """Return the lengths that are kept when tokens come off the longer text first, as in transformers."""
    if first + second <= capacity:
        return first, second
    shorter = min(first, second, capacity // 2)
    return (capacity - shorter, shorter) if first > second else (shorter, capacity - shorter)


class LongTextOptions(Settings):
    long_text: Literal["windows", "cut"] = Field(
        "windows", description="windows reads all of a text that is longer than --max-length; cut drops its end."
    )


class SequencePredictOptions(Settings):
    section = "Classifiers"
    long_text: Literal["windows", "cut"] | None = Field(
        None, description="cut drops the end of a long text. Default: as the model was trained, else windows."
    )


class SequenceProbeOptions(Settings):
    sentence_pool: Literal["mean", "max", "cls"] = Field("mean", description="How tokens make one vector for a text.")

    @model_validator(mode="after")
    def _bilstm_reads_all(self) -> Self:
        if (getattr(self, "head", None), self.sentence_pool) == ("bilstm", "cls"):
            raise ValueError("A BiLSTM reads every token. Use --sentence-pool mean or max.")
        return self


class SequenceTraining(Training):
    task: SequenceTask

    def rate_factor(self, *, has_pairs: bool) -> float:
        return PAIR_FACTOR if has_pairs else 1

    def finish(self, model: Any) -> None:
        from tlkit.models.files.tokenizer_files import mark_stripping

        self.task.tokens.tokenizer.model_max_length = self.task.tokens.max_length
        mark_stripping(self.task.tokens.tokenizer)
        for key in ("sentence_transformers", *ACTIVATION_KEYS):  # They were about the outputs that it had before.
            if hasattr(getattr(model, "config", None), key):
                delattr(model.config, key)


class SequenceScoring(Scoring):
    truncates = True


class SequencePredicting(Predicting):
    task: SequenceTask

    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        if trained_on_pairs is not None:
            super().check_pairs(has_pairs, trained_on_pairs)

    def characters_read(self, example: Example) -> Sequence[int]:
        if self.task.long_text != "cut":
            return super().characters_read(example)
        tokens = self.task.tokens
        ends = [[0, *tokens.places(Example(x))[:, 1]] for x in (example.text, example.pair or "")]
        kept = fit_pair(len(ends[0]) - 1, len(ends[1]) - 1, tokens.capacity(1 + (example.pair is not None)))
        whole = super().characters_read(example)
        return [int(x[count]) if count < len(x) - 1 else size for x, count, size in zip(ends, kept, whole, strict=True)]

    def caveats(self, prediction: Mapping[str, Any]) -> list[str]:
        if "truncated" not in prediction:
            return []
        remedy = " --long-text windows reads them whole." if self.task.long_text == "cut" else ""
        return [caveat + remedy for caveat in super().caveats(prediction)]


class SequenceReport(Report):
    pipeline = "text-classification"
    card_facts = ("long_text",)


class SequenceTask(Task):
    """A task with one row of outputs for each window of a text or pair. A subclass gives `target` and `decode`."""

    head: ClassVar[HeadSpec] = "sequence"
    Options: ClassVar[type[Settings]] = LongTextOptions
    PredictOptions: ClassVar[type[Settings]] = SequencePredictOptions
    long_text = "windows"
    training = SequenceTraining()
    scoring = SequenceScoring()
    predicting = SequencePredicting()
    report = SequenceReport()

    def initialize(self, data: TrainingData) -> None:
        if data.pretrained.is_decoder and getattr(self.head, "reads", None) == "positions":
            raise TlkitError('A decoder\'s first token sees no other, so this head needs reads = "window".')
        super().initialize(data)

    def state(self) -> dict[str, Any]:
        return {"long_text": self.long_text}

    def restore(self, record: dict[str, Any]) -> None:
        self.long_text = record.get("long_text", self.long_text)

    def target(self, label: Any) -> Any:
        """Turn a label into the number, or the numbers, that `loss` gets for each window."""
        return label

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        texts = self.tokens.texts([example.text for example in examples])
        pairs = iter(self.tokens.texts([example.pair for example in examples if example.pair is not None]))
        encoded, capacity = [], self.tokens.capacity()
        for example, text, whole in zip(examples, texts, self.tokens.frame_each(texts), strict=True):
            targets = np.atleast_1d(self.target(example.label)) if training else None
            if example.pair is None and len(text) <= capacity:
                encoded.append([Window(whole, FIRST, targets)])
                continue
            if example.pair is None:
                parts, cut = self._parts(text, capacity)
                encoded.append([Window(self.tokens.frame(part), FIRST, targets, truncated=cut) for part in parts])
                continue
            pair = next(pairs)
            sizes = fit_pair(len(text), len(pair), self.tokens.capacity(2))
            (firsts, first_cut), (seconds, second_cut) = map(self._parts, (text, pair), sizes)
            # The text with fewer windows stays at its last while the other goes on.
            steps = range(max(len(firsts), len(seconds)))
            framed = (self.tokens.frame_pair(*(x[min(at, len(x) - 1)] for x in (firsts, seconds))) for at in steps)
            encoded.append(
                [Window(ids, FIRST, targets, types, truncated=first_cut or second_cut) for ids, types in framed]
            )
        return encoded

    def _parts(self, ids: np.ndarray, capacity: int) -> tuple[list[np.ndarray], bool]:
        """Return a text's share of each window, and whether some of it is lost.

        The last window is as full as the others.
        """
        if self.long_text == "cut" or len(ids) <= capacity:
            return [ids[:capacity]], len(ids) > capacity
        return [ids[cut.end - capacity : cut.end] for cut in overlapping_cuts(len(ids), capacity)], False

    def top(self, probabilities: np.ndarray, count: int | None) -> dict[str, Any]:
        if count is None:
            return {}
        best = np.argsort(-probabilities, kind="stable")[:count]
        return {"top": [{"label": self.labels[index], "score": float(probabilities[index])} for index in best]}

    @staticmethod
    def echo(example: Example) -> dict[str, Any]:
        return {"text": example.text} if example.pair is None else {"text": example.text, "pair": example.pair}
