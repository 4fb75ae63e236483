"""`tlkit search`.

Optuna's study is built anew from the finished trials' files for each question. So a search that was killed goes on as
an unbroken one would, and processes share nothing but the folder.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from tlkit.config.experiments import SEARCHABLE
from tlkit.config.fields import flag
from tlkit.config.recipes import recipe_text, stored_values
from tlkit.console import warn
from tlkit.engine.checkpoints import Checkpoints
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.training import Diverged
from tlkit.errors import TlkitError
from tlkit.files import check_version, read_json, write_json
from tlkit.jobs.finetune import Repeated, command_of, finetune_here, needs_dev
from tlkit.jobs.signatures import with_settings
from tlkit.reports.pages import Section
from tlkit.reports.record import METRICS, read_record
from tlkit.reports.results import Run
from tlkit.reports.summaries import search_advice, trial_rows
from tlkit.runs.commands import settings_class, task_for
from tlkit.runs.contents import TRIAL
from tlkit.runs.folder import summary_folder
from tlkit.runs.multi_run import MultiRun, RunSpec
from tlkit.runs.running import run_multiple
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.runs.summary import BEST_RECIPE, runs_in, write_summary
from tlkit.tasks.base.task import Task
from tlkit.training.run_files import drop_weights

FORMAT_VERSION = 1
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "diverged": TrialState.PRUNED}
USUAL = ("learning_rate", "epochs", "batch_size", "weight_decay")
RANDOM_TRIALS = 5  # before the sampler and the pruner use the earlier ones


@with_settings("search")
def search(task: str | type[Task], **flags: Any) -> Run:
    """Find good settings for any task of `finetune`, on dev."""
    task = task_for("search", task)
    settings: Any = settings_class("search", task).parse(flags)
    needs_dev(settings, "`search`")
    if settings.refit:
        raise TlkitError(
            "Trials are compared on dev, so `search` does not take --refit. Give it when you run best.yaml."
        )
    first = {}
    if not settings.overwrite:
        first = _stored_trial(settings.out / "trial-1").get("space", {})
    settings = with_stored_settings(settings, command_of(task), "trial-*", {"space", *first})
    if both := sorted((settings.space or {}).keys() & flags.keys()):
        raise TlkitError(f"{flag(both[0])} fixes a setting that --space searches. Leave one out.")
    fixed = {name: str(getattr(settings, name)) for name in USUAL if flags.get(name) is not None}
    space = first | fixed | (settings.space or {})
    return run_multiple(_Search, settings.model_copy(update={"space": space, "refit": False}), task)


def _usual_space(settings: Any, usual_batch_sizes: tuple[int, ...]) -> dict[str, str]:
    """Return the ranges around the settings that tlkit would choose."""
    rate, epochs = settings.learning_rate, settings.epochs
    batch_sizes = {*usual_batch_sizes, *filter(None, [settings.batch_size])}
    return {
        "learning_rate": f"{rate / 3:.3g}:{rate * 4:.3g}",
        **({} if settings.max_steps else {"epochs": f"{max(1, 2 * epochs // 3)}:{2 * epochs}"}),
        "batch_size": ",".join(map(str, sorted(batch_sizes))),
        "weight_decay": "0,0.01,0.1",
    }


def _stored_trial(folder: Path) -> dict[str, Any]:
    if not (folder / TRIAL).is_file():
        return {}
    check_version(stored := read_json(folder / TRIAL), FORMAT_VERSION, folder / TRIAL)
    return stored


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


class _Search(Repeated):
    may_differ = MultiRun.may_differ - {"seed"}
    reads_test = False
    summary_files = (*MultiRun.summary_files, BEST_RECIPE)

    def with_defaults(self, settings: Any) -> Any:
        self.setup.check_has_dev("`search`", chooses=True)
        settings = super().with_defaults(settings)
        space = _usual_space(settings, self.task.training.searched_batch_sizes) | settings.space
        if all(len(settings.values_of(name, text)[0]) == 1 for name, text in space.items()):
            raise TlkitError("Every setting is fixed, so there is nothing to search. Give --space.")
        return settings.model_copy(update={"space": space})

    def list_runs(self) -> list[RunSpec]:
        self.space = {name: self._distribution(name, text) for name, text in self.settings.space.items()}
        self.may_differ |= self.space.keys()
        inputs, runs = self.inputs | {"space": " ".join(map("=".join, sorted(self.settings.space.items())))}, []
        for number in range(1, self.settings.trials + 1):
            folder = self.out / f"trial-{number}"
            unread = {name: None for name, _ in self.settings if name in ("test", "test_split", "test_target")}
            settings = self.own_settings(settings_class("finetune", self.task), out=folder, **unread)
            runs.append(RunSpec(folder, command_of(self.task), settings, partial(self._try, number), inputs))
        return runs

    def _distribution(self, name: str, text: str) -> Any:
        values, is_range = self.settings.values_of(name, text)
        if not is_range:
            return CategoricalDistribution(values)
        low, high = values
        if SEARCHABLE[name] is int:
            return IntDistribution(low, high)
        return FloatDistribution(low, high, log=name == "learning_rate")

    def is_finished(self, run: RunSpec) -> bool:
        return super().is_finished(run) or _stored_trial(run.folder).get("diverged", False)

    def _trials(self) -> dict[str, dict[str, Any]]:
        """Return the finished trials, in order."""
        trials = {}
        for path in sorted(self.out.glob(f"trial-*/{TRIAL}"), key=lambda path: (len(str(path)), path)):
            stored, training = _stored_trial(path.parent), read_record(path.parent).training
            if training.best_by:
                scores = [entry["dev"][self.setup.best_by] for entry in training.history]
                end, score = "pruned" if training.given_up else "complete", self._best(scores)
                trials[path.parent.name] = {
                    "settings": stored["settings"],
                    "end": end,
                    "score": score,
                    "scores": scores,
                }
            elif stored.get("diverged"):
                trials[path.parent.name] = {
                    "settings": stored["settings"],
                    "end": "diverged",
                    "score": None,
                    "scores": [],
                }
        return trials

    def _best(self, scores: list[float]) -> float:
        return self.setup.criterion.best(scores)

    def _ask(self, number: int, trials: dict[str, dict[str, Any]]) -> Any:
        with _quiet_optuna():
            study = optuna.create_study(
                direction="minimize" if self.setup.criterion.lower_is_better else "maximize",
                sampler=optuna.samplers.TPESampler(
                    n_startup_trials=RANDOM_TRIALS, seed=(self.settings.seed * 10_007 + number) % 2**32
                ),
                pruner=optuna.pruners.MedianPruner(n_startup_trials=RANDOM_TRIALS),
            )
        for trial in trials.values():
            curve = {at: self._best(trial["scores"][: at + 1]) for at in range(len(trial["scores"]))}
            facts = {"params": trial["settings"], "value": trial["score"], "intermediate_values": curve}
            study.add_trial(optuna.trial.create_trial(state=STATES[trial["end"]], distributions=self.space, **facts))
        if number == 1:  # the defaults, so that the table shows what the search gained
            defaults = {name: getattr(self.settings, name) for name in self.space}
            study.enqueue_trial({name: x for name, x in defaults.items() if _holds(self.space[name], x)})
        return study.ask(self.space)

    def _try(self, number: int, settings: Any, recorded: dict[str, Any]) -> Run | None:
        processes, path = current_processes(), settings.out / TRIAL
        earlier, stored = processes.broadcast(
            (self._trials(), _stored_trial(settings.out)) if processes.is_main_process else ({}, {})
        )
        trial = self._ask(number, earlier)
        if stored.get("space") != self.settings.space:  # else it was begun, and goes on with its own settings
            chosen = {name: _rounded(self.space[name], value) for name, value in trial.params.items()}
            stored = {"format_version": FORMAT_VERSION, "space": self.settings.space, "settings": chosen}
            if processes.is_main_process:
                write_json(path, stored)

        def should_prune(history: list[dict[str, Any]]) -> bool:
            trial.report(self._best([entry["dev"][self.setup.best_by] for entry in history]), len(history) - 1)
            return self.settings.prune and trial.should_prune()

        try:
            settings = settings.model_copy(update=stored["settings"])
            return finetune_here(self.task, settings, recorded, reads_test=False, should_prune=should_prune)
        except Diverged:
            warn(f"Trial {number} diverged, and counts as the worst.")
            if processes.is_main_process:
                write_json(path, stored | {"diverged": True})
                Checkpoints(settings.out).remove()
            return None

    def _ranked(self) -> dict[str, dict[str, Any]]:
        merit, trials = self.setup.criterion.merit, self._trials()
        return dict(sorted(trials.items(), key=lambda x: (x[1]["score"] is None, -merit(x[1]["score"] or 0))))

    def after(self, run: RunSpec) -> None:
        for name in list(self._ranked())[1:]:
            drop_weights(self.out / name)

    def summarise(self) -> dict[str, Any]:
        if not runs_in(self.out):
            raise TlkitError("Every trial diverged. Search lower rates with --space learning_rate=LOW:HIGH.")
        with summary_folder(self.out) as staging:
            trials = self._ranked()
            name, best = next(iter(trials.items()))
            metrics = read_json(self.out / name / METRICS)
            metrics |= {"best": name, "best_by": self.setup.best_by, "settings": best["settings"], "trials": trials}
            values = stored_values(
                self.own_settings(settings_class("finetune", self.task), **best["settings"]), self.out
            )
            del values["out"]
            (staging / BEST_RECIPE).write_text(recipe_text(command_of(self.task), values), encoding="utf-8")
            sections = [Section("Trials", [search_advice(metrics, BEST_RECIPE)], [trial_rows(metrics)])]
            write_summary(
                staging,
                self.trained_task,
                name,
                metrics,
                sections,
                command_of(self.task, "search"),
                self.settings,
                left_out=self.space,
            )
        return metrics


def _holds(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return value is not None and distribution.low <= value <= distribution.high


def _rounded(distribution: Any, value: Any) -> Any:
    short = float(f"{value:.3g}")
    return short if isinstance(distribution, FloatDistribution) and _holds(distribution, short) else value
