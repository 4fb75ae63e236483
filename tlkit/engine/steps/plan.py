"""What each step of a run does: its windows, its place in the schedule and the layers that it trains."""

import math
from collections.abc import Iterator
from itertools import count, islice

from torch import nn

from tlkit.config.training import TrainSettings
from tlkit.data.text.windows import Window
from tlkit.engine.batching import epoch_steps
from tlkit.engine.steps.optimizer import make_schedule
from tlkit.engine.task import BaseTask
from tlkit.engine.window_store import WindowStore
from tlkit.models.network import Network
from tlkit.models.stack import depths


class Plan:
    """A `position` is the steps done or, where --max-minutes runs out sooner, the same share of the time."""

    def __init__(self, network: Network, task: BaseTask, store: WindowStore, settings: TrainSettings) -> None:
        self._task, self._store, self._settings = task, store, settings
        self.per_epoch = math.ceil(len(store) / settings.batch_size)
        self.mean_length = store.tokens / len(store)
        self.steps = settings.max_steps or self.per_epoch * settings.epochs
        self.share_of_peak = make_schedule(settings, self.steps)
        self._depths = {tensor: depth for tensor, depth in depths(network.model).items() if tensor.requires_grad}
        self._stages = sorted(set(self._depths.values()), reverse=True)

    def windows(self, done: int) -> Iterator[list[Window]]:
        """Yield the windows of each remaining step, after the first `done`."""
        settings, (first, skip) = self._settings, divmod(done, self.per_epoch)
        for epoch in count(first):
            steps = epoch_steps(len(self._store), settings.batch_size, settings.seed, epoch)
            for indices in islice(steps, skip if epoch == first else 0, None):
                drawn = [self._task.draw(self._store[index], (settings.seed, epoch, index)) for index in indices]
                yield self._task.objective.arranged(drawn, (settings.seed, epoch, indices[0]))

    def position(self, done: int, seconds: float, last_score_seconds: float) -> float:
        """Return the place in the schedule.

        Time is kept back for the last score, and the run ends if one more step would not fit.
        """
        if self._settings.max_minutes is None:
            return done
        available = self._settings.max_minutes * 60 - last_score_seconds
        return self.steps if seconds + seconds / done >= available else max(done, self.steps * seconds / available)

    def scores_after(self, done: int, position: float) -> bool:
        return position >= self.steps or done % (self._settings.eval_every or self.per_epoch) == 0

    def trained(self, position: float) -> list[nn.Parameter]:
        lowest = 0
        if self._settings.thaws:
            by_half = self.steps / 2 / max(1, len(self._stages) - 1)
            stage = int(position / (self._settings.unfreeze_every or min(self.per_epoch, by_half)))
            lowest = self._stages[min(stage, len(self._stages) - 1)]
        return [tensor for tensor, depth in self._depths.items() if depth >= lowest]
