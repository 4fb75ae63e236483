"""One class for each text or pair."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from tlkit.console import say
from tlkit.data.examples import Example, Split
from tlkit.data.labels import are_placeholders, match_names, positive_class, sorted_labels
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.metrics.scoring import built_in
from tlkit.models.heads import load_with_labels
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.class_numbers import better_numbering
from tlkit.tasks.sequence import SequenceTask
from tlkit.tasks.task import ranked_row


class Classify(SequenceTask):
    name = "classify"
    shape = "class"
    best_by = "macro_f1"
    options: tuple[str, ...] = ("long_text", "class_weights", "top_k")
    top_k: int | None = None
    priors: list[float] | None = None  # each class's share of the training windows; None is equal shares
    positive_label: str | None = None  # the class that `f1` is of
    # Whether the training data numbered the classes in this order. Other people's checkpoints do not say.
    has_class_numbers: bool | None = None
    _checks_numbers = False

    @classmethod
    def for_training(cls, tokens: Tokens, train: Split, pretrained: PretrainedModel) -> Self:
        found = {example.label for example in train}
        task = cls(tokens, cls.in_checkpoint_order(train.class_names or sorted_labels(found), pretrained))
        task.has_class_numbers = task.labels == train.class_names
        return task

    def learn_scoring(self, train: Split) -> None:
        if len(self.labels) == 2:
            self.positive_label = positive_class(self.labels, Counter(example.label for example in train))

    def configure(self, settings: Mapping[str, Any]) -> None:
        super().configure(settings)
        if (chosen := settings.get("positive_label")) is not None:
            if not (named := match_names([chosen], self.labels)):
                raise TlkitError(f"--positive-label {quoted(chosen)} is not one of {listing(self.labels)}.")
            self.positive_label = named[chosen]

    def observe(self, windows: Iterable[Window], count: int) -> None:
        super().observe(windows, count)
        if self.weights is None:
            self.priors = (np.maximum(self.target_counts(windows), 1) / count).tolist()

    def state(self) -> dict[str, Any]:
        return {**super().state(), "priors": self.priors}

    def scoring_state(self) -> dict[str, Any]:
        positive = {} if self.positive_label is None else {"positive_label": self.positive_label}
        return positive | {"has_class_numbers": self.has_class_numbers}

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        self.priors = record.get("priors")
        if record.get("task") == self.name and len(stored := record["labels"]) == len(self.labels):
            # Version 1 stored neither entry. It chose the positive class by name, and sorted classes with no numbers.
            self.has_class_numbers = record.get("has_class_numbers", False if stored == sorted_labels(stored) else None)
            if positive := record.get("positive_label") or (len(stored) == 2 and positive_class(stored, {})):
                self.positive_label = self.labels[stored.index(positive)]  # --label-map may have renamed it

    def load_for_training(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        keep = self.keeps_head(pretrained)
        changes["problem_type"] = "single_label_classification"
        return load_with_labels(pretrained, self.head, self.labels, keep=keep, **changes)

    @classmethod
    def label_names(cls, example: Example) -> Iterable[str]:
        return [example.label]

    strata = label_names

    @classmethod
    def rename(cls, label: str, names: Mapping[str, str]) -> str:
        return names.get(label, label)

    def align_labels(self, gold: Split) -> Split:
        places = self.label_places(gold)
        names = match_names(places, self.labels)
        indices = {str(index): label for index, label in enumerate(self.labels)}
        if not names and places.keys() <= indices.keys():
            if self.has_class_numbers is False and not are_placeholders(self.labels):
                raise TlkitError(
                    f"{gold.name} has numbers for labels, and the model has {listing(self.labels)}. Say which is "
                    f"which with --label-map, in the form {' '.join(f'{n}=NAME' for n in sorted_labels(places)[:3])}."
                )
            names, self._checks_numbers = indices, self.has_class_numbers is None
            say(f"{gold.name} has numbers for labels: {', '.join(f'{n} is {x}' for n, x in indices.items())}.")
        for label in sorted(places.keys() - names.keys()):
            example = " ".join(f"{old}={new}" for old, new in zip(self.labels, sorted(places), strict=False))
            remedy = (
                f" Say what each stands for with --label-map, in the form {example}."
                if are_placeholders(self.labels)
                else f"{suggestion(label, self.labels)} Correct it, or rename labels with --label-map OLD=NEW."
            )
            raise TlkitError(
                f"{places[label]}: the label {quoted(label)} is not one of the model's: {listing(self.labels)}.{remedy}"
            )
        gold = gold.relabelled(lambda example: names[example.label])
        if self.positive_label is None:  # Someone else's model does not say which class was rarer in its training.
            self.learn_scoring(gold)
        return gold

    def check_scored(self, predictions: list[Any], gold: Split) -> None:
        inputs = self.metric_inputs(predictions, [example.label for example in gold])
        if self._checks_numbers and (better := better_numbering(*inputs, len(self.labels))):
            names = shlex.join(f"{number}={self.labels[index]}" for number, index in better.items())
            raise TlkitError(
                f"The numbers in {gold.name} do not seem to follow the model's order, {listing(self.labels)}. Say "
                f"which is which with --label-map. What fits its predictions best is --label-map {names}."
            )

    def target(self, label: str) -> int:
        return self.index[label]

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        probabilities = outputs[0][0] if len(outputs) == 1 else self._combined(np.concatenate(outputs))
        best = int(probabilities.argmax())
        found = {**self.echo(example), "label": self.labels[best], "score": float(probabilities[best])}
        return found | self.top(probabilities, self.top_k)

    def _combined(self, by_window: np.ndarray) -> np.ndarray:
        """The windows' geometric mean, with the classes' shares counted once.

        A window that says nothing gives just those shares, and many such would outvote the one that decides.
        """
        prior = np.log(self.priors or 1.0)
        evidence = np.log(np.maximum(by_window, 1e-30)) - prior
        return softmax((prior + evidence.sum(0)) / len(by_window))

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [ranked_row(prediction, ("label", "score"))]

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [self.index[prediction["label"]] for prediction in predictions], [self.index[name] for name in gold]

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        positive = None if self.positive_label is None else self.index[self.positive_label]
        return built_in("Classification", *self.metric_inputs(predictions, gold), names=self.labels, positive=positive)
