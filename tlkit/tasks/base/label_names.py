"""The part of a task that matches the names of labels between data and checkpoints."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from tlkit.console import say, warn
from tlkit.data.cache import remembered
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.labels import are_placeholders, match_names
from tlkit.data.tag_spellings import numbered_tags
from tlkit.data.tags import TAG
from tlkit.errors import TlkitError, listing

if TYPE_CHECKING:
    from tlkit.models.pretrained import Head, PretrainedModel
    from tlkit.models.stored import StoredModel


class LabelNames:
    head: ClassVar[Head]
    label_kind: ClassVar[LabelKind]
    gold_names: Mapping[str, str] = {}  # --label-map, where it renames the gold data's labels and not the model's

    @property
    def labels(self) -> list[str]:
        """The names of the classes, tags or types. `index` has the number of each."""
        return self._labels

    @labels.setter
    def labels(self, labels: list[str]) -> None:
        self._labels, self.index = labels, {label: index for index, label in enumerate(labels)}

    @property
    def outputs(self) -> list[str]:
        """The name of each of the head's outputs. Most tasks have one for each label."""
        return self.labels

    @classmethod
    def label_names(cls, example: Example) -> Iterable[str]:
        """Return the classes or entity types in an example's label."""
        return ()

    @classmethod
    def rename(cls, label: Any, names: Mapping[str, str]) -> Any:
        """Return a label with its classes or entity types renamed."""
        return label

    @classmethod
    @remembered
    def label_places(cls, split: Split) -> dict[str, str]:
        """Return each class or entity type of a split, with the place where it first occurs."""
        places: dict[str, str] = {}
        for example in split:
            for name in cls.label_names(example) if example.label is not None else ():
                places.setdefault(name, example.where)
        return places

    @classmethod
    def model_labels(cls, pretrained: StoredModel) -> list[str]:
        """Return the labels of a checkpoint's head as this task spells them."""
        return pretrained.labels if cls.head in ("sequence", "token", "own") else []

    @classmethod
    def model_outputs(cls, pretrained: StoredModel) -> list[str]:
        """Return the outputs of a checkpoint's head as this task spells them."""
        return cls.model_labels(pretrained)

    @classmethod
    def renamable(cls, labels: list[str]) -> set[str]:
        """Return the names in a model's labels that --label-map can change."""
        return set(labels)

    @classmethod
    def renamed_outputs(cls, labels: list[str], names: Mapping[str, str]) -> list[str]:
        return [names.get(label, label) for label in labels]

    def take_labels(self, labels: list[str], label_map: Mapping[str, str], spelled_as: list[str]) -> None:
        """Take a trained model's labels. `label_map` renames them if it can, and is else kept for the gold data."""
        spelled = dict(zip(spelled_as, labels, strict=False))
        numbers = numbered_tags(label_map) if self.label_kind.entities else {}  # The readers name those.
        names = {spelled.get(old, old): new for old, new in label_map.items() if old not in numbers or old in spelled}
        self.gold_names = {} if names.keys() <= self.renamable(labels) else names
        self.labels = labels if self.gold_names else self.renamed_outputs(labels, names)

    def align_labels(self, gold: Split) -> Split:
        """Return gold data with its labels spelled as the model's, or refuse labels that can't be matched."""
        return gold

    def check_alignment(self, predictions: list[Any], gold: Split) -> None:
        """Refuse a score if the predictions show that `align_labels` matched the labels wrongly."""

    def align_known_labels(self, gold: Split, known: list[str], noun: str, example: str) -> Split:
        """Align the labels of a task in which a name that the model lacks can count as missed."""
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
        return gold.relabelled(lambda example: self.rename(example.label, names), by=(type(self), names))

    @classmethod
    def in_checkpoint_order(cls, labels: list[str], pretrained: PretrainedModel) -> list[str]:
        """Put `labels` in the order of the checkpoint's head if it has just these, so that the head can be kept."""
        matched = list(match_names(cls.model_labels(pretrained), labels).values())
        same = pretrained.head == cls.head and len(pretrained.labels) == len(set(matched)) == len(labels)
        return matched if same else labels

    def _warn_of_lost_labels(self, pretrained: PretrainedModel) -> None:
        old, new = (self.renamable(labels) for labels in (self.model_labels(pretrained), self.labels))
        lost = old - match_names(old, list(new)).keys() - {""}
        if names := sorted(name for name in lost if not (self.label_kind.entities and TAG.fullmatch(name))):
            warn(
                f"{pretrained.name} has the labels {listing(names, 50)}, and the training data has none of those, so "
                "the new model drops them. To keep a label, add examples of it."
            )

    def kept_rows(self, pretrained: PretrainedModel) -> dict[int, int]:
        """Map each output that the checkpoint's head has too to its row there, and say what becomes of that head."""
        old, outputs = self.model_outputs(pretrained) if pretrained.head == self.head else [], self.outputs
        shared = match_names(outputs, old)
        kept = {at: old.index(shared[name]) for at, name in enumerate(outputs) if name in shared}
        is_whole = len(kept) == len(old) == len(outputs)
        if not is_whole and (shared.keys() <= {"O"} or all(name.isdecimal() for name in shared)):
            kept = {}  # Two sets of numbered classes, or of entity tags, share these whatever they are about.
        if shared.keys() - {"O"} and not is_whole:
            self._warn_of_lost_labels(pretrained)
        if kept and not is_whole:
            known = match_names(self.labels, self.model_labels(pretrained))
            new = [label for label in self.labels if label not in known]
            say(f"Keeping the head's weights for {len(known):,} labels. New labels: {listing(new)}.")
        elif not kept and pretrained.head in ("sequence", "token"):
            say(f"Training a new head for {listing(self.labels)}: the model's is for {listing(pretrained.labels)}.")
        return kept
