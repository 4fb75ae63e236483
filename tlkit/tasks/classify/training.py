"""How a classifier is set up for its data, started and calibrated."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.config.fields import Settings
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import SeveralLabels
from tlkit.data.text.windows import Window
from tlkit.engine.task import BaseTask
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.metrics.calibration import logit_scale
from tlkit.tasks.base.class_weights import (
    ClassProbeOptions,
)
from tlkit.tasks.base.sequence import (
    SequenceTraining,
)
from tlkit.tasks.base.task import Task
from tlkit.tasks.classify.few_shot import class_counts, class_sample
from tlkit.tasks.classify.options import MultiLabelFlag
from tlkit.tasks.multilabel import MultiLabel
from tlkit.tasks.parts.calibration import Calibration

if TYPE_CHECKING:
    from tlkit.tasks.classify.task import Classify


DEV_ROWS_OF_A_CLASS = 3
FEW_SHOT_FACTOR = 2  # of the learning rate, as the head is good from the first step


def _has_one_label_a_row(read: Callable[[], Split]) -> bool:
    try:
        class_counts(read())
    except SeveralLabels:
        return False
    return True


class ClassifyTraining(SequenceTraining):
    task: Classify
    ProbeOptions = ClassProbeOptions
    DataOptions = MultiLabelFlag
    needs_every_stratum = True

    def rows_to_choose_by(self, labels: int) -> int:
        return max(super().rows_to_choose_by(labels), DEV_ROWS_OF_A_CLASS * labels)

    def for_data(self, settings: Settings, read_train: Callable[[LabelKind], Split]) -> type[Task]:
        """The task is multi-label where --multi-label says so, or a row of train has a list of several labels."""
        task = self.task_class
        if not getattr(settings, "multi_label", False) and _has_one_label_a_row(lambda: read_train(task.label_kind)):
            return task
        if not task.__module__.startswith("tlkit."):
            raise TlkitError(f"A text has several labels here, so {task.__qualname__} should subclass MultiLabel.")
        return MultiLabel

    def record_entries(self) -> dict[str, Any]:
        positive = {} if self.task.positive_label is None else {"positive_label": self.task.positive_label}
        return positive | {"has_class_numbers": self.task.has_class_numbers}

    def rate_factor(self, *, has_pairs: bool) -> float:
        return super().rate_factor(has_pairs=has_pairs) * (FEW_SHOT_FACTOR if self.task.few_shot else 1)

    def go_on_from(self, best: Mapping[str, Any]) -> None:
        """A run goes on scoring the class that its best score so far is of."""
        self.task._configure({"positive_label": best.get("positive_label")})

    def chosen_settings(self) -> dict[str, Any]:
        return {"few_shot": self.task.few_shot}

    def start_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], Any]) -> None:
        from tlkit.models.heads.output import output_layer
        from tlkit.models.heads.prototypes import expected_logit_scale, start_from_means

        if self.task._new_classes:
            vectors = head_inputs(sample := class_sample(windows)).float()
            targets = vectors.new_tensor([int(np.asarray(x.targets)[0]) for x in sample], dtype=int)
            start_from_means(output_layer(model), vectors, targets, list(self.task._new_classes))
            if len(self.task._new_classes) == len(self.task.labels):
                self.task._expected_scale = expected_logit_scale(vectors, targets)


class _Probabilities(BaseTask):
    """Gives a classifier's probability of every class, whatever its `decode` makes of them."""

    def __init__(self, task: Classify) -> None:
        self.task = task

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return self.task.encode(examples, training=training)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> np.ndarray:
        return self.task.probabilities(outputs)


class ClassifyCalibration(Calibration):
    task: Classify

    def logit_scale(self, predict_dev: Callable[[BaseTask], Iterable[Any]] | None) -> float | None:
        if not (self.task.calibrate and predict_dev):
            return self.task._expected_scale if self.task.calibrate else None
        results = [(x.prediction, self.task._index[x.example.label]) for x in predict_dev(_Probabilities(self.task))]
        probabilities, gold = map(np.array, zip(*results, strict=True))
        return logit_scale(np.log(np.maximum(probabilities, 1e-38), dtype=np.float64), gold)
