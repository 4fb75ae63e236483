"""What the jobs need of a task that can be trained and scored, beyond what the engine needs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from tlkit.console import say
from tlkit.data.examples import Example, Shape, Split
from tlkit.data.labels import match_names
from tlkit.data.tokens import Tokens
from tlkit.engine.task import Task
from tlkit.errors import listing
from tlkit.models.checkpoint import Checkpoint, Head


class ScoredTask(Task):
    name: ClassVar[str]
    head: ClassVar[Head]
    shape: ClassVar[Shape]
    pipeline: ClassVar[str]  # transformers' name for it
    default_length: ClassVar[int] = 512
    best_by: ClassVar[str]  # the score that picks the best checkpoint, by default

    def __init__(self, tokens: Tokens, labels: Sequence[str] = ()) -> None:
        self.tokens = tokens
        self.labels = list(labels)
        self.index = {label: index for index, label in enumerate(labels)}

    @classmethod
    def for_training(cls, tokens: Tokens, train: Split, checkpoint: Checkpoint) -> Self:
        """The task with whatever it learns from the training data, such as its labels."""
        return cls(tokens)

    @classmethod
    def for_inference(cls, tokens: Tokens, labels: list[str], record: dict[str, Any]) -> Self:
        """The task of a trained model. `record` is its tlkit.json, and empty for other people's."""
        return cls(tokens, labels)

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

    def conform(self, gold: Split) -> Split:
        """Gold data with its labels spelled as the model's. Refuses labels that can't be matched."""
        return gold

    @classmethod
    def in_checkpoint_order(cls, labels: list[str], checkpoint: Checkpoint) -> list[str]:
        """`labels`, in the order of the checkpoint's head if it has just these, so that the head can be kept."""
        matched = list(match_names(checkpoint.labels, labels).values())
        same = checkpoint.head == cls.head and len(checkpoint.labels) == len(set(matched)) == len(labels)
        return matched if same else labels

    def keeps_head(self, checkpoint: Checkpoint) -> bool:
        """Whether the checkpoint's output layer is for these labels. Says so where one is thrown away."""
        old = [label.casefold() for label in checkpoint.labels]
        keep = checkpoint.head == self.head and old == [label.casefold() for label in self.labels]
        if not keep and checkpoint.head in ("sequence", "token"):
            say(f"Training a new head for {listing(self.labels)}: the model's is for {listing(checkpoint.labels)}.")
        return keep

    def load_for_training(self, checkpoint: Checkpoint, **changes: Any) -> Any:
        raise NotImplementedError

    def finish(self, model: Any) -> None:
        """Make a trained model and its tokenizer stand alone, for users without tlkit."""

    def score(self, predictions: list[Any], gold: list[Any], positive_label: str | None) -> dict[str, Any]:
        """Scores of exactly what `decode` returned."""
        raise NotImplementedError

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        """Predictions and references as `evaluate` modules take them."""
        raise NotImplementedError
