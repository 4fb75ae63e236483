"""Running an export, on ONNX Runtime."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlkit.data.text.windows import Window
from tlkit.engine.distributed.process_group import ProcessGroup, current_processes
from tlkit.engine.task import BaseTask, reduced
from tlkit.errors import TlkitError
from tlkit.models.onnx.exported import ExportedModel, OnnxNetwork

BATCH_TOKENS = 512


@dataclass(frozen=True)
class OnnxRuntime:
    precision: str
    batch_tokens: int
    processes: ProcessGroup
    device = device_type = "cpu"
    hardware = f"{platform.machine()} CPU, ONNX Runtime"

    @classmethod
    def of(cls, settings: Any, model: ExportedModel) -> "OnnxRuntime":
        name, precision = model.name, "int8" if model.meta["int8"] else "fp32"
        if settings.precision not in ("auto", precision):
            raise TlkitError(f"{name} was exported in {precision}, and runs in that. Leave --precision out.")
        if settings.device not in ("auto", "cpu"):
            raise TlkitError(f"{name} is an export, which tlkit runs on the CPU. For a GPU, name its run.")
        if settings.revision:
            raise TlkitError(f"--revision is for a model on the Hub, and {name} is a folder.")
        return cls(precision, settings.batch_tokens or BATCH_TOKENS, current_processes())

    def __str__(self) -> str:
        return f"cpu ({self.hardware}), {self.precision}"

    def encoder(self, model: ExportedModel, layers: list[int]) -> OnnxNetwork:
        """Return an embedder's network, which gives the top layer alone."""
        return model.network()

    def start(
        self, network: OnnxNetwork, task: BaseTask, batches: list[list[Window]]
    ) -> Callable[[], list[np.ndarray]]:
        with_vectors = getattr(task, "reads_vectors", False)
        return lambda: [reduced(task, network(x, with_vectors=with_vectors), x) for x in batches]
