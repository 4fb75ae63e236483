"""What the tasks that choose among named classes share: weights for rare classes, and the majority baseline."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from tlkit.config.fields import Settings
from tlkit.data.examples import Split
from tlkit.engine.window_store import WindowStore
from tlkit.tasks.base.sequence import LongTextOptions, SequencePredictOptions, SequenceProbeOptions
from tlkit.tasks.base.task import Task
from tlkit.tasks.base.top_k import TopKOptions
from tlkit.tasks.parts.baselines import Baselines

if TYPE_CHECKING:
    import torch


class WeightOptions(Settings):
    class_weights: Literal["balanced"] | None = Field(None, description="Give each class the same weight in the loss.")


class ClassOptions(WeightOptions, LongTextOptions):
    pass


class ClassPredictOptions(TopKOptions, SequencePredictOptions):
    pass


class ClassProbeOptions(WeightOptions, SequenceProbeOptions):
    pass


class ClassBaselines(Baselines):
    task: WeightedClasses

    def majority(self, train: Split, windows: WindowStore, dev: Split) -> list[Any]:
        counts = self.task.target_counts(windows)
        rows = ((example, len(example.label) if self.task.label_kind.by_word else 1) for example in dev)
        return [self.task.decode(example, [], [np.tile(counts / counts.sum(), (count, 1))]) for example, count in rows]


class WeightedClasses(Task):
    class_weights: str | None = None
    weights: Any = None  # of each class in the loss, as an array until the first loss moves them to its device
    baselines = ClassBaselines()

    def target_counts(self, windows: WindowStore) -> np.ndarray:
        counts = (np.bincount(x[x >= 0], minlength=len(self.labels)) for x in windows.values("targets"))
        return sum(counts, np.zeros(len(self.labels)))

    def weigh_targets(self, windows: WindowStore) -> None:
        if self.class_weights == "balanced":
            counts = self.target_counts(windows)
            self.weights = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)

    def weights_on(self, outputs: torch.Tensor) -> torch.Tensor | None:
        """Return the classes' weights on the device of `outputs`, or None if all are equal."""
        import torch

        if self.weights is not None:
            self.weights = torch.as_tensor(self.weights, dtype=torch.float32, device=outputs.device)
        return self.weights

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        import torch

        return torch.nn.functional.cross_entropy(outputs.float(), targets, self.weights_on(outputs), reduction="none")
