"""Predicting with an export, on ONNX Runtime."""

from typing import Any

from tlkit.engine.onnx_runtime import OnnxRuntime
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError
from tlkit.features.probes.design import ENCODER_FOLDER, WEIGHTS, ArrayHead, Design
from tlkit.models.onnx.exported import ExportedModel
from tlkit.tasks.base.task import Task
from tlkit.tasks.probed import MeanLogits, Probed
from tlkit.tasks.table import asked_task


class OnnxBackend:
    def __init__(self, settings: Any) -> None:
        self._settings, self.model = settings, ExportedModel(settings.model)
        if "labels" not in self.model.meta and not self.model.is_embedder:
            raise TlkitError(
                f"{self.model.name} is an export of features, with no labels to predict. Export a trained run."
            )
        self.runtime = OnnxRuntime.of(settings, self.model)
        self.task_class = asked_task(self.model, settings)

    def load(self, task: Task) -> tuple[Any, BaseTask | None]:
        """Return the network or networks, and what to run them with if that is not `task` itself."""
        model = self.model
        if not model.record.probe:
            return model.network(), None
        design = Design(**model.record.probe)
        if model.meta["output"] == "logits":
            return model.network(), MeanLogits(task) if design.pool else None
        numbers = range(2, len(model.record.stack) + 2)
        others = [ExportedModel(str(model.folder / ENCODER_FOLDER.format(number))) for number in numbers]
        tokens = [task.tokens, *(x.tokens(self._settings.max_length, x.meta["max_length"]) for x in others)]
        return [x.network() for x in (model, *others)], Probed(task, tokens, ArrayHead(model.folder / WEIGHTS, design))
