"""What masked and causal language modelling share: a loss for each predicted token, and perplexity."""

import math
from typing import Any, ClassVar

import numpy as np
import torch

from tlkit.data.examples import Example
from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError
from tlkit.models.batch import Batch
from tlkit.tasks.task import Task


class LanguageModel(Task):
    shape = "unlabelled"
    default_length = 256
    best_by = "perplexity"
    counted: ClassVar[str]  # the name of the number of targets among the scores

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.loss(outputs, batch["targets"])

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> tuple[Any, ...]:
        """The summed loss and the number of targets."""
        return sum(float(losses.sum(dtype=np.float64)) for losses in outputs), sum(map(len, outputs))

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        targets = sum(count for _, count in predictions)
        if not targets:
            raise TlkitError("The held-out text has no token that this model knows. Is it for this language?")
        loss = sum(total for total, _ in predictions) / targets
        return {"perplexity": math.exp(min(loss, 700)), "loss": loss, self.counted: targets}

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        raise TlkitError("--metric does not apply to a language model, which is scored by perplexity.")
