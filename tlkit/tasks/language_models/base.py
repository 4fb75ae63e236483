"""What masked and causal language modelling share: a loss for each predicted token, and perplexity."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.tables import kinds
from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError
from tlkit.metrics.tallies import Tally
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.tasks.parts.scoring import Scoring
from tlkit.tasks.parts.training import Training

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch
    from tlkit.models.pretrained import PretrainedModel


class LanguageModelTraining(Training):
    commands = ()  # `pretrain` chooses among these tasks by itself.
    default_length = 256


class LanguageModelScoring(Scoring):
    task: LanguageModel

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        targets = sum(count for _, count in predictions)
        if not targets:
            raise TlkitError("The held-out text has no token that this model knows. Is it for this language?")
        loss = sum(total for total, _ in predictions) / targets
        return {"perplexity": math.exp(min(loss, 700)), "loss": loss, self.task.counted: targets}

    def tallied(self, predictions: list[Any], gold: list[Any]) -> Tally:
        def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
            return {"perplexity": np.exp(np.minimum(sums[0] / sums[1], 700)), "loss": sums[0] / sums[1]}

        return Tally(np.array([prediction[:2] for prediction in predictions], float), formula)

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        raise TlkitError("--metric does not apply to a language model, which is scored by perplexity.")


class LanguageModel(Task):
    label_kind = kinds.UNLABELLED
    best_by = "perplexity"
    lower_is_better = ("perplexity", "loss")
    counted: ClassVar[str]  # the name of the number of targets among the scores
    training = LanguageModelTraining()
    scoring = LanguageModelScoring()

    @classmethod
    def check_suits(cls, pretrained: PretrainedModel, settings: Mapping[str, Any]) -> None:
        """Refuse a checkpoint or settings that this objective can't train with."""
        pretrained.check_suits(cls.head)

    def choose_settings(self, data: TrainingData, *, repeats: bool) -> dict[str, Any]:
        """Take on the objective's own settings and return them. `repeats` says whether the text is read many times."""
        return {}

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.loss(outputs, batch["targets"])

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> tuple[Any, ...]:
        """Return the summed loss and the number of targets."""
        return sum(float(losses.sum(dtype=np.float64)) for losses in outputs), sum(map(len, outputs))
