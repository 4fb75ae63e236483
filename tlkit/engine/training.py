"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import torch

from tlkit.config.settings import TrainSettings
from tlkit.console import progress, say
from tlkit.data.windows import Window
from tlkit.engine.batching import epoch_steps
from tlkit.engine.runtime import Runtime
from tlkit.engine.step import Stepper
from tlkit.engine.task import Task
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.models.network import Network

STEPS_BETWEEN_GPU_READS = 50
LOWER_IS_BETTER = {"loss", "perplexity"}


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    predictions: list[Any]


@dataclass
class Outcome:
    best: Evaluation = field(default_factory=lambda: Evaluation({}, []))
    best_step: int = 0
    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # an entry for each score on dev


def train(
    network: Network,
    task: Task,
    store: WindowStore,
    settings: TrainSettings,
    runtime: Runtime,
    *,
    score: Callable[[], Evaluation],
    best_by: str,
) -> Outcome:
    """Leave `network` with the weights that `score` rated best."""
    per_epoch = math.ceil(len(store) / settings.batch_size)
    total = settings.max_steps or per_epoch * settings.epochs
    read_every = 1 if runtime.device.type == "cpu" else STEPS_BETWEEN_GPU_READS
    outcome, started = Outcome(), time.monotonic()
    best_value, best_weights, waited = -math.inf, None, 0
    with (
        runtime.accelerator() as accelerator,
        runtime.own_randomness(settings.seed),
        torch.enable_grad(),
        progress("Training", total, "steps") as advance,
    ):
        stepper = Stepper(network, task, settings, runtime, accelerator, total)
        loss_sum, since, note = torch.zeros((), device=runtime.device), 0, ""
        network.train()
        for step, windows in enumerate(islice(_steps(task, store, settings), total), 1):
            runtime.seed(settings.seed, step)
            rate = stepper.schedule.get_last_lr()[0]
            loss_sum += stepper.accumulate(windows)
            stepper.update()
            tokens = sum(len(window.ids) for window in windows)
            outcome.steps, outcome.tokens, since = step, outcome.tokens + tokens, since + 1
            scoring = step == total or step % (settings.eval_every or per_epoch) == 0
            if scoring or step % read_every == 0:
                loss = _finite(loss_sum.item() / since, step)
                note = f"loss {loss:.4f}"
            advance(1, tokens, note)
            if not scoring:
                continue

            evaluation = score()
            network.train()
            numbers = {name: x for name, x in evaluation.scores.items() if isinstance(x, float)}
            place = {"step": step, "epoch": step / per_epoch, "learning_rate": rate, "loss": loss}
            outcome.history.append({**place, "dev": numbers})
            loss_sum, since = torch.zeros_like(loss_sum), 0
            value = _finite(numbers[best_by], step) * (-1 if best_by in LOWER_IS_BETTER else 1)
            say(f"Epoch {step / per_epoch:.3g}, step {step}: {note}, dev {best_by} {numbers[best_by]:.4f}")
            waited += 1
            if value > best_value:
                best_value, waited, outcome.best, outcome.best_step = value, 0, evaluation, step
                best_weights = _copy_weights(network) if step < total else None
            elif waited == settings.patience and step < total:
                say(f"Stopping early: no gain in the last {waited} scores on dev.")
                break
    network.zero_grad()
    if best_weights is not None:
        network.load_state_dict(best_weights)
        say(f"Keeping step {outcome.best_step}, the best on dev.")
    outcome.seconds = time.monotonic() - started
    return outcome


def _steps(task: Task, store: WindowStore, settings: TrainSettings) -> Iterator[list[Window]]:
    for epoch in count():
        for indices in epoch_steps(len(store), settings.batch_size, settings.seed, epoch):
            yield [task.draw(store[index], (settings.seed, epoch, index)) for index in indices]


def _finite(value: float, step: int) -> float:
    if not math.isfinite(value):
        raise TlkitError(f"Training diverged by step {step}: it gives {value}. Lower --learning-rate.")
    return value


def _copy_weights(network: Network) -> dict[str, torch.Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}
