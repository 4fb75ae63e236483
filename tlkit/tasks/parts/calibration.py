"""What a task fits to dev once its weights are trained."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tlkit.engine.task import BaseTask
from tlkit.tasks.parts.part import Part


class Calibration(Part):
    def logit_scale(self, predict_dev: Callable[[BaseTask], Iterable[Any]] | None) -> float | None:
        """Return the factor that calibrates the trained model's logits, or None to leave them as they are."""
        return None

    def classes(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """For a task that abstains on texts out of scope: each window's class, and whether a person labelled it.

        `targets` has a row for each window.
        """
        return None

    def fit_scores(self, predictions: list[Any], gold: list[Any]) -> None:
        """Fit a map from scores to probabilities to the last dev predictions. It changes no decision."""

    def rescored(self, prediction: Any) -> Any:
        """Return a prediction from before `fit_scores` as it would be after."""
        return prediction

    def tune(self, predictions: list[Any], gold: list[Any]) -> list[Any]:
        """Fit what turns outputs into decisions to the dev set, and decide anew."""
        return predictions
