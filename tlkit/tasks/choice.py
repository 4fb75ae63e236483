"""The right one of any number of choices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from tlkit.config.fields import Settings, Strings
from tlkit.data.examples import Example, Split
from tlkit.data.tables import kinds
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.metrics.tallies import Item, Row
from tlkit.reports.record import Record
from tlkit.tasks.base.position_softmax import SoftmaxOverPositions, position_targets
from tlkit.tasks.base.sequence import SequenceTask, fit_pair
from tlkit.tasks.parts.baselines import Baselines
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import ItemReport
from tlkit.tasks.parts.scoring import Scoring
from tlkit.tasks.parts.training import Training

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel


class ChoiceColumnOptions(Settings):
    section = "Multiple choice"
    choice_columns: Strings = Field(None, description="One column of lists, or a column for each choice.")
    answer_as: Literal["from0", "from1", "letter", "text"] | None = Field(
        None, description="How a label names the right one. Default: told from the data."
    )


class ChoiceTraining(Training):
    DataOptions = ChoiceColumnOptions

    def pretraining_texts(self, train: Iterable[Example]) -> Iterator[Example]:
        return (replace(x, pair=f"{x.pair or ''} {(x.choices or [])[x.label]}") for x in train)

    def strata(self, example: Example) -> Iterable[Hashable]:
        return [example.label]


class ChoiceScoring(Scoring):
    truncates = True

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [prediction["label"] for prediction in predictions], gold


class ChoicePredicting(Predicting):
    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        """A row may or may not have a question."""

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return prediction["score"]

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [{name: prediction[name] for name in ("label", "choice", "score")}]


class ChoiceReport(ItemReport):
    pipeline = "multiple-choice"
    answer_noun = "position"

    def example_input(self, record: Record) -> str:
        return '("It began to rain.", ["She ran inside.", "She sang."])'

    def show_error(self, row: Row) -> dict[str, Any]:
        return {"gold": row["choices"][row["gold"]], "predicted": row["choice"]}


class ChoiceBaselines(Baselines):
    def majority(self, train: Split, windows: WindowStore, dev: Split) -> list[Any]:
        ((position, _),) = Counter(example.label for example in train).most_common(1)
        return [{"label": position} for _ in dev]


class Choice(SoftmaxOverPositions):
    """The right one of several choices.

    The model reads the text with each choice in turn. A `pair`, such as a question, goes before each choice.
    """

    name = "choice"
    head = "multiple_choice"
    label_kind = kinds.CHOICE
    best_by = "accuracy"
    PredictOptions = ChoiceColumnOptions
    training = ChoiceTraining()
    scoring = ChoiceScoring()
    predicting = ChoicePredicting()
    report = ChoiceReport()
    baselines = ChoiceBaselines()

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        return pretrained.load(self.head, may_be_new=True, **changes)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        encoded = []
        for example, text in zip(examples, self.tokens.texts([x.text for x in examples]), strict=True):
            lead, framed, cut = (example.pair or "").strip(), [], False
            for choice in self.tokens.texts([f"{lead} {choice}" for choice in example.choices or []]):
                first, second = fit_pair(len(text), len(choice), self.tokens.capacity(2))
                # The end is kept, as the start is what all choices share.
                framed.append(self.tokens.frame_pair(text[:first], choice[len(choice) - second :]))
                cut = cut or first + second < len(text) + len(choice)
            ids, types = (np.concatenate(arrays) for arrays in zip(*framed, strict=True))
            sizes = np.array([len(part) for part, _ in framed])
            targets = position_targets(len(sizes), example.label) if training else None
            encoded.append([Window(ids, sizes.cumsum() - sizes, targets, types, truncated=cut, segments=sizes)])
        return encoded

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        from scipy.special import softmax

        scores, choices = softmax(outputs[0][:, 0]), example.choices or []
        best = int(scores.argmax())
        fields = {"label": best, "choice": choices[best], "score": float(scores[best]), "scores": scores.tolist()}
        return {**SequenceTask.echo(example), "choices": choices, **fields}

    @classmethod
    def example_scores(cls, row: Row) -> dict[str, float]:
        return {"accuracy": float(row["label"] == row["gold"])}

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        return {Item(str(row["label"]), 0)}, {Item(str(row["gold"]), 0)}
