"""Extractive question answering: the answer is a piece of the context, or there is none."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from tlkit.config.fields import Settings
from tlkit.console import warn
from tlkit.data.examples import Example, Split
from tlkit.data.tables import kinds
from tlkit.data.text.tokens import touched
from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError, quoted
from tlkit.metrics.scores import question_scores
from tlkit.metrics.tallies import Item, Row
from tlkit.metrics.texts import answer_scores, answer_words
from tlkit.metrics.thresholds import best_cutoff
from tlkit.reports.record import Record
from tlkit.tasks.base.position_softmax import SoftmaxOverPositions, position_targets
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.base.top_k import TopKOptions
from tlkit.tasks.parts.calibration import Calibration
from tlkit.tasks.parts.label_space import LabelSpace
from tlkit.tasks.parts.predicting import Predicting, ranked_row
from tlkit.tasks.parts.report import ItemReport
from tlkit.tasks.parts.scoring import Scoring
from tlkit.tasks.parts.training import Training

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel
    from tlkit.models.stored import StoredModel

USUAL_ANSWER_TOKENS = 30
SQUAD_2 = re.compile(r"squad[-_ ]?v?2", re.IGNORECASE)
# Few checkpoints say whether they were taught to give no answer. One that was not seldom prefers that by this much.
PLAIN_LEAD = 3.0
NO_ANSWER = {"answer": "", "start": None, "end": None, "score": 0.0}


class AnswerOptions(Settings):
    section = "Question answering"
    no_answer_threshold: float | None = Field(
        None, description="Give no answer if that beats the best span by more than this. Default: tuned on dev."
    )
    max_answer_tokens: int | None = Field(
        None, ge=1, description="The longest answer. Default: 30, or as 99% of the training answers need."
    )


class AnswerPredictOptions(TopKOptions, AnswerOptions):
    pass


class QaLabels(LabelSpace):
    task: Qa

    def align(self, gold: Split) -> Split:
        if self.task.no_answer_threshold is None and not self.task.tunes and any(not example.label for example in gold):
            warn(
                f"{gold.name} has questions with no answer, and this model always gives one. "
                "If it was trained on such questions, pass --no-answer-threshold 0."
            )
        return gold


class QaTraining(Training):
    default_length = 384

    def pretraining_texts(self, train: Iterable[Example]) -> Iterator[Example]:
        """A context comes once for all its questions."""
        previous = None
        for example in train:
            yield replace(example, pair=None) if example.pair == previous else example
            previous = example.pair

    def strata(self, example: Example) -> Iterable[Hashable]:
        return [bool(example.label)]


class QaScoring(Scoring):
    task: Qa
    truncates = True  # a question that fills more than half of the window

    def perfect(self, label: Any) -> dict[str, Any]:
        return {"answer": label[0]["text"] if label else ""}

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [prediction["answer"] for prediction in predictions], self.task._texts(gold)

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        return question_scores(*self.metric_inputs(predictions, gold))


class QaPredicting(Predicting):
    task: Qa
    foreign_length = 384

    def open(self, pretrained: StoredModel, settings: Any) -> None:
        super().open(pretrained, settings)
        if not pretrained.record.task and self.task.no_answer_threshold is None:
            names = f"{pretrained.name} {getattr(pretrained.config, '_name_or_path', '')}"
            self.task.no_answer_threshold = 0.0 if SQUAD_2.search(names) else PLAIN_LEAD
            self.task._is_unsure_of_threshold = bool(self.task.no_answer_threshold)

    def caveats(self, prediction: Mapping[str, Any]) -> list[str]:
        is_doubted = self.task._is_unsure_of_threshold and prediction["answer"] and prediction["no_answer_margin"] > 0
        doubt = (
            "have an answer though the model leans to none. If it was trained on questions with no answer, "
            "pass --no-answer-threshold 0."
        )
        return super().caveats(prediction) + [doubt] * bool(is_doubted)

    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        if not has_pairs:
            raise TlkitError(
                "A question needs its context. Give that with --pair, or in Python as (question, context)."
            )

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return prediction["score"]

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [ranked_row(prediction, NO_ANSWER)]


class QaReport(ItemReport):
    pipeline = "question-answering"
    card_facts = ("no_answer_threshold", "max_answer_tokens")
    answer_noun, answers_are_data = "answer", True

    def example_input(self, record: Record) -> str:
        return '("Who wrote it?", "Ada Lovelace wrote it in 1843.")'

    def show_error(self, row: Row) -> dict[str, Any]:
        right = " | ".join(dict.fromkeys(answer["text"] for answer in row["gold"]))
        return {"gold": right or "(none)", "predicted": row["answer"] or "(none)"}


class QaCalibration(Calibration):
    task: Qa

    def tune(self, predictions: list[Any], gold: list[Any]) -> list[Any]:
        if not self.task.tunes or all(gold):  # without a question to stay silent on, dev would teach never to
            return predictions
        pairs = zip(predictions, self.task._texts(gold), strict=True)
        gains = [
            answer_scores(x["guess"]["answer"], right)["f1"] - answer_scores("", right)["f1"] for x, right in pairs
        ]
        self.task.no_answer_threshold = best_cutoff([x["no_answer_margin"] for x in predictions], gains)
        return list(map(self.task._decided, predictions))


class Qa(SoftmaxOverPositions):
    """The answer to a question, as a piece of its context.

    A window's positions are its `cls` token, which stands for no answer, and those of the context.
    """

    name = "qa"
    head = "span"
    label_kind = kinds.ANSWERS
    best_by = "f1"
    Options = AnswerOptions
    PredictOptions = AnswerPredictOptions
    no_answer_threshold: float | None = None  # None always answers
    max_answer_tokens: int | None = None
    top_k: int | None = None
    tunes = _is_unsure_of_threshold = False
    label_space = QaLabels()
    training = QaTraining()
    scoring = QaScoring()
    predicting = QaPredicting()
    report = QaReport()
    calibration = QaCalibration()

    def initialize(self, data: TrainingData) -> None:
        for example in data.train:
            if example.label and all(answer["start"] is None for answer in example.label):
                raise TlkitError(
                    f"{example.where}: the answer {quoted(example.label[0]['text'])} is not in its context, so it "
                    "can't be trained on. Copy it from there exactly. For answers in other words, use seq2seq."
                )
            self.tunes = self.tunes or not example.label
        super().initialize(data)
        self.tunes = self.tunes and self.no_answer_threshold is None
        if self.tunes:
            self.no_answer_threshold = 0.0
        if self.max_answer_tokens is None:
            ends = (np.asarray(window.targets).reshape(-1, 3).argmax(0)[1:] for window in data.windows(self))
            lengths = [last - first + 1 for first, last in ends if first]
            self.max_answer_tokens = max(USUAL_ANSWER_TOKENS, int(np.percentile(lengths or [0], 99, method="higher")))

    def state(self) -> dict[str, Any]:
        return {"no_answer_threshold": self.no_answer_threshold, "max_answer_tokens": self.max_answer_tokens}

    def restore(self, record: dict[str, Any]) -> None:
        self._configure(record)

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        return pretrained.load(self.head, may_be_new=True, num_labels=2, **changes)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        @cache
        def read(context: str) -> tuple[np.ndarray, np.ndarray]:
            return self.tokens.texts([context])[0], self.tokens.places(Example(context))

        encoded, capacity = [], self.tokens.capacity(2)
        for example, whole in zip(examples, self.tokens.texts([x.text for x in examples]), strict=True):
            context, places = read(example.pair or "")
            question = whole[: max(capacity // 2, capacity - len(context))]
            room, offset, windows = capacity - len(question), self.tokens.pair_offset(len(question)), []
            answer = _answer_tokens(example, places) if training else None
            for start in self._starts(len(context), room, answer):
                part = np.arange(start, min(len(context), start + room))
                ids, types = self.tokens.frame_pair(question, context[part])
                positions = np.concatenate([[self.tokens.cls_position(ids)], part - start + offset])
                cut = len(question) < len(whole)
                if training:
                    inside = answer and start <= answer[0] and answer[1] < start + room
                    winners = [at - start + 1 for at in answer] if answer and inside else [0, 0]
                    windows.append(
                        Window(ids, positions, position_targets(len(positions), *winners), types, truncated=cut)
                    )
                else:
                    slots = np.column_stack([part, places[part]])
                    windows.append(Window(ids, positions, None, types, slots=slots, truncated=cut))
            encoded.append(windows)
        return encoded

    def _starts(self, length: int, room: int, answer: tuple[int, int] | None) -> list[int]:
        """Windows overlap by a third. A training answer that none of them holds whole gets one more."""
        overlap = min(self.tokens.max_length // 3, room // 2)
        starts = list(range(0, max(1, length - overlap), max(1, room - overlap)))
        if answer and not any(start <= answer[0] and answer[1] < start + room for start in starts):
            spare = room - (answer[1] + 1 - answer[0])
            starts += [max(0, answer[0] - spare // 2)] * (spare >= 0)
        return starts

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        from scipy.special import logsumexp

        context, slots = example.pair or "", [np.asarray(window.slots) for window in windows]
        none = min((logits[0] for logits in outputs), key=np.sum)
        # Each token counts once towards the probabilities, though two windows may see it.
        by_token = np.full((1 + sum(map(len, slots)), 2), -np.inf)
        by_token[-1] = none
        for rows, logits in zip(slots, outputs, strict=True):
            np.maximum.at(by_token, rows[:, 0], logits[1:])
        total, best = logsumexp(by_token, axis=0).sum(), dict[tuple[int, int], float]()
        spans = (span for rows, logits in zip(slots, outputs, strict=True) for span in self._spans(rows, logits[1:]))
        for logit, start, end in sorted(spans, key=lambda span: -span[0]):
            best.setdefault((start, end), logit)
        answers = [
            {"answer": context[start:end], "start": start, "end": end, "score": float(np.exp(logit - total))}
            for (start, end), logit in islice(best.items(), self.top_k or 1)
        ]
        prediction = {"question": example.text, "context": context, **(answers[0] if answers else NO_ANSWER)}
        if self.no_answer_threshold is not None:
            margin = float(none.sum()) - max(best.values(), default=float(none.sum()))
            prediction = self._decided(
                prediction | {"no_answer_margin": margin, "guess": answers[0] if answers else NO_ANSWER}
            )
        return prediction | ({"top": answers} if self.top_k else {})

    def _spans(self, slots: np.ndarray, logits: np.ndarray) -> Iterator[tuple[float, int, int]]:
        """Yield a window's best spans, each as the sum of its start's and its end's logit, and its characters."""
        logits = np.where(slots[:, 1:2] < slots[:, 2:], logits, -np.inf)  # a space can't begin or end an answer
        longest = min(self.max_answer_tokens or USUAL_ANSWER_TOKENS, len(logits))
        ends = np.pad(logits[:, 1], (0, longest), constant_values=-np.inf)
        sums = (logits[:, :1] + ends[np.arange(len(logits))[:, None] + np.arange(longest)]).ravel()
        count = min(len(sums), 4 * (self.top_k or 1))  # the pieces of one character give the same answer
        for at in sorted(np.argpartition(-sums, count - 1)[:count]) if count else ():
            first, more = divmod(at, longest)
            if sums[at] > -np.inf:
                yield float(sums[at]), int(slots[first, 1]), int(slots[first + more, 2])

    def _decided(self, prediction: dict[str, Any]) -> dict[str, Any]:
        from scipy.special import expit

        margin = prediction["no_answer_margin"]
        silent = margin > self.no_answer_threshold
        return prediction | (NO_ANSWER | {"score": float(expit(margin))} if silent else prediction["guess"])

    @staticmethod
    def _texts(gold: list[Any]) -> list[list[str]]:
        return [[answer["text"] for answer in answers] for answers in gold]

    @classmethod
    def example_scores(cls, row: Row) -> dict[str, float]:
        return answer_scores(row["answer"], [answer["text"] for answer in row["gold"]])

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        """Of several right answers, the gold one is the one that was given, if it is among them."""
        given, *right = (" ".join(answer_words(x)) for x in (row["answer"], *(x["text"] for x in row["gold"])))
        return {Item(given, 0)}, {Item(given if given in right else next(iter(right), ""), 0)}


def _answer_tokens(example: Example, places: np.ndarray) -> tuple[int, int] | None:
    """Return the first and the last token of the first answer that the context has."""
    for answer in (answer for answer in example.label if answer["start"] is not None):
        start, end = answer["start"], answer["start"] + len(answer["text"])
        inside = touched(places, start, end)
        if len(inside):
            return int(inside[0]), int(inside[-1])
    return None
