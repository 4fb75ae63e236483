"""One number for each text or pair."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
import torch

from tlkit.data.examples import Example, Split
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError
from tlkit.metrics.scoring import built_in
from tlkit.models.batch import Batch
from tlkit.models.heads import load_with_labels, rescale_output
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.sequence import SequenceTask


class Regress(SequenceTask):
    """Trains on standardised labels, so that prices learn as well as ratings; the saved model gives real ones."""

    name = "regress"
    shape = "number"
    best_by = "loss"
    mean, spread = 0.0, 1.0

    @classmethod
    def for_training(cls, tokens: Tokens, train: Split, pretrained: PretrainedModel) -> Self:
        values = np.fromiter((example.label for example in train), dtype=np.float64)
        if values.min() == values.max():
            raise TlkitError(f"Every label in {train.name} is {values[0]:g}, so there is nothing to learn.")
        task = cls(tokens, ["score"])
        task.mean, task.spread = float(values.mean()), float(values.std())
        if pretrained.is_decoder:  # its head has no bias to hold the mean
            task.mean, task.spread = 0.0, float(np.sqrt(np.square(values).mean()))
        return task

    def load_for_training(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        keep = self.keeps_head(pretrained)
        model = load_with_labels(pretrained, self.head, self.labels, keep=keep, problem_type="regression", **changes)
        if keep:
            rescale_output(model, 1 / self.spread, -self.mean / self.spread)
        return model

    def finish(self, model: Any) -> None:
        super().finish(model)
        rescale_output(model, self.spread, self.mean)
        self.mean, self.spread = 0.0, 1.0

    @classmethod
    def strata(cls, example: Example) -> Iterable[Hashable]:
        """Bands a quarter as wide as their values, which suit any scale."""
        return [(example.label > 0, round(math.log(abs(example.label), 1.25))) if example.label else 0]

    def target(self, label: float) -> float:
        return (label - self.mean) / self.spread

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return (outputs.float().squeeze(1) - targets).square()

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return outputs.float()

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        return {**self.echo(example), "score": float(np.mean(outputs)) * self.spread + self.mean}

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [prediction["score"] for prediction in predictions], gold

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        return built_in("Regression", *self.metric_inputs(predictions, gold))
