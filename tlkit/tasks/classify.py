"""One class for each text or pair."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from tlkit.config.fields import Settings
from tlkit.console import say
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.labels import are_placeholders, match_names, positive_class, sorted_labels
from tlkit.data.tables import kinds
from tlkit.data.tables.cells import SeveralLabels
from tlkit.data.text.windows import Window
from tlkit.engine.task import BaseTask
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.metrics.calibration import calibration_error, coverage_curve, logit_scale
from tlkit.metrics.tallies import (
    Item,
    Row,
    Tally,
    label_tally,
    one_label_scores,
)
from tlkit.reports.pages import Section
from tlkit.reports.tables import cell
from tlkit.tasks.base.class_weights import (
    ClassOptions,
    ClassPredictOptions,
    ClassProbeOptions,
    WeightedClasses,
)
from tlkit.tasks.base.sequence import LongTextOptions, SequenceTask
from tlkit.tasks.base.task import Task, TrainingData, ranked_row
from tlkit.tasks.base.tfidf import fit_tfidf
from tlkit.tasks.class_numbers import better_numbering
from tlkit.tasks.few_shot import class_counts, class_sample, is_few_shot, trains_by_layer
from tlkit.tasks.multilabel import MultiLabel

if TYPE_CHECKING:
    import torch

    from tlkit.models.pretrained import PretrainedModel


MIN_SCORES = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class MultiLabelFlag(Settings):
    multi_label: bool = Field(False, description="A text may have any number of labels. Lists of several imply it.")


class ClassifierOptions(LongTextOptions):
    few_shot: bool | None = Field(
        None,
        description="Pool by the mean, and start the head from each class's mean. Default: with few labels a class.",
    )
    calibrate: bool = Field(True, description="Scale the logits so that scores on dev are true probabilities.")

    @model_validator(mode="after")
    def _few_shot_trains_every_layer(self) -> Self:
        if self.few_shot and trains_by_layer(dict(self)):
            raise ValueError(
                "--few-shot trains every layer as it is. Leave out the flags for LoRA, freezing and new layers."
            )
        return self


class ClassifyOptions(ClassOptions, ClassifierOptions):
    pass


def _has_one_label_a_row(read: Callable[[], Split]) -> bool:
    try:
        class_counts(read())
    except SeveralLabels:
        return False
    return True


class SoftLabel(str):
    """A teacher's likeliest class, with its probability of each."""

    probabilities: dict[str, float]


class _Probabilities(BaseTask):
    """Gives a classifier's probability of every class, whatever its `decode` makes of them."""

    def __init__(self, task: Classify) -> None:
        self.task = task

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return self.task.encode(examples, training=training)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> np.ndarray:
        return self.task.probabilities(outputs)


