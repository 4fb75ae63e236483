"""A task's labels: their names, and how those of the data are matched with a checkpoint's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.console import say, warn
from tlkit.data.cache import remembered
from tlkit.data.examples import Example, Split
from tlkit.data.tagging.spellings import numbered_tags
from tlkit.data.tagging.tags import TAG
from tlkit.errors import TlkitError, listing
from tlkit.labels import are_placeholders, match_names
from tlkit.models.stored import StoredModel, head_name
from tlkit.tasks.parts.part import Part

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel


@remembered
def _places(task_class: Any, split: Split) -> dict[str, str]:
    places: dict[str, str] = {}
    names = task_class.label_space.names
    for example in split:
        for name in names(example) if example.label is not None else ():
            places.setdefault(name, example.where)
    return places


class LabelSpace(Part):
    @property
    def index(self) -> dict[str, int]:
        """The number of each label."""
        return self.task._index

    @property
    def gold_names(self) -> Mapping[str, str]:
        """--label-map, where it renames the gold data's labels and not the model's."""
        return self.task._gold_names

    def names(self, example: Example) -> Iterable[str]:
        """Return the classes or entity types in an example's label."""
        kind = self.task.label_kind
        return [example.label] if kind.one_class else example.label if kind.named and not kind.entities else ()

    def rename(self, label: Any, names: Mapping[str, str]) -> Any:
        """Return a label with its classes or entity types renamed."""
        return names.get(label, label) if self.task.label_kind.one_class else label

    def places(self, split: Split) -> dict[str, str]:
        """Return each class or entity type of a split, with the place where it first occurs."""
        return _places(self.task_class, split)

    def of_model(self, pretrained: StoredModel) -> list[str]:
        """Return the labels of a checkpoint's head as this task spells them."""
        return pretrained.labels if self.task.head in ("sequence", "token") or pretrained.record.head else []

    def outputs_of_model(self, pretrained: StoredModel) -> list[str]:
        """Return the outputs of a checkpoint's head as this task spells them."""
        return self.of_model(pretrained)

    def renamable(self, labels: list[str]) -> set[str]:
        """Return the names in a model's labels that --label-map can change."""
        return set(labels)

    def renamed_outputs(self, labels: list[str], names: Mapping[str, str]) -> list[str]:
        return [names.get(label, label) for label in labels]

    def named_when_read(self, label_map: Mapping[str, str]) -> Mapping[str, str]:
        """Return the part of --label-map that the readers apply themselves: the names of numbered entity tags."""
        return numbered_tags(label_map) if self.task.label_kind.entities else {}

    def take(self, labels: list[str], label_map: Mapping[str, str], spelled_as: list[str]) -> None:
        """Take a trained model's labels. `label_map` renames them if it can, and is else kept for the gold data."""
        spelled = dict(zip(spelled_as, labels, strict=False))
        numbers = self.named_when_read(label_map)
        names = {spelled.get(old, old): new for old, new in label_map.items() if old not in numbers or old in spelled}
        self.task._gold_names = {} if names.keys() <= self.renamable(labels) else names
        self.task.labels = labels if self.task._gold_names else self.renamed_outputs(labels, names)

    def align(self, gold: Split) -> Split:
        """Return gold data with its labels spelled as the model's, or refuse labels that can't be matched."""
        return gold

    def check_alignment(self, predictions: list[Any], gold: Split) -> None:
        """Refuse a score if the predictions show that `align_labels` matched the labels wrongly."""

    def align_known(self, gold: Split, known: list[str], noun: str, example: str) -> Split:
        """Align the labels of a task in which a name that the model lacks can count as missed."""
        places = self.places(gold)
        names = match_names(places, known)
        if places and not names:
            hint = (
                " The model's labels are only placeholders, with no names."
                if are_placeholders(self.task.labels)
                else ""
            )
            raise TlkitError(
                f"{gold.name} has the {noun} {listing(sorted(places))}, and the model has {listing(known)}.{hint} "
                f"Match them with --label-map, in the form {example}."
            )
        if unknown := sorted(places.keys() - names.keys()):
            warn(f"{places[unknown[0]]}: the model lacks the {noun} {listing(unknown)}, so these count as missed.")
        return gold.relabelled(lambda example: self.rename(example.label, names), by=(self.task_class, names))

    def in_checkpoint_order(self, labels: list[str], pretrained: PretrainedModel) -> list[str]:
        """Put `labels` in the order of the checkpoint's head if it has just these, so that the head can be kept."""
        matched = list(match_names(self.of_model(pretrained), labels).values())
        same = pretrained.head == head_name(self.task.head) and len(pretrained.labels) == len(set(matched)) == len(
            labels
        )
        return matched if same else labels

    def _warn_of_lost_labels(self, pretrained: PretrainedModel) -> None:
        old, new = (self.renamable(labels) for labels in (self.of_model(pretrained), self.task.labels))
        lost = old - match_names(old, list(new)).keys() - {""}
        if names := sorted(name for name in lost if not (self.task.label_kind.entities and TAG.fullmatch(name))):
            warn(
                f"{pretrained.name} has the labels {listing(names, 50)}, and the training data has none of those, so "
                "the new model drops them. To keep a label, add examples of it."
            )

    def kept_rows(self, pretrained: PretrainedModel) -> dict[int, int]:
        """Map each output that the checkpoint's head has too to its row there, and say what becomes of that head."""
        old, outputs = (
            self.outputs_of_model(pretrained) if pretrained.head == head_name(self.task.head) else [],
            self.task.outputs,
        )
        shared = match_names(outputs, old)
        kept = {at: old.index(shared[name]) for at, name in enumerate(outputs) if name in shared}
        is_whole = len(kept) == len(old) == len(outputs)
        if not is_whole and (shared.keys() <= {"O"} or all(name.isdecimal() for name in shared)):
            kept = {}  # Two sets of numbered classes, or of entity tags, share these whatever they are about.
        if shared.keys() - {"O"} and not is_whole:
            self._warn_of_lost_labels(pretrained)
        if kept and not is_whole:
            known = match_names(self.task.labels, self.of_model(pretrained))
            new = [label for label in self.task.labels if label not in known]
            say(f"Keeping the head's weights for {len(known):,} labels. New labels: {listing(new)}.")
        elif not kept and (pretrained.head in ("sequence", "token") or pretrained.record.head):
            before = listing(pretrained.record.labels or pretrained.labels)
            say(f"Training a new head for {listing(self.task.labels)}: the model's existing head is for {before}.")
        return kept

    def join(self) -> None:
        """Make one label of the outputs that have one name, as --label-map may give them."""
        names = list(dict.fromkeys(self.task.labels))
        if len(names) < len(self.task.labels) and self.task.activation == "softmax":
            self.task._joins, self.task.labels = np.equal.outer(self.task.labels, names).astype(np.float32), names
