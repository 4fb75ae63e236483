"""How a trained task is opened, which inputs it takes, and how its predictions are written."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tlkit.data.examples import Example, Split
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError, listing
from tlkit.models.stored import StoredModel
from tlkit.tasks.parts.part import Part

if TYPE_CHECKING:
    from tlkit.tasks.base.task import Task

ECHOED = ("text", "pair", "question", "context", "choices")  # the keys of a prediction that repeat its input


def ranked_row(prediction: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the best result's `names`, and then the rest of its `top` as NAME_2, NAME_3 and so on."""
    row = {name: prediction[name] for name in names}
    for rank, other in enumerate(prediction.get("top", [])[1:], 2):
        row |= {f"{name}_{rank}": value for name, value in other.items()}
    return row


class Predicting(Part):
    foreign_length: int = 512  # the same for a checkpoint that does not say what it was trained with
    export_entries: tuple[str, ...] = ("pairs",)  # the entries of tlkit.json that an export keeps
    abstains: bool = False  # whether `decode` leaves out an answer whose score is below --min-score
    explains: bool = False  # whether it has `answer` and `support`, by which --explain weighs the words
    formats: tuple[str, ...] = ()  # the extensions that `predict --out` takes beside those of tables; "" is BRAT

    def open(self, pretrained: StoredModel, settings: Any) -> None:
        """Give a new task the labels and the state of a trained model, and the options of the job."""
        task, record = self.task, pretrained.record
        stored = record.labels if record.probe or record.outputs else None
        labels = stored or task.label_space.of_model(pretrained)
        task.label_space.take(labels, settings.label_map or {}, spelled_as=stored or pretrained.labels)
        task._configure(record.task_options)
        task.restore(record.entries())
        task.label_space.join()
        self.take_options(dict(settings))

    def take_options(self, settings: Mapping[str, Any]) -> None:
        task = self.task
        task._configure(settings)
        if settings.get("min_score") and not self.abstains:
            raise TlkitError(
                f"--min-score is for one class for each text, for entities and for relations, not for {task.name}."
            )
        if settings.get("explain") and not self.explains:
            raise TlkitError(f"--explain is for classifiers and regressors, not for {task.name}.")
        task._min_score, task._gives_confidence = settings.get("min_score") or 0.0, bool(settings.get("least_sure"))

    def options(self) -> list[Any]:
        """Return the values of the options that a prediction depends on."""
        task = self.task
        return [*(getattr(task, name) for name in task._option_names()), *[task._min_score] * bool(task._min_score)]

    def check_labels(self) -> None:
        """Refuse to predict with labels that can't be meant."""
        if names := self.task._gold_names:
            raise TlkitError(f"--label-map renames {listing(names)}; the model has {listing(self.task.labels)}.")

    def describe(self, data: Split) -> str:
        """Say in a few words how `data` will be read."""
        return f"windows of {self.task.tokens.max_length} tokens"

    def through(self) -> BaseTask:
        """Return what `predict` runs the network with, or refuse a model that can't predict."""
        return self.task

    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        """Refuse input that has two texts where the model reads one, or the reverse. None is not known."""
        if trained_on_pairs and not has_pairs:
            raise TlkitError("This model was trained on pairs of texts. Give the second with --pair or --pair-column.")
        if has_pairs and not trained_on_pairs:
            raise TlkitError("This model reads single texts, and the input has pairs. Choose one with --text-column.")

    def check_inputs(self, examples: Iterable[Example]) -> None:
        """Refuse inputs that there is nothing to predict for."""

    def sureness(self, prediction: Mapping[str, Any]) -> float | None:
        """Return how sure the model is of a prediction, for --least-sure, or None if the task can't say."""
        return None

    def with_every_label(self) -> Task:
        """Return a copy of the task that always answers, and gives the probability of every label."""
        task = copy.copy(self.task)
        task._min_score = 0.0
        task._configure({"top_k": len(task.labels)})
        return task

    def answer(self, prediction: Mapping[str, Any]) -> Any:
        """Return what an explanation of this prediction is of."""
        return None

    def support(self, prediction: Mapping[str, Any], answer: Any) -> float:
        """Return how far a prediction of `with_every_label` leans toward an answer, on a scale that has no end."""
        raise NotImplementedError

    def characters_read(self, example: Example) -> Sequence[int]:
        """Return how much the model reads of the text and of its pair."""
        return len(example.text), len(example.pair or "")

    def caveats(self, prediction: Mapping[str, Any]) -> list[str]:
        """Return what is amiss with a prediction, each as the end of the sentence "3 of 9 rows of FILE ..."."""
        return (
            [f"were cut to {self.task.tokens.max_length} tokens (--max-length)."] if prediction.get("truncated") else []
        )

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        """Return what a table adds to the input's columns: at least one row, of plain values."""
        return [{name: value for name, value in prediction.items() if name not in ECHOED}]

    def tagged_words(self, prediction: dict[str, Any]) -> tuple[list[str], list[str]]:
        """Return the words and the tags of a prediction, for a task with a label for each word."""
        return prediction["words"], prediction["tags"]