class Classify(SequenceTask, WeightedClasses):
    """One class, or any number of classes, for each text or pair of texts."""

    name = "classify"
    label_kind = kinds.CLASS
    best_by = "macro_f1"
    lower_is_better = ("ece",)
    abstains = can_be_taught = True
    Options = ClassifyOptions
    PredictOptions: ClassVar[type[Settings]] = ClassPredictOptions
    ProbeOptions = ClassProbeOptions
    DataOptions = MultiLabelFlag
    top_k: int | None = None
    priors: list[float] | None = None  # each class's share of the training windows; None is equal shares
    positive_label: str | None = None  # the class that `f1` is of
    # Whether the training data numbered the classes in this order. Other people's checkpoints do not say.
    has_class_numbers: bool | None = None
    _checks_numbers = False
    few_shot = calibrate = False
    _has_soft_targets = False
    _new_classes: Sequence[int] = ()  # those whose outputs are to start from their mean vectors
    _expected_scale: float | None = None  # of the logits, where no dev set can calibrate them

    @classmethod
    def option_names(cls) -> list[str]:
        """Leave out the options that no prediction depends on, as unfinished predictions are known by these."""
        return [name for name in super().option_names() if name not in ("few_shot", "calibrate")]

    @classmethod
    def for_data(cls, settings: Settings, read_train: Callable[[LabelKind], Split]) -> type[Task]:
        """The task is multi-label where --multi-label says so, or a row of train has a list of several labels."""
        if not getattr(settings, "multi_label", False) and _has_one_label_a_row(lambda: read_train(cls.label_kind)):
            return cls
        if cls is not Classify:
            raise TlkitError(f"A text has several labels here, so {cls.__qualname__} should subclass MultiLabel.")
        return MultiLabel

    def initialize(self, data: TrainingData) -> None:
        names = data.train.class_names or sorted_labels(class_counts(data.train))
        self.labels = self.in_checkpoint_order(names, data.pretrained)
        self.has_class_numbers = self.labels == data.train.class_names
        self._choose_positive(data.all_train or data.train)  # so that it is the same in every fold
        super().initialize(data)
        self.few_shot, self.calibrate = is_few_shot(data), data.settings.get("calibrate", False)
        self._has_soft_targets = bool(data.settings.get("teacher"))
        windows = data.windows(self)
        self.weigh_targets(windows)
        if self.weights is None:
            self.priors = (np.maximum(self.target_counts(windows), 1) / len(windows)).tolist()

    def _choose_positive(self, split: Split) -> None:
        if len(self.labels) == 2:
            self.positive_label = positive_class(self.labels, class_counts(split))

    def configure(self, settings: Mapping[str, Any]) -> None:
        super().configure(settings)
        if (chosen := settings.get("positive_label")) is not None:
            if not (named := match_names([chosen], self.labels)):
                raise TlkitError(f"--positive-label {quoted(chosen)} is not one of {listing(self.labels)}.")
            self.positive_label = named[chosen]

    def state(self) -> dict[str, Any]:
        return {**super().state(), "priors": self.priors}

    def record_entries(self) -> dict[str, Any]:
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

    def join_labels(self) -> None:
        super().join_labels()
        if self.joins is not None:
            self.priors, self.positive_label = self.priors and (self.priors @ self.joins).tolist(), None
            self.has_class_numbers = False

    def chosen_settings(self) -> dict[str, Any]:
        return {"few_shot": self.few_shot}

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        from tlkit.models.heads.mean_pooling import pool_by_mean
        from tlkit.models.heads.output import load_with_labels

        kept, changes["problem_type"] = self.kept_rows(pretrained), "single_label_classification"
        model = load_with_labels(pretrained, self.head, self.labels, kept=kept, **changes)
        if self.few_shot and not kept:
            pool_by_mean(model)
        if (self.few_shot or kept) and not self._has_soft_targets:
            self._new_classes = [index for index in range(len(self.labels)) if index not in kept]
        return model

    def start_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], Any]) -> None:
        from tlkit.models.heads.output import output_layer
        from tlkit.models.heads.prototypes import expected_logit_scale, start_from_means

        if self._new_classes:
            vectors = head_inputs(sample := class_sample(windows)).float()
            targets = vectors.new_tensor([int(np.asarray(x.targets)[0]) for x in sample], dtype=int)
            start_from_means(output_layer(model), vectors, targets, list(self._new_classes))
            if len(self._new_classes) == len(self.labels):
                self._expected_scale = expected_logit_scale(vectors, targets)

    def logit_scale(self, predict_dev: Callable[[BaseTask], Iterable[Any]] | None) -> float | None:
        if not (self.calibrate and predict_dev):
            return self._expected_scale if self.calibrate else None
        results = [(x.prediction, self.index[x.example.label]) for x in predict_dev(_Probabilities(self))]
        probabilities, gold = map(np.array, zip(*results, strict=True))
        return logit_scale(np.log(np.maximum(probabilities, 1e-38), dtype=np.float64), gold)

    @classmethod
    def label_names(cls, example: Example) -> Iterable[str]:
        return [example.label]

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
        gold = gold.relabelled(lambda example: names[example.label], by=names)
        if self.positive_label is None:  # Someone else's model does not say which class was rarer in its training.
            self._choose_positive(gold)
        return gold

    def check_alignment(self, predictions: list[Any], gold: Split) -> None:
        inputs = self.metric_inputs(predictions, [example.label for example in gold])
        if self._checks_numbers and (better := better_numbering(*inputs, len(self.labels))):
            names = shlex.join(f"{number}={self.labels[index]}" for number, index in better.items())
            raise TlkitError(
                f"The numbers in {gold.name} do not seem to follow the model's order, {listing(self.labels)}. Say "
                f"which is which with --label-map. What fits its predictions best is --label-map {names}."
            )

    @classmethod
    def taught(cls, example: Example, prediction: dict[str, Any], names: Mapping[str, str]) -> Example:
        probabilities = defaultdict[str, float](float)
        for guess in prediction["top"]:
            probabilities[cls.rename(guess["label"], names)] += guess["score"]
        label = SoftLabel(max(probabilities, key=probabilities.__getitem__))
        label.probabilities = dict(probabilities)
        return replace(example, label=label)

    def target(self, label: str) -> Any:
        """Return the class's number or, for a student, a probability for each class."""
        if not self._has_soft_targets:
            return self.index[label]
        given = getattr(label, "probabilities", {label: 1.0})
        probabilities = np.array([given.get(name, 0) for name in self.labels], np.float32)
        return probabilities / probabilities.sum()

    def target_counts(self, windows: WindowStore) -> np.ndarray:
        if not self._has_soft_targets:
            return super().target_counts(windows)
        return np.sum([x.reshape(-1, len(self.labels)).sum(0, dtype=float) for x in windows.values("targets")], 0)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return super().loss(outputs, targets.view_as(outputs) if self._has_soft_targets else targets)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        probabilities = self.probabilities(outputs)
        best = int(probabilities.argmax())
        score = float(probabilities[best])
        fields = {**self.echo(example), "label": None if score < self.min_score else self.labels[best], "score": score}
        return fields | self.top(probabilities, self.top_k)

    def probabilities(self, outputs: list[np.ndarray]) -> np.ndarray:
        return outputs[0][0] if len(outputs) == 1 else self._combined(np.concatenate(outputs))

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return prediction["score"]

    def _combined(self, by_window: np.ndarray) -> np.ndarray:
        """Return the windows' geometric mean, with the classes' shares counted once.

        A window that says nothing gives just those shares, and many such would outvote the one that decides.
        """
        from scipy.special import softmax

        prior = np.log(self.priors or 1.0)
        evidence = np.log(np.maximum(by_window, 1e-30)) - prior
        return softmax((prior + evidence.sum(0)) / len(by_window))

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [ranked_row(prediction, ("label", "score"))]

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [self.index[prediction["label"]] for prediction in predictions], [self.index[name] for name in gold]

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        from tlkit.metrics.scores import class_scores

        positive = None if self.positive_label is None else self.index[self.positive_label]
        predicted, expected = self.metric_inputs(predictions, gold)
        scores = class_scores(predicted, expected, names=self.labels, positive=positive)
        ece = calibration_error(
            [prediction["score"] for prediction in predictions], np.equal(predicted, expected).tolist()
        )
        return {name: x for name, x in scores.items() if name != "by_class"} | {
            "ece": ece,
            "by_class": scores["by_class"],
        }

    def perfect(self, label: Any) -> dict[str, Any]:
        return {"label": label, "score": 1.0}

    def classic_baseline(self, train: Split) -> Callable[[Split], list[Any]]:
        predict = fit_tfidf(train, lambda example: [self.index[example.label]], len(self.labels))
        return lambda split: [{"label": self.labels[row.argmax()], "score": float(row.max())} for row in predict(split)]

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        return {Item(row["label"], 0)}, {Item(row["gold"], 0)}

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return label_tally(list(map(cls.items, rows)), one_label_scores, positive)

    @classmethod
    def show_error(cls, row: Row) -> dict[str, Any]:
        return {"gold": row["gold"], "predicted": row["label"]}

    @classmethod
    def report_sections(cls, rows: Sequence[Row]) -> list[Section]:
        curve = coverage_curve(
            [row["score"] for row in rows], [row["label"] == row["gold"] for row in rows], MIN_SCORES
        )
        table = [
            ["--min-score", "share answered", "accuracy of those"],
            *([f"{at:g}", cell(x), cell(y)] for at, x, y in curve),
        ]
        note = "`predict --min-score` gives no label where the model is less sure than that."
        return [
            Section("Accuracy against coverage on dev", [note], [table]),
            cls.confusion_section(rows),
            *super().report_sections(rows),
        ]
