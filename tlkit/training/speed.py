"""Measuring how fast this machine trains a model, so that a budget in minutes can be planned."""

import time
from itertools import pairwise
from statistics import median

from tlkit.config.training import TrainSettings
from tlkit.console import silently
from tlkit.engine.callbacks import Event
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.progress import Resumption
from tlkit.training.setup import TrainingSetup
from tlkit.training.trained_model import TrainedModel

LEAST_STEPS, MOST_STEPS, SECONDS = 3, 12, 2.0


def tokens_per_second(settings: TrainSettings, setup: TrainingSetup) -> float:
    """Time a few steps of a model that is then thrown away. The first step, which is slow, does not count."""
    ends: list[float] = []

    def note(event: Event) -> None:
        ends.append(time.monotonic())
        if len(ends) >= LEAST_STEPS and ends[-1] - ends[0] > SECONDS:
            event.stop()

    trial = {"max_steps": MOST_STEPS, "max_minutes": None, "max_tokens": None, "log_to": None, "callbacks": [note]}
    with silently(True):
        model = TrainedModel(settings.model_copy(update=trial), settings.out, setup, setup.windows)
        progress = model.train(Resumption(), chooses=False)
    seconds = median(later - earlier for earlier, later in pairwise(ends)) if ends else 1.0
    return current_processes().broadcast(progress.tokens / progress.steps / max(seconds, 1e-6))
