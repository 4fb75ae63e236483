"""Predicting with a checkpoint, on PyTorch."""

from typing import Any

from tlkit.engine.runtime import Runtime
from tlkit.engine.task import BaseTask
from tlkit.features.probes.model_stack import ModelStack
from tlkit.features.probes.probe import ProbeHead
from tlkit.models.own import OwnCheckpoint
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.stored import is_own
from tlkit.tasks.base.task import Task
from tlkit.tasks.probed import Probed
from tlkit.tasks.table import asked_task


class PyTorchBackend:
    def __init__(self, settings: Any) -> None:
        self._settings = settings
        self.model = (
            OwnCheckpoint(settings.model)
            if is_own(settings.model)
            else PretrainedModel.of(settings, seq2seq=True, reads_stacks=True)
        )
        self.runtime = Runtime.of(settings, self.model)
        self.task_class = asked_task(self.model, settings)
        if not self.model.head == self.task_class.head == "sequence":  # BART's classifier predicts as any other does.
            self.model.check_suits(self.task_class.head)

    def load(self, task: Task) -> tuple[Any, BaseTask | None]:
        """Return the network or networks, and what to run them with if that is not `task` itself."""
        if not self.model.record.probe:
            return task.training.reopen(self.runtime, self.model), None
        stack, head = (
            ModelStack.stored(self.model, task.tokens, self._settings.max_length, self._settings),
            ProbeHead.of(self.model),
        )
        return stack.networks(self.runtime, head.design.layers), Probed(
            task, stack.tokens, head.to(self.runtime.device)
        )
