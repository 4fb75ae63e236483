"""The predictions that need no pretrained model, beside which a run is shown."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tlkit.data.examples import Split
from tlkit.engine.window_store import WindowStore
from tlkit.tasks.parts.part import Part


class Baselines(Part):
    name: str = "majority class"

    def majority(self, train: Split, windows: WindowStore, dev: Split) -> list[Any] | None:
        """Return the predictions for `dev` that need no model, or None if the task has none."""
        return None

    def classic(self, train: Split) -> Callable[[Split], list[Any]] | None:
        """Fit a cheap model with no pretrained weights and return its `predict`, or None if the task has none."""
        return None
