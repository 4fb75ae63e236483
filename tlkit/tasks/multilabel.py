"""Any number of classes for each text or pair."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import torch

from tlkit.data.examples import Example, Split
from tlkit.data.labels import sorted_labels
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window
from tlkit.metrics.scoring import built_in
from tlkit.metrics.thresholds import UNTUNED, tuned_thresholds
from tlkit.models.batch import Batch
from tlkit.models.heads import load_with_labels, output_layer
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.sequence import SequenceTask


class MultiLabel(SequenceTask):
    name = "multilabel"
    shape = "classes"
    best_by = "micro_f1"
    options = ("long_text", "class_weights", "top_k")
    top_k: int | None = None

    def __init__(self, tokens: Tokens, labels: list[str]) -> None:
        super().__init__(tokens, labels)
        self.thresholds = dict.fromkeys(self.labels, UNTUNED)
        self._log_odds = torch.zeros(len(labels))

    @classmethod
    def for_training(cls, tokens: Tokens, train: Split, pretrained: PretrainedModel) -> Self:
        found = train.class_names or sorted_labels(cls.label_places(train))
        return cls(tokens, cls.in_checkpoint_order(found, pretrained))

    def observe(self, windows: Iterable[Window], count: int) -> None:
        positives = np.clip(sum(window.targets for window in windows), 0.5, count - 0.5)  # type: ignore[misc]
        odds = torch.tensor(positives / (count - positives), dtype=torch.float32)
        if self.class_weights == "balanced":
            self.weights = 1 / odds
        else:
            self._log_odds = odds.log()

    def load_for_training(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        keep = self.keeps_head(pretrained)
        changes["problem_type"] = "multi_label_classification"
        model = load_with_labels(pretrained, self.head, self.labels, keep=keep, **changes)
        if not keep and (bias := output_layer(model).bias) is not None:
            # From zero, the first hundreds of steps would go to learning that most labels are rare.
            bias.data.copy_(self._log_odds)
        return model

    def state(self) -> dict[str, Any]:
        return {**super().state(), "thresholds": self.thresholds}

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        if "thresholds" in record:  # by position, as --label-map may have renamed the labels
            self.thresholds = dict(zip(self.labels, record["thresholds"].values(), strict=True))

    @classmethod
    def label_names(cls, example: Example) -> Iterable[str]:
        return example.label

    strata = label_names

    @classmethod
    def rename(cls, label: list[str], names: Mapping[str, str]) -> list[str]:
        return list(dict.fromkeys(names.get(name, name) for name in label))

    def align_labels(self, gold: Split) -> Split:
        return self.align_known_labels(gold, self.labels, "labels", "LABEL_0=joy")

    def target(self, label: list[str]) -> np.ndarray:
        return np.isin(self.labels, label).astype(np.float32)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.binary_cross_entropy_with_logits(
            outputs.float(), targets.view_as(outputs), pos_weight=self.weights_on(outputs), reduction="none"
        ).mean(1)

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return outputs.float().sigmoid()

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        """A long text has a label if any of its windows does."""
        probabilities = np.concatenate(outputs).max(0)
        scores = dict(zip(self.labels, probabilities.tolist(), strict=True))
        found = {**self.echo(example), "labels": self._chosen(scores), "scores": scores}
        return found | self.top(probabilities, self.top_k)

    def _chosen(self, scores: dict[str, float]) -> list[str]:
        return sorted((x for x in scores if scores[x] >= self.thresholds[x]), key=lambda label: -scores[label])

    def tune(self, predictions: list[Any], gold: list[Any]) -> list[Any]:
        scores = np.array([list(prediction["scores"].values()) for prediction in predictions])
        thresholds = tuned_thresholds(scores, np.array([self.target(label) for label in gold]))
        self.thresholds = dict(zip(self.labels, thresholds, strict=True))
        return [{**prediction, "labels": self._chosen(prediction["scores"])} for prediction in predictions]

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        scores = {f"score_{label}": score for label, score in prediction["scores"].items()}
        return [{"labels": ",".join(prediction["labels"]), **scores}]

    def _names(self, gold: list[Any]) -> list[str]:
        return [*self.labels, *sorted({name for label in gold for name in label} - self.index.keys())]

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        names = self._names(gold)

        def ticks(labels: Iterable[list[str]]) -> list[list[int]]:
            return [[int(name in label) for name in names] for label in labels]

        return ticks(prediction["labels"] for prediction in predictions), ticks(gold)

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        return built_in("LabelSets", *self.metric_inputs(predictions, gold), names=self._names(gold))
