"""Any number of classes for each text or pair."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.data.examples import Example, Split
from tlkit.data.tables import kinds
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.errors import listing
from tlkit.labels import sorted_labels
from tlkit.metrics import tallies
from tlkit.metrics.scores import label_set_scores
from tlkit.metrics.tallies import (
    Item,
    Row,
    Tally,
    label_tally,
)
from tlkit.metrics.thresholds import UNTUNED, tuned_thresholds
from tlkit.tasks.base.class_weights import (
    ClassBaselines,
    ClassOptions,
    ClassPredictOptions,
    ClassProbeOptions,
    WeightedClasses,
)
from tlkit.tasks.base.sequence import (
    SequencePredicting,
    SequenceReport,
    SequenceScoring,
    SequenceTask,
    SequenceTraining,
)
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.base.tfidf import fit_tfidf
from tlkit.tasks.parts.calibration import Calibration
from tlkit.tasks.parts.label_space import LabelSpace
from tlkit.tasks.parts.report import ItemReport, only_answer

if TYPE_CHECKING:
    import torch

    from tlkit.models.pretrained import PretrainedModel


class MultiLabelLabels(LabelSpace):
    task: MultiLabel

    def join(self) -> None:
        self.task.labels = list(self.task.thresholds)

    def rename(self, label: list[str], names: Mapping[str, str]) -> list[str]:
        return list(dict.fromkeys(names.get(name, name) for name in label))

    def align(self, gold: Split) -> Split:
        return self.align_known(gold, self.task.labels, "labels", "LABEL_0=joy")


class MultiLabelTraining(SequenceTraining):
    has_learning_curve = True
    ProbeOptions = ClassProbeOptions


class MultiLabelScoring(SequenceScoring):
    task: MultiLabel

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        names = self.task._names(gold)

        def ticks(labels: Iterable[list[str]]) -> list[list[int]]:
            return [[int(name in label) for name in names] for label in labels]

        return ticks(prediction["labels"] for prediction in predictions), ticks(gold)

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        return label_set_scores(*self.metric_inputs(predictions, gold), names=self.task._names(gold))

    def example_key(self, row: Row) -> list[Any]:
        return super().example_key(row | {"gold": sorted(row["gold"])})


class MultiLabelPredicting(SequencePredicting):
    task: MultiLabel
    export_entries = ("thresholds", "pairs")
    explains = True

    def answer(self, prediction: Mapping[str, Any]) -> str:
        return next(iter(prediction["labels"]), None) or max(prediction["scores"], key=prediction["scores"].get)

    def support(self, prediction: Mapping[str, Any], answer: str) -> float:
        score = prediction["scores"][answer]
        return math.log(max(score, 1e-30) / max(1 - score, 1e-7))

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return min(abs(score - self.task.thresholds[label]) for label, score in prediction["scores"].items())

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        scores = {f"score_{label}": score for label, score in prediction["scores"].items()}
        has_commas = any("," in label for label in self.task.labels)
        return [{"labels": prediction["labels"] if has_commas else ",".join(prediction["labels"]), **scores}]


class MultiLabelReport(ItemReport, SequenceReport):
    def confidence(self, row: Row) -> float:
        wrong = set(row["labels"]) ^ set(row["gold"])
        return max(abs((label in row["gold"]) - row["scores"].get(label, 0)) for label in wrong)

    def show_error(self, row: Row) -> dict[str, Any]:
        return {"gold": ", ".join(row["gold"]) or "(none)", "predicted": ", ".join(row["labels"]) or "(none)"}

    def collapse(self, rows: Sequence[Row]) -> str | None:
        answer = only_answer(*(Counter(tuple(sorted(row[key])) for row in rows) for key in ("labels", "gold")))
        return None if answer is None else f"to the labels {listing(answer)}"


class MultiLabelBaselines(ClassBaselines):
    task: MultiLabel

    def classic(self, train: Split) -> Callable[[Split], list[Any]]:
        predict = fit_tfidf(
            train, lambda example: [self.task._index[name] for name in example.label], len(self.task.labels)
        )
        return lambda split: [
            {"labels": [self.task.labels[at] for at in np.flatnonzero(row >= UNTUNED)]} for row in predict(split)
        ]

    def majority(self, train: Split, windows: WindowStore, dev: Split) -> list[Any]:
        shares = np.asarray(sum(np.asarray(window.targets) for window in windows)) / len(windows)
        return [self.task.decode(example, [], [shares[None]]) for example in dev]


class MultiLabelCalibration(Calibration):
    task: MultiLabel

    def tune(self, predictions: list[Any], gold: list[Any]) -> list[Any]:
        scores = np.array([list(prediction["scores"].values()) for prediction in predictions])
        thresholds = tuned_thresholds(scores, np.array([self.task.target(label) for label in gold]))
        self.task.thresholds = dict(zip(self.task.labels, thresholds, strict=True))
        return [{**prediction, "labels": self.task._chosen(prediction["scores"])} for prediction in predictions]


class MultiLabel(SequenceTask, WeightedClasses):
    """Any number of classes for each text or pair, as `classify --multi-label` trains."""

    name = "multilabel"
    label_kind = kinds.CLASSES
    activation = "sigmoid"
    best_by = "micro_f1"
    Options = ClassOptions
    PredictOptions = ClassPredictOptions
    top_k: int | None = None
    label_space = MultiLabelLabels()
    training = MultiLabelTraining()
    scoring = MultiLabelScoring()
    predicting = MultiLabelPredicting()
    report = MultiLabelReport()
    baselines = MultiLabelBaselines()
    calibration = MultiLabelCalibration()

    def initialize(self, data: TrainingData) -> None:
        names = data.train.class_names or sorted_labels(self.label_space.places(data.train))
        self.labels = self.label_space.in_checkpoint_order(names, data.pretrained)
        self.thresholds = dict.fromkeys(self.labels, UNTUNED)
        super().initialize(data)
        self.weigh_targets(data.windows(self))

    def weigh_targets(self, windows: WindowStore) -> None:
        counts = sum(targets.reshape(-1, len(self.labels)).sum(0) for targets in windows.values("targets"))
        positives = np.clip(counts, 0.5, len(windows) - 0.5)
        self._odds = (positives / (len(windows) - positives)).astype(np.float32)
        if self.class_weights == "balanced":
            self.weights = 1 / self._odds

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        from tlkit.models.heads.output import load_with_labels, output_layer

        kept = self.label_space.kept_rows(pretrained)
        changes["problem_type"] = "multi_label_classification"
        model = load_with_labels(pretrained, self.head, self.labels, kept=kept, **changes)
        if not kept and self.weights is None and (bias := output_layer(model).bias) is not None:
            # From zero, the first hundreds of steps would go to learning that most labels are rare.
            bias.data.copy_(bias.new_tensor(self._odds).log())
        return model

    def state(self) -> dict[str, Any]:
        return {**super().state(), "thresholds": self.thresholds}

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        stored = record["thresholds"].values() if "thresholds" in record else [UNTUNED] * len(self.labels)
        self._outputs = list(zip(self.labels, stored, strict=True))  # by position, as --label-map may rename them
        self.thresholds = dict(self._outputs)

    @classmethod
    def taught(cls, example: Example, prediction: dict[str, Any], names: Mapping[str, str]) -> Example:
        return replace(example, label=cls.label_space.rename(prediction["labels"], names))

    def target(self, label: list[str]) -> np.ndarray:
        return np.isin(self.labels, label).astype(np.float32)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        import torch

        return torch.nn.functional.binary_cross_entropy_with_logits(
            outputs.float(), targets.view_as(outputs), pos_weight=self.weights_on(outputs), reduction="none"
        ).mean(1)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        """A long text has a label if any of its windows does."""
        probabilities = np.concatenate(outputs).max(0)
        if len(probabilities) == len(self.labels):
            scores = dict(zip(self.labels, probabilities.tolist(), strict=True))
            chosen = self._chosen(scores)
        else:  # A label that stands for several outputs has the highest of their scores, and applies if any does.
            ranked = sorted(zip(probabilities.tolist(), self._outputs, strict=True))
            scores = dict.fromkeys(self.labels, 0.0) | {label: score for score, (label, _) in ranked}
            chosen = list(dict.fromkeys(label for score, (label, least) in ranked[::-1] if score >= least))
        fields = {**self.echo(example), "labels": chosen, "scores": scores}
        return fields | self.top(np.array(list(scores.values())), self.top_k)

    def _chosen(self, scores: dict[str, float]) -> list[str]:
        return sorted((x for x in scores if scores[x] >= self.thresholds[x]), key=lambda label: -scores[label])

    def _names(self, gold: list[Any]) -> list[str]:
        return [*self.labels, *sorted({name for label in gold for name in label} - self._index.keys())]

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        return {Item(label, label) for label in row["labels"]}, {Item(label, label) for label in row["gold"]}

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return label_tally(list(map(cls.items, rows)), tallies.label_set_scores)
