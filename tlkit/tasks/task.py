"""What the jobs need of a task that can be trained and scored, beyond what the engine needs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch

from tlkit.console import say, warn
from tlkit.data.examples import Example, Shape, Split
from tlkit.data.labels import are_placeholders, match_names
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError, listing
from tlkit.models.pretrained import Head, PretrainedModel

ECHOED = ("text", "pair", "question", "context", "choices")  # the keys of a prediction that repeat its input


def ranked_row(prediction: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The best result's `names`, then the rest of its `top` as NAME_2, NAME_3 and so on."""
    row = {name: prediction[name] for name in names}
    for rank, other in enumerate(prediction.get("top", [])[1:], 2):
        row |= {f"{name}_{rank}": value for name, value in other.items()}
    return row


class Task(BaseTask):
    name: ClassVar[str]
    head: ClassVar[Head]
    shape: ClassVar[Shape]
    pipeline: ClassVar[str]  # transformers' name for it
    default_length: ClassVar[int] = 512
    foreign_length: ClassVar[int] = 512  # for a checkpoint that does not say what it was trained with
    cuts: ClassVar[bool] = False  # whether it may leave out a part of a long input
    best_by: ClassVar[str]  # the score that picks the best checkpoint, by default
    options: tuple[str, ...] = ()  # the settings that apply to this task, which become its attributes
    class_weights: str | None = None
    gives_confidence = False  # for each word, where a prediction has no score otherwise
    weights: torch.Tensor | None = None  # of each class in the loss

    def __init__(self, tokens: Tokens, labels: Sequence[str] = ()) -> None:
        self.tokens = tokens
        self.labels = list(labels)
        self.index = {label: index for index, label in enumerate(labels)}

    @classmethod
    def for_training(cls, tokens: Tokens, train: Split, pretrained: PretrainedModel) -> Self:
        """The task with whatever it learns from the training data, such as its labels."""
        return cls(tokens)

    @classmethod
    def for_inference(cls, tokens: Tokens, labels: list[str], record: dict[str, Any]) -> Self:
        """The task of a trained model. `record` is its tlkit.json, and empty for other people's."""
        task = cls(tokens, labels)
        task.restore(record)
        return task

    def learn(self, train: Split) -> None:
        """Take defaults from the training data, before `configure`."""

    def learn_scoring(self, train: Split) -> None:
        """Take from all the training data what scores must mean alike in every fold, before `configure`."""

    def configure(self, settings: Mapping[str, Any]) -> None:
        for name in self.options:
            if settings.get(name) is not None:
                setattr(self, name, settings[name])

    def extend_vocabulary(self, train: Split, *, frozen: bool) -> None:
        """Give the tokenizer what it lacks, after `configure`. With `frozen`, the embeddings will not be trained."""

    def observe(self, windows: Iterable[Window], count: int) -> None:
        """See the training windows, before the model loads."""
        if self.class_weights == "balanced":
            counts = self.target_counts(windows)
            balanced = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
            self.weights = torch.tensor(balanced, dtype=torch.float32)

    def target_counts(self, windows: Iterable[Window]) -> np.ndarray:
        counts = np.zeros(len(self.labels))
        for window in windows:
            np.add.at(counts, np.asarray(window.targets), 1)
        return counts

    def weights_on(self, outputs: torch.Tensor) -> torch.Tensor | None:
        if self.weights is not None:
            self.weights = self.weights.to(outputs.device)
        return self.weights

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(outputs.float(), targets, self.weights_on(outputs), reduction="none")

    def batch_size(self, examples: int, windows: int) -> int:
        """The windows in a step, for a task whose settings leave that open."""
        raise NotImplementedError

    def tune(self, predictions: list[Any], gold: list[Any]) -> list[Any]:
        """Fit what turns outputs into decisions to the dev set, and decide anew."""
        return predictions

    def state(self) -> dict[str, Any]:
        """What prediction needs beside the labels and the window, for tlkit.json."""
        return {}

    def scoring_state(self) -> dict[str, Any]:
        """What scoring needs beyond `state`, for tlkit.json. No prediction depends on it."""
        return {}

    def restore(self, record: dict[str, Any]) -> None:
        """The reverse of `state` and `scoring_state`."""

    def read_from(self, splits: Iterable[Split]) -> None:
        """See the data that is about to be read, so that `describe` says what will really happen."""

    def describe(self) -> str:
        return f"windows of {self.tokens.max_length} tokens"

    def wants_pairs(self, trained: bool | None) -> bool | None:
        """Whether its input has two texts; None for either. `trained` is what a run's record says of its own."""
        return False

    def variants(self) -> dict[str, "Task"]:
        """Other ways to use the trained model, to be scored beside this one, which may be among them."""
        return {}

    def as_input(self, gold: Example) -> Example:
        """Return a gold example as `predict` would read it, with its label kept."""
        return gold

    def beside_gold(self, prediction: Any, example: Example) -> Any:
        """Return the prediction for `as_input`'s example in the form that is scored and stored."""
        return prediction

    def perfect(self, label: Any) -> dict[str, Any]:
        """A prediction that is right, as far as `score` looks."""
        return dict.fromkeys(("label", "labels", "score", "tags"), label)

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        """What a table adds to the input's columns: at least one row, of plain values."""
        return [{name: value for name, value in prediction.items() if name not in ECHOED}]

    @classmethod
    def model_labels(cls, pretrained: PretrainedModel) -> list[str]:
        """Return the labels of a checkpoint's head as this task spells them."""
        return pretrained.labels

    @classmethod
    def renamable(cls, labels: list[str]) -> set[str]:
        """The names in a model's labels that --label-map can change."""
        return set(labels)

    @classmethod
    def renamed_outputs(cls, labels: list[str], names: Mapping[str, str]) -> list[str]:
        return [names.get(label, label) for label in labels]

    @classmethod
    def strata(cls, example: Example) -> Iterable[Hashable]:
        """What a held-out set should have its share of."""
        return ()

    @classmethod
    def label_names(cls, example: Example) -> Iterable[str]:
        """The classes or entity types in an example's label."""
        return ()

    @classmethod
    def label_places(cls, split: Split) -> dict[str, str]:
        """Each class or entity type of a split, with the place where it first occurs."""
        places: dict[str, str] = {}
        for example in split:
            for name in cls.label_names(example) if example.label is not None else ():
                places.setdefault(name, example.where)
        return places

    @classmethod
    def rename(cls, label: Any, names: Mapping[str, str]) -> Any:
        """A label with its classes or entity types renamed."""
        return label

    def align_labels(self, gold: Split) -> Split:
        """Gold data with its labels spelled as the model's. Refuses labels that can't be matched."""
        return gold

    def check_scored(self, predictions: list[Any], gold: Split) -> None:
        """Refuse a score if the predictions show that `conform` matched the labels wrongly."""

    def align_known_labels(self, gold: Split, known: list[str], noun: str, example: str) -> Split:
        """`conform` for a task in which a name that the model lacks can count as missed."""
        places = self.label_places(gold)
        names = match_names(places, known)
        if places and not names:
            hint = " Its own have no names." if are_placeholders(self.labels) else ""
            raise TlkitError(
                f"{gold.name} has the {noun} {listing(sorted(places))}, and the model has {listing(known)}.{hint} "
                f"Match them with --label-map, in the form {example}."
            )
        if unknown := sorted(places.keys() - names.keys()):
            warn(f"{places[unknown[0]]}: the model lacks the {noun} {listing(unknown)}, so these count as missed.")
        return gold.relabelled(lambda example: self.rename(example.label, names))

    @classmethod
    def in_checkpoint_order(cls, labels: list[str], pretrained: PretrainedModel) -> list[str]:
        """`labels`, in the order of the checkpoint's head if it has just these, so that the head can be kept."""
        matched = list(match_names(cls.model_labels(pretrained), labels).values())
        same = pretrained.head == cls.head and len(pretrained.labels) == len(set(matched)) == len(labels)
        return matched if same else labels

    def keeps_head(self, pretrained: PretrainedModel) -> bool:
        """Whether the checkpoint's output layer is for these labels. Says so where one is thrown away."""
        old = [label.casefold() for label in self.model_labels(pretrained)]
        keep = pretrained.head == self.head and old == [label.casefold() for label in self.labels]
        if not keep and pretrained.head in ("sequence", "token"):
            say(f"Training a new head for {listing(self.labels)}: the model's is for {listing(pretrained.labels)}.")
        return keep

    def load_for_training(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        raise NotImplementedError

    def finish(self, model: Any) -> None:
        """Make a trained model and its tokenizer stand alone, for users without tlkit."""

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        """Scores of exactly what `decode` returned."""
        raise NotImplementedError

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        """Predictions and references as `evaluate` modules take them."""
        raise NotImplementedError
