"""Matching a classifier's classes with those of gold data, which may be numbers."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

from tlkit.console import say
from tlkit.data.examples import Split
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.labels import are_placeholders, match_names, sorted_labels
from tlkit.tasks.classify.class_numbers import better_numbering
from tlkit.tasks.parts.label_space import LabelSpace

if TYPE_CHECKING:
    from tlkit.tasks.classify.task import Classify


class ClassifyLabels(LabelSpace):
    task: Classify

    def join(self) -> None:
        super().join()
        if (joins := self.task._joins) is not None:
            self.task.priors = self.task.priors and (self.task.priors @ joins).tolist()
            self.task.positive_label, self.task.has_class_numbers = None, False

    def align(self, gold: Split) -> Split:
        places = self.places(gold)
        names = match_names(places, self.task.labels)
        indices = {str(index): label for index, label in enumerate(self.task.labels)}
        if not names and places.keys() <= indices.keys():
            if self.task.has_class_numbers is False and not are_placeholders(self.task.labels):
                raise TlkitError(
                    f"{gold.name} has numbers for labels, and the model has {listing(self.task.labels)}. Say which is "
                    f"which with --label-map, in the form {' '.join(f'{n}=NAME' for n in sorted_labels(places)[:3])}."
                )
            names, self.task._checks_numbers = indices, self.task.has_class_numbers is None
            say(f"{gold.name} has numbers for labels: {', '.join(f'{n} is {x}' for n, x in indices.items())}.")
        for label in sorted(places.keys() - names.keys()):
            example = " ".join(f"{old}={new}" for old, new in zip(self.task.labels, sorted(places), strict=False))
            remedy = (
                f" Say what each stands for with --label-map, in the form {example}."
                if are_placeholders(self.task.labels)
                else f"{suggestion(label, self.task.labels)} Correct it, or rename labels with --label-map OLD=NEW."
            )
            known = listing(self.task.labels)
            raise TlkitError(f"{places[label]}: the label {quoted(label)} is not one of the model's: {known}.{remedy}")
        gold = gold.relabelled(lambda example: names[example.label], by=names)
        if self.task.positive_label is None:  # Someone else's model does not say which class was rarer in its training.
            self.task._choose_positive(gold)
        return gold

    def check_alignment(self, predictions: list[Any], gold: Split) -> None:
        if not self.task._checks_numbers:
            return
        answered = [(x, example.label) for x, example in zip(predictions, gold, strict=True) if x["label"] is not None]
        inputs = self.task.scoring.metric_inputs([x for x, _ in answered], [label for _, label in answered])
        if answered and (better := better_numbering(*inputs, len(self.task.labels))):
            names = shlex.join(f"{number}={self.task.labels[index]}" for number, index in better.items())
            raise TlkitError(
                f"The numbers in {gold.name} do not seem to follow the model's order, {listing(self.task.labels)}. Say "
                f"which is which with --label-map. What fits its predictions best is --label-map {names}."
            )
