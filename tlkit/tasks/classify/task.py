"""The task `classify`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tlkit.config.fields import Settings
from tlkit.console import say
from tlkit.data.examples import Example, Split
from tlkit.data.tables import kinds
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError, listing, quoted
from tlkit.labels import match_names, positive_class, sorted_labels
from tlkit.metrics.tallies import (
    Item,
    Row,
    Tally,
    label_tally,
    one_label_scores,
)
from tlkit.tasks.base.class_weights import (
    ClassPredictOptions,
    WeightedClasses,
)
from tlkit.tasks.base.sequence import (
    SequenceTask,
)
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.classify.few_shot import class_counts, suits_few_shot
from tlkit.tasks.classify.labels import ClassifyLabels
from tlkit.tasks.classify.options import ClassifyOptions
from tlkit.tasks.classify.results import ClassifyBaselines, ClassifyPredicting, ClassifyReport, ClassifyScoring
from tlkit.tasks.classify.training import ClassifyCalibration, ClassifyTraining

if TYPE_CHECKING:
    import torch

    from tlkit.models.pretrained import PretrainedModel


class SoftLabel(str):
    """A teacher's likeliest class, with its probability of each."""

    probabilities: dict[str, float]


class Classify(SequenceTask, WeightedClasses):
    """One class, or any number of classes, for each text or pair of texts."""

    name = "classify"
    label_kind = kinds.CLASS
    best_by = "macro_f1"
    lower_is_better = ("ece",)
    Options = ClassifyOptions
    PredictOptions: ClassVar[type[Settings]] = ClassPredictOptions
    top_k: int | None = None
    priors: list[float] | None = None  # each class's share of the training windows; None is equal shares
    positive_label: str | None = None  # the class that `f1` is of
    # Whether the training data numbered the classes in this order. Other people's checkpoints do not say.
    has_class_numbers: bool | None = None
    _checks_numbers = False
    few_shot = calibrate = fit_head = out_of_fold = False
    _has_soft_targets = _has_weights = False
    _windows = 0  # that it is trained on
    _new_classes: Sequence[int] = ()  # those whose outputs are to start from frozen vectors
    _expected_scale: Callable[[], float | None] | None = None  # of the logits, where no dev set can calibrate them
    label_space = ClassifyLabels()
    training = ClassifyTraining()
    scoring = ClassifyScoring()
    predicting = ClassifyPredicting()
    report = ClassifyReport()
    baselines = ClassifyBaselines()
    calibration = ClassifyCalibration()

    @classmethod
    def _option_names(cls) -> list[str]:
        """Leave out the options that no prediction depends on, as unfinished predictions are known by these."""
        return [x for x in super()._option_names() if x not in ("few_shot", "fit_head", "calibrate", "out_of_fold")]

    def initialize(self, data: TrainingData) -> None:
        settings, labelled, is_decoder = data.settings, data.all_train or data.train, data.pretrained.is_decoder
        self._has_soft_targets = bool(settings.get("teacher"))
        names = data.train.class_names or sorted_labels(self.label_space.places(data.train) | class_counts(labelled))
        self.labels = self.label_space.in_checkpoint_order(names, data.pretrained)
        self.has_class_numbers = self.labels == data.train.class_names and not settings.get("labels")
        self._choose_positive(labelled)  # so that it is the same in every fold
        super().initialize(data)
        self.few_shot = self.training.is_few_shot(settings, labelled, is_decoder)
        if not self.few_shot and suits_few_shot(settings, labelled, is_decoder):
            say("There are few labels for each class, so adding --few-shot is likely to give a better model.")
        self.calibrate, self._has_weights = settings.get("calibrate", False), data.has_weights
        windows = data.windows(self)
        self._windows, self.fit_head = len(windows), settings.get("fit_head", False)
        self.out_of_fold = data.is_out_of_fold
        self.weigh_targets(windows)
        if self.weights is None:
            self.priors = (np.maximum(counts := self.target_counts(windows), 1) / counts.sum()).tolist()

    def _choose_positive(self, split: Split) -> None:
        if len(self.labels) == 2:
            self.positive_label = positive_class(self.labels, class_counts(split))

    def _configure(self, settings: Mapping[str, Any]) -> None:
        super()._configure(settings)
        if (chosen := settings.get("positive_label")) is not None:
            if not (named := match_names([chosen], self.labels)):
                raise TlkitError(f"--positive-label {quoted(chosen)} is not one of {listing(self.labels)}.")
            self.positive_label = named[chosen]

    def state(self) -> dict[str, Any]:
        return {**super().state(), "priors": self.priors}

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        self.priors = record.get("priors")
        if record.get("task") == self.name and len(stored := record["labels"]) == len(self.labels):
            self.has_class_numbers = record["has_class_numbers"]
            if positive := record.get("positive_label"):
                self.positive_label = self.labels[stored.index(positive)]  # --label-map may have renamed it

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        from tlkit.models.heads.mean_pooling import pool_by_mean
        from tlkit.models.heads.output import load_with_labels

        kept, changes["problem_type"] = self.label_space.kept_rows(pretrained), "single_label_classification"
        model = load_with_labels(pretrained, self.head, self.labels, kept=kept, **changes)
        if self.few_shot and not kept:
            model = pool_by_mean(model, passes_on=self.fit_head)
        if (self.few_shot or kept) and not self._has_soft_targets:
            self._new_classes = [index for index in range(len(self.labels)) if index not in kept]
        return model

    @classmethod
    def taught(cls, example: Example, prediction: dict[str, Any], names: Mapping[str, str]) -> Example:
        probabilities = defaultdict[str, float](float)
        for guess in prediction["top"]:
            probabilities[cls.label_space.rename(guess["label"], names)] += guess["score"]
        label = SoftLabel(max(probabilities, key=probabilities.__getitem__))
        label.probabilities = dict(probabilities)
        return replace(example, label=label)

    def target(self, label: str) -> Any:
        """Return the class's number, with its weight where rows have those. A student gets a probability for each."""
        if self._has_weights:
            return np.array([self._index[label], getattr(label, "weight", 1)], np.float32)
        if not self._has_soft_targets:
            return self._index[label]
        given = getattr(label, "probabilities", {label: 1.0})
        probabilities = np.array([given.get(name, 0) for name in self.labels], np.float32)
        return probabilities / probabilities.sum()

    def target_counts(self, windows: WindowStore) -> np.ndarray:
        if self._has_weights:
            numbers, weights = np.concatenate(list(windows.values("targets"))).reshape(-1, 2).T
            return np.bincount(numbers.astype(int), weights, len(self.labels))
        if not self._has_soft_targets:
            return super().target_counts(windows)
        return np.sum([x.reshape(-1, len(self.labels)).sum(0, dtype=float) for x in windows.values("targets")], 0)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if self._has_weights:
            numbers, weights = targets.view(-1, 2).T
            return super().loss(outputs, numbers.long()) * weights
        return super().loss(outputs, targets.view_as(outputs) if self._has_soft_targets else targets)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        probabilities = self.probabilities(outputs)
        best = int(probabilities.argmax())
        score = float(probabilities[best])
        fields = {**self.echo(example), "label": None if score < self._min_score else self.labels[best], "score": score}
        return fields | self.top(probabilities, self.top_k) if self.top_k else fields

    def probabilities(self, outputs: list[np.ndarray]) -> np.ndarray:
        return outputs[0][0] if len(outputs) == 1 else self._combined(np.concatenate(outputs))

    def _combined(self, by_window: np.ndarray) -> np.ndarray:
        """Return the windows' geometric mean, with the classes' shares counted once.

        A window that says nothing gives just those shares, and many such would outvote the one that decides.
        """
        from scipy.special import softmax

        prior = np.log(self.priors or 1.0)
        evidence = np.log(np.maximum(by_window, 1e-30)) - prior
        return softmax((prior + evidence.sum(0)) / len(by_window))

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        return set() if row["label"] is None else {Item(row["label"], 0)}, {Item(row["gold"], 0)}

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return label_tally(list(map(cls.items, rows)), one_label_scores, positive)
