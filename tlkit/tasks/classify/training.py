"""How a classifier is set up for its data, started and calibrated."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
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
from tlkit.metrics.calibration import logit_scale, tempered
from tlkit.tasks.base.class_weights import (
    ClassProbeOptions,
)
from tlkit.tasks.base.sequence import (
    SequenceTraining,
)
from tlkit.tasks.base.task import Task
from tlkit.tasks.classify.few_shot import (
    SELF_LABELLED_WINDOWS,
    WINDOWS_OF_A_CLASS,
    class_counts,
    class_sample,
    suits_few_shot,
    trains_by_layer,
)
from tlkit.tasks.classify.options import ClassDataOptions, NameOptions
from tlkit.tasks.multilabel import MultiLabel
from tlkit.tasks.parts.calibration import Calibration

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel
    from tlkit.tasks.classify.task import Classify


DEV_ROWS_OF_A_CLASS = 3
FEW_SHOT_FACTOR = 2  # of the learning rate, as the head is good from the first step
# On fewer rows that rate makes the encoder learn them by heart, and the model ends up worse than its frozen vectors.
ROWS_FOR_FULL_RATE = 200
MOST_LOGITS = 5 * 10**7  # rows times classes, beyond which logistic regression takes too much time and memory


def _has_one_label_a_row(read: Callable[[], Split]) -> bool:
    try:
        class_counts(read())
    except SeveralLabels:
        return False
    return True


class ClassifyTraining(SequenceTraining):
    task: Classify
    ProbeOptions = ClassProbeOptions
    DataOptions = ClassDataOptions
    NameOptions = NameOptions
    needs_every_stratum = has_learning_curve = True

    @property
    def self_trains(self) -> bool:
        """The added rows have weights and no other columns, which the code of a user's own task would not expect."""
        return self.task_class.__module__.startswith("tlkit.")

    def is_few_shot(self, settings: Mapping[str, Any], train: Split, is_decoder: bool = False) -> bool:
        if settings.get("few_shot") or not suits_few_shot(settings, train, is_decoder):
            return bool(settings.get("few_shot"))
        needs_embedder = settings.get("labels") or settings.get("unlabelled") is not None or train.unlabelled
        return bool(needs_embedder) or not (settings.get("epochs") or settings.get("max_steps"))

    def scores_out_of_fold(self, settings: Mapping[str, Any], pretrained: PretrainedModel, labels: int) -> bool:
        """A head that has been trained before, or that is trained in a special way, is not to be fitted anew."""
        is_special = settings.get("teacher") or settings.get("class_weights") or trains_by_layer(settings)
        is_new = pretrained.head != "sequence" and pretrained.is_plain_encoder
        is_asked = settings.get("out_of_fold") and settings.get("fit_head") and self.self_trains
        return bool(is_asked and is_new and not is_special and labels**2 * WINDOWS_OF_A_CLASS <= MOST_LOGITS)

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
        few_shot = FEW_SHOT_FACTOR * min(1, self.task._windows / ROWS_FOR_FULL_RATE) ** 0.75
        return super().rate_factor(has_pairs=has_pairs) * (few_shot if self.task.few_shot else 1)

    def go_on_from(self, best: Mapping[str, Any]) -> None:
        """A run goes on scoring the class that its best score so far is of."""
        self.task._configure({"positive_label": best.get("positive_label")})

    def chosen_settings(self) -> dict[str, Any]:
        return {"few_shot": self.task.few_shot}

    def start_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], Any]) -> None:
        from tlkit.models.heads.logistic import expected_logistic_scale, set_to_logistic
        from tlkit.models.heads.output import output_layer
        from tlkit.models.heads.prototypes import expected_logit_scale, start_from_means

        task, layer = self.task, output_layer(model) if self.task._new_classes else None
        if layer is None:
            return
        vectors, targets, weights = self._head_data(windows, head_inputs)
        if self._fits_head():
            set_to_logistic(layer, vectors, targets, weights)
            task._expected_scale = partial(expected_logistic_scale, vectors, targets, weights, weights == 1)
            return
        given = layer.weight.new_tensor(vectors), layer.weight.new_tensor(targets).long()
        start_from_means(layer, *given, list(task._new_classes))
        if len(task._new_classes) == len(task.labels):
            task._expected_scale = partial(expected_logit_scale, *given)

    def end_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], Any]) -> None:
        """Once a few rows are learned, nothing holds the boundary midway between their classes, and it drifts."""
        from tlkit.models.heads.logistic import set_to_logistic
        from tlkit.models.heads.output import output_layer

        if self._fits_head() or self.task.out_of_fold:
            set_to_logistic(output_layer(model), *self._head_data(windows, head_inputs))

    def _fits_head(self) -> bool:
        task, classes = self.task, len(self.task.labels)
        logits = classes * min(task._windows, max(classes * WINDOWS_OF_A_CLASS, SELF_LABELLED_WINDOWS))
        return task.fit_head and len(task._new_classes) == classes and logits <= MOST_LOGITS

    def _head_data(self, windows: WindowStore, head_inputs: Callable[[list[Window]], Any]) -> tuple[np.ndarray, ...]:
        """Return what the output layer reads of some windows, their classes and their weights."""
        has_many = self.task._has_weights or (self.task.out_of_fold and not self.task.few_shot)
        sample = class_sample(windows, SELF_LABELLED_WINDOWS // len(self.task.labels) * has_many)
        sample.sort(key=lambda window: len(window.ids))
        given = np.stack([np.asarray(window.targets) for window in sample])
        weights = given[:, 1] if self.task._has_weights else np.ones(len(given))
        return head_inputs(sample).float().cpu().numpy(), given[:, 0].astype(int), weights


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
            return self.task._expected_scale() if self.task.calibrate and self.task._expected_scale else None
        results = [(x.prediction, self.task._index[x.example.label]) for x in predict_dev(_Probabilities(self.task))]
        probabilities, gold = map(np.array, zip(*results, strict=True))
        scale = logit_scale(np.log(np.maximum(probabilities, 1e-38), dtype=np.float64), gold)
        # A head that was fitted has about the right scale already.
        return tempered(scale, len(gold)) if self.task.training._fits_head() or self.task.out_of_fold else scale

    def classes(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if not self.task.training.self_trains:
            return None
        if self.task._has_soft_targets:
            return targets.argmax(1), np.ones(len(targets), bool)
        return targets[:, 0].astype(int), targets[:, 1] == 1 if self.task._has_weights else np.ones(len(targets), bool)
