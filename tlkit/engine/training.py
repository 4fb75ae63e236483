"""The training loop."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from copy import deepcopy
from typing import Any, Literal

import torch

from tlkit.config.training import TrainSettings
from tlkit.console import progress as progress_bar
from tlkit.console import say, warn
from tlkit.data.text.windows import Window
from tlkit.engine import quicker
from tlkit.engine.callbacks import Event
from tlkit.engine.distributed.steppers import stepper_class
from tlkit.engine.memory import mark_trained
from tlkit.engine.progress import Checkpointer, Progress, Resumption
from tlkit.engine.runtime import Runtime
from tlkit.engine.signals import Signals, signals
from tlkit.engine.steps.plan import Plan
from tlkit.engine.steps.stepper import Stepper
from tlkit.engine.task import BaseTask
from tlkit.engine.tracking import tracking
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError, listing, quoted
from tlkit.files import final_path
from tlkit.metrics.criterion import Criterion
from tlkit.metrics.evaluation import Evaluation
from tlkit.models.network import Network
from tlkit.reports.tables import score_title

STEPS_BETWEEN_GPU_READS = 50
SAVED = "Stopped after step {}, which is saved. Run the same command to go on."
SCORING_COST = 0.5  # of training on as many examples; a third in arithmetic, and the rest is a margin


class Diverged(TlkitError):
    pass


def train(
    network: Network,
    task: BaseTask,
    store: WindowStore,
    settings: TrainSettings,
    runtime: Runtime,
    resumption: Resumption,
    *,
    score: Callable[[], Evaluation] | None,
    criterion: Criterion,
    dev_share: float,
    start_scores: Evaluation | None = None,
    should_prune: Callable[[list[dict[str, Any]]], bool] | None = None,
    is_pilot: bool = False,
) -> Progress:
    """Leave `network` with the weights that `score` rated best. `dev_share` is dev's size over train's.

    Without `score`, the last weights stay. With `start_scores`, the dev scores of the weights as they are, those
    weights are the first to beat. `should_prune` sees the history of dev scores before each step that follows one, and
    may end the run. A pilot's network is only run afterwards, so its table of token vectors need not be written out.
    """
    mark_trained(network.model)
    with runtime.accelerator(settings.log_to, settings.out) as accelerator, runtime.own_randomness(settings.seed):
        plan = Plan(network, task, store, settings)
        stepper = stepper_class(runtime)(network, task, settings, runtime, accelerator)
        checkpointer = Checkpointer(stepper, resumption, criterion, start_scores)
        with torch.enable_grad(), signals() as interrupts, tracking(accelerator, checkpointer.progress.steps) as log:
            loop = _Loop(plan, stepper, checkpointer, interrupts, log, score, criterion, dev_share)
            try:
                # No process can save a sharded model alone, so a signal then waits until all know of it.
                with interrupts.held() if stepper.is_sharded else nullcontext():
                    loop.run(should_prune)
            except Diverged as error:
                kept = resumption.checkpoints and resumption.checkpoints.amend(diverged=True)
                remedy = f" Run the command again with a lower learning rate to go on from {kept}." if kept else ""
                raise Diverged(f"{error} Lower --learning-rate.{remedy}") from None
            except BaseException:
                loop.save_if_whole()
                raise
        stepper.finish()
        progress = checkpointer.progress
        if loop.is_stopped and "changes" in resumption.notes:
            resumption.notes["changes"].append(f"a callback stopped training after step {progress.steps:,}")
        if score is None:
            progress.best_step = progress.steps
        if progress.best_step < progress.steps:
            checkpointer.go_back_to_best()
            say(f"Keeping step {progress.best_step}, the checkpoint with the best dev score.")
        if not is_pilot:
            stepper.settle()
    return progress


class _Loop:
    """The loop. Outside `interrupts.held()`, weights and progress are those of one whole step, and can be saved."""

    def __init__(
        self,
        plan: Plan,
        stepper: Stepper,
        checkpointer: Checkpointer,
        interrupts: Signals,
        log: Callable[[dict[str, float], int], None],
        score: Callable[[], Evaluation] | None,
        criterion: Criterion,
        dev_share: float,
    ) -> None:
        self.plan, self.stepper, self.checkpointer, self.interrupts = plan, stepper, checkpointer, interrupts
        self.log, self.score, self.criterion, self.dev_share = log, score, criterion, dev_share
        self.progress, self.settings, self.runtime = checkpointer.progress, stepper.settings, stepper.runtime
        self.started = time.monotonic() - self.progress.seconds
        self.unread: list[torch.Tensor] = []  # the latest steps' losses, which a GPU may not have worked out yet
        self.whole, self.is_stopped = True, False

    def run(self, should_prune: Callable[[list[dict[str, Any]]], bool] | None) -> None:
        plan, progress = self.plan, self.progress
        steps = plan.windows(progress.steps)
        self.stepper.network.train()
        choices = quicker.for_training(self.stepper.network, self.settings, plan.mean_length)
        with progress_bar("Training", plan.steps, "steps", progress.steps, choices, repeats=True) as advance:
            while True:
                is_due = self.is_stopped or plan.scores_after(progress.steps, progress.position)
                if progress.steps > progress.scored_step and is_due:
                    self.notify("dev", self.evaluate(self.score).scores) if self.score else self.note_loss()
                if self.stepper.is_sharded and self.interrupts.agree(self.runtime.processes.all_reduce_max):
                    if self.agreed(self.checkpointer.has_unsaved):
                        self.save()
                        warn(SAVED.format(progress.steps))
                    return
                if self.agreed(self.checkpointer.has_unsaved and self.checkpointer.is_due()):
                    self.save()
                if self.is_stopped or progress.position >= plan.steps or 0 < self.settings.patience <= progress.waited:
                    break
                if should_prune and 0 < progress.scored_step == progress.steps and should_prune(progress.history):
                    progress.given_up = True
                    return
                tokens = progress.tokens
                self.step(next(steps))
                self.notify("step", {})
                read = progress.steps - progress.scored_step - len(self.unread)
                note = f"loss {progress.loss_sum / read:.4f}" if read else ""
                expected = round(progress.steps * plan.steps / progress.position)  # fewer where time runs out first
                advance(1, progress.tokens - tokens, note, expected)
        if self.is_stopped:
            say(f"A callback stopped training after step {progress.steps:,}.")
        elif progress.position < plan.steps:
            say(f"Stopping early: the dev score did not improve in the last {progress.waited} evaluations.")
        elif progress.steps < plan.steps:
            say(f"--max-minutes fitted the schedule to {progress.steps:,} of {plan.steps:,} steps.")
        if len(plan.trained(progress.position)) < len(self.stepper.parameters):
            warn("The run ended before every layer was unfrozen. Lower --unfreeze-every, or train for longer.")

    def agreed(self, saves: bool) -> bool:
        """The first process decides when to save, and the others have a part in that only if the model is sharded."""
        return self.runtime.processes.broadcast(saves) if self.stepper.is_sharded else saves

    def notify(self, kind: Literal["step", "dev"], scores: dict[str, Any]) -> None:
        """Call the callbacks in the main process, and tell the others whether one of them has asked to stop."""
        if not self.settings.callbacks:
            return
        with self.interrupts.held():
            self.read_losses()
        progress, processes, plan = self.progress, self.runtime.processes, self.plan
        loss = self.last_loss if kind == "step" else progress.history[-1]["loss"]
        position = (progress.steps, plan.steps, progress.steps / plan.per_epoch)
        event = Event(kind, final_path(self.settings.out), *position, loss, progress.learning_rate, deepcopy(scores))
        for callback in self.settings.callbacks if processes.is_main_process else ():
            callback(event)
        self.is_stopped = processes.broadcast(event.stops) or self.is_stopped

    def step(self, windows: list[Window]) -> None:
        plan, progress, stepper, processes = self.plan, self.progress, self.stepper, self.runtime.processes
        if not stepper.network.training:
            stepper.network.train()
        stepper.train_only(plan.trained(progress.position))
        self.runtime.seed(self.settings.seed, progress.steps + 1, processes.rank)
        stepper.accumulate(windows)
        with self.interrupts.held():
            loss, share = stepper.combine(), plan.share_of_peak(progress.position)
            seconds = processes.all_reduce_max(time.monotonic() - self.started)
            self.whole = False
            stepper.update(share)
            self.unread.append(loss)
            progress.steps, progress.seconds = progress.steps + 1, seconds
            progress.tokens += sum(len(window.ids) for window in windows)
            progress.learning_rate = self.settings.learning_rate * share
            guess = seconds / progress.steps * plan.per_epoch * self.dev_share * SCORING_COST
            reached = plan.position(progress.steps, seconds, progress.score_seconds or guess)
            progress.position = max(progress.position, reached)
            self.whole = True
            if self.runtime.device.type == "cpu" or progress.steps % STEPS_BETWEEN_GPU_READS == 0:
                self.read_losses()

    def read_losses(self) -> None:
        losses, self.unread = torch.stack(self.unread).tolist() if self.unread else [], []
        for step, loss in enumerate(losses, self.progress.steps - len(losses) + 1):
            self.progress.loss_sum += self.finite(loss, "loss", step)
            self.progress.trace(step, loss)
        if losses:
            self.last_loss = losses[-1]
            entry = {"train/loss": sum(losses) / len(losses), "train/learning_rate": self.progress.learning_rate}
            self.log(entry, self.progress.steps)

    def evaluate(self, score: Callable[[], Evaluation]) -> Evaluation:
        with self.interrupts.held():
            self.read_losses()
        with self.stepper.whole():
            started = time.monotonic()
            return self.note_scores(score(), started)

    def note_scores(self, evaluation: Evaluation, started: float) -> Evaluation:
        progress = self.progress
        with self.interrupts.held():
            step, best_by = progress.steps, self.criterion.name
            numbers = {name: x for name, x in evaluation.scores.items() if isinstance(x, float)}
            if best_by not in numbers:
                raise TlkitError(
                    f"The task is to be judged by {quoted(best_by)}, and its scores are {listing(numbers)}."
                )
            value = self.finite(numbers[best_by], f"dev {best_by}", step)
            seconds = self.runtime.processes.all_reduce_max(time.monotonic() - started)
            epoch, loss = step / self.plan.per_epoch, progress.loss_sum / (step - progress.scored_step)
            progress.history.append(
                {"step": step, "epoch": epoch, "learning_rate": progress.learning_rate, "loss": loss, "dev": numbers}
            )
            # A tagger can find no entity for several epochs before it learns, and that is no reason to stop.
            has_begun = any(entry["dev"].get(best_by) for entry in progress.history) or self.criterion.lower_is_better
            progress.scored_step, progress.loss_sum, progress.waited = step, 0.0, progress.waited + has_begun
            progress.score_seconds, progress.seconds = seconds, time.monotonic() - self.started
            if self.criterion.prefers(evaluation.scores, progress.best.scores):
                progress.best, progress.best_step, progress.waited = evaluation, step, 0
                if progress.position < self.plan.steps:
                    self.checkpointer.keep_best()
            self.log({f"dev/{name}": number for name, number in numbers.items()}, step)
            title = score_title(best_by, evaluation.scores)
            say(f"Epoch {epoch:.3g}, step {step}: loss {loss:.4f}, dev {title} {value:.4f}")
        return evaluation

    def note_loss(self) -> None:
        """Stand in for a dev score in a run that has none, which says only the loss."""
        progress = self.progress
        with self.interrupts.held():
            self.read_losses()
            loss = progress.loss_sum / (progress.steps - progress.scored_step)
            progress.scored_step, progress.loss_sum = progress.steps, 0.0
        say(f"Epoch {progress.steps / self.plan.per_epoch:.3g}, step {progress.steps}: loss {loss:.4f}")

    def finite(self, value: float, name: str, step: int) -> float:
        if not math.isfinite(value):
            raise Diverged(f"Training diverged at step {step}: the {name} is {value}.")
        return value

    def save(self) -> None:
        with self.interrupts.held(), self.stepper.whole():
            self.read_losses()
            weights = [tensor.detach() for tensor in self.stepper.weights().values() if tensor.dtype == torch.float32]
            self.finite(
                torch.stack([tensor.sum() for tensor in weights]).sum().item(), "weights' sum", self.progress.steps
            )
            self.whole = False  # a save that fails is not tried again
            self.checkpointer.save()
            self.whole = True

    def save_if_whole(self) -> None:
        """Save a checkpoint on the way out, whether a signal, an error or another process's end is the cause."""
        if self.stepper.is_sharded or not (self.whole and self.checkpointer.has_progress):
            return
        try:
            with suppress(KeyboardInterrupt, SystemExit):  # the signal that is being answered
                if self.checkpointer.has_unsaved:
                    self.save()
        except (TlkitError, RuntimeError) as error:
            warn(str(error))
        else:
            warn(SAVED.format(self.progress.steps))
