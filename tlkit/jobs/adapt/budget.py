"""How long `adapt` expects to run, and how --total-minutes is shared among its runs."""

import time
from contextlib import ExitStack
from functools import cached_property
from statistics import fmean
from typing import Any

from tlkit.data.checks.counts import count_examples
from tlkit.engine.distributed.process_group import current_processes
from tlkit.jobs.adapt.stages import Stage
from tlkit.reports.record import read_record
from tlkit.runs.multi_run import RunSpec
from tlkit.training import pretraining
from tlkit.training.defaults import DEV_SCORES
from tlkit.training.dev.rows import PILOT_SHARE
from tlkit.training.setup import TrainingSetup
from tlkit.training.speed import tokens_per_second

MOST_FOR_FINETUNING = 0.6  # of the budget
LEAST_FOR_A_STAGE = 0.02
STAGE_WEIGHTS = {"tapt": 1, "dapt": 5, "both": 1}  # The task's own text is small, and soon learned.
SCORING_COST = 0.4  # of training on as many examples
WINDOWS_SAMPLED = 500  # for the tokens of an epoch, in which a window may be read at another size
SECONDS_AROUND_A_RUN = 2  # for reading, loading and writing


def finetuning_limit(settings: Any) -> float | None:
    """Return the --max-minutes of each fine-tuning run, which is the same for all so that they can be compared."""
    if settings.max_minutes or not settings.total_minutes:
        return settings.max_minutes
    runs = settings.seeds * (2 if settings.corpus is None else 4)
    return float(f"{MOST_FOR_FINETUNING * settings.total_minutes * min(settings.processes, runs) / runs:.2g}")


def duration(minutes: float) -> str:
    if minutes >= 100:
        return f"{minutes / 60:,.1f} hours"
    return "a minute" if minutes < 1.5 else f"{minutes:.0f} minutes"


class Budget:
    def __init__(
        self, settings: Any, setup: TrainingSetup, stages: list[Stage], runs: list[RunSpec], started: float
    ) -> None:
        self.settings, self.setup, self.stages, self.runs, self.started = settings, setup, stages, runs, started
        self._before = sum(map(_minutes, runs))  # what earlier calls have spent

    @cached_property
    def _finetuning(self) -> tuple[float, float]:
        """The minutes that one run would train for if it had no limit, and those that come on top."""
        settings, setup = self.settings, self.setup
        store, examples = setup.windows, setup.counts["train"].examples
        sample = range(0, len(store), -(-len(store) // WINDOWS_SAMPLED))
        tokens = len(store) * fmean(len(setup.task.draw(store[at], (at,)).ids) for at in sample)
        epoch = tokens / tokens_per_second(settings, setup) / 60
        scoring = {name: SCORING_COST * epoch * count.examples / examples for name, count in setup.counts.items()}
        epochs = (
            settings.max_steps * (settings.batch_size or 16) / len(store) if settings.max_steps else settings.epochs
        )
        if setup.pilots:
            training = epochs * epoch * (2 - PILOT_SHARE)
        else:
            training = epochs * epoch + scoring["dev"] * (min(epochs, DEV_SCORES) if settings.eval_every else epochs)
        return training, sum(x for name, x in scoring.items() if name != "train") + SECONDS_AROUND_A_RUN / 60

    def _finetuning_left(self) -> float:
        left = sum(not run.long and not read_record(run.folder) for run in self.runs)
        if not left:
            return 0
        training, beside = self._finetuning
        each = min(training, self.settings.max_minutes or training) + beside
        return each * -(-left // self.settings.processes)

    def _stages_left(self) -> list[Stage]:
        return [stage for stage in self.stages if not read_record(stage.folder)]

    def _minutes_left(self) -> float:
        return self.settings.total_minutes - self._before - (time.time() - self.started) / 60

    def stage_minutes(self, stage: Stage) -> float | None:
        """Return a stage's share of the time that fine-tuning leaves. What an earlier stage did not use is in it."""
        if not (total := self.settings.total_minutes):
            return None
        others = [x for x in self._stages_left() if x.name != stage.name]
        share = STAGE_WEIGHTS[stage.name] / sum(STAGE_WEIGHTS[x.name] for x in (stage, *others))
        free = self._minutes_left() - self._finetuning_left() - SECONDS_AROUND_A_RUN / 60 * (1 + len(others))
        return current_processes().broadcast(float(f"{max(share * free, LEAST_FOR_A_STAGE * total):.2g}"))

    def _pretraining_left(self) -> float:
        """Return the most that the stages take, where each has the budget of its own settings."""
        minutes, speeds = 0.0, {}
        for stage in self._stages_left():
            is_stream = stage.reads_corpus and stage.reading.stream
            sample = stage.task_text if is_stream else stage.text(ExitStack())
            if stage.reads_corpus not in speeds:  # The model that a stage starts from may not be there yet.
                settings = stage.reading.model_copy(
                    update={"model": self.settings.model, "revision": self.settings.revision}
                )
                speeds[stage.reads_corpus] = pretraining.pretraining_speed(settings, sample) * self.settings.processes
            tokens = stage.planned_tokens(count_examples(sample, labels=False, warns=False).examples)
            planned = tokens / speeds[stage.reads_corpus] / 60 / pretraining.SHARE_FOR_STEPS
            minutes += min(planned, stage.reading.max_minutes or planned) + SECONDS_AROUND_A_RUN / 60
        return minutes

    def forecast(self) -> list[str]:
        """Say how long the runs that are left will take."""
        total, finetuning = self.settings.total_minutes, self._finetuning_left()
        runs = sum(not run.long and not read_record(run.folder) for run in self.runs)
        if total and self._stages_left():
            stages = max(self._minutes_left() - finetuning, LEAST_FOR_A_STAGE * total * len(self._stages_left()))
        else:
            stages = self._pretraining_left()
        lines = [
            f"This should take about {duration(finetuning + stages)}: {duration(finetuning)} for {runs:,} fine-tuning "
            f"runs, and up to {duration(stages)} for pretraining."
            + ("" if total else " --total-minutes sets a budget.")
        ]
        if total and runs and self._finetuning[0] > self.settings.max_minutes:
            lines.append(
                f"Each fine-tuning is cut to {self.settings.max_minutes / self._finetuning[0]:.0%} of its length, "
                "which may lower every score. Give more --total-minutes, fewer --seeds or a smaller --model."
            )
        return lines


def _minutes(run: RunSpec) -> float:
    return read_record(run.folder).training.seconds / 60
