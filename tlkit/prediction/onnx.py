"""Predicting with an export, on ONNX Runtime."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlkit.data.text.windows import Window
from tlkit.engine.distributed.process_group import ProcessGroup, current_processes
from tlkit.engine.task import BaseTask, reduced
from tlkit.errors import TlkitError
from tlkit.features.probe_design import ENCODER_FOLDER, WEIGHTS, ArrayHead, Design
from tlkit.models.onnx.exported import ExportedModel, OnnxNetwork
from tlkit.prediction.vectors import WithVectors
from tlkit.tasks.base.task import Task
from tlkit.tasks.probed import MeanLogits, Probed
from tlkit.tasks.table import asked_task

BATCH_TOKENS = 512


@dataclass(frozen=True)
class OnnxRuntime:
    precision: str
    batch_tokens: int
    processes: ProcessGroup
    device = device_type = "cpu"
    hardware = f"{platform.machine()} CPU, ONNX Runtime"

    def __str__(self) -> str:
        return f"cpu ({self.hardware}), {self.precision}"

    def start(
        self, network: OnnxNetwork, task: BaseTask, batches: list[list[Window]]
    ) -> Callable[[], list[np.ndarray]]:
        return lambda: [reduced(task, network(x, with_vectors=isinstance(task, WithVectors)), x) for x in batches]


class OnnxBackend:
    def __init__(self, settings: Any) -> None:
        self._settings, self.model = settings, ExportedModel(settings.model)
        name, precision = self.model.name, "int8" if self.model.meta["int8"] else "fp32"
        if "labels" not in self.model.meta:
            raise TlkitError(f"{name} is an export of features, with no labels to predict. Export a trained run.")
        if settings.precision not in ("auto", precision):
            raise TlkitError(f"{name} was exported in {precision}, and runs in that. Leave --precision out.")
        if settings.device not in ("auto", "cpu"):
            raise TlkitError(f"{name} is an export, which tlkit runs on the CPU. For a GPU, name its run.")
        if settings.revision:
            raise TlkitError(f"--revision is for a model on the Hub, and {name} is a folder.")
        self.runtime = OnnxRuntime(precision, settings.batch_tokens or BATCH_TOKENS, current_processes())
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
