"""`tlkit finetune`."""

from functools import partial
from pathlib import Path
from typing import Any

from tlkit.config.training import FinetuneSettings
from tlkit.console import quietly, silently
from tlkit.data.examples import Split
from tlkit.data.splits.folds import cut_fold
from tlkit.engine.distributed.launch import launch
from tlkit.engine.model_choice import Need
from tlkit.errors import TlkitError
from tlkit.jobs.signatures import with_settings
from tlkit.reports.results import Run
from tlkit.runs.commands import settings_class, task_for
from tlkit.runs.identity import contents, digest
from tlkit.runs.multi_run import MultiRun, RunSpec
from tlkit.runs.running import run_multiple
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.runs.summary import summarise
from tlkit.tasks.base.task import Task
from tlkit.tasks.table import command_name
from tlkit.training.defaults import with_defaults
from tlkit.training.embedding.fit import fit_embedder
from tlkit.training.embedding.planning import set_up_embedder
from tlkit.training.finetuning import Pruner, fit, plan_finetuning
from tlkit.training.fit import run_folder
from tlkit.training.lineage import lineage_of
from tlkit.training.setup import OPTIONS, set_up
from tlkit.training.splits import read_splits
from tlkit.training.starting_model import with_model_and_classes
from tlkit.training.transfer import check_transfer


@with_settings("finetune")
def finetune(task: str | type[Task], **flags: Any) -> Run:
    """Fine-tune a model for a task: a name that `tlkit finetune --help` lists, or a subclass of `tlkit.Task`."""
    task = task_for("finetune", task)
    settings: Any = settings_class("finetune", task).parse(flags)
    if folds := getattr(settings, "folds", None):
        needs_dev(settings, "--folds")
    if settings.seeds or folds:
        job = RepeatedEmbedder if task.training.trains_vectors else Repeated
        return run_multiple(job, with_stored_settings(settings, command_of(task), "*seed-*", {"seed"}), task)
    return launch(partial(finetune_here, task), with_stored_settings(settings, command_of(task)))


def needs_dev(settings: Any, job: str) -> None:
    if settings.has_no_dev:
        raise TlkitError(f"{job} needs dev scores, so it can't take --dev none. Give --dev FILE, or leave it out.")


def command_of(task: type[Task], command: str = "finetune") -> str:
    return f"{command} {command_name(task)}"


def finetune_here(
    task: type[Task],
    settings: FinetuneSettings,
    recorded: dict[str, Any] | None = None,
    *,
    reads_test: bool = True,
    should_prune: Pruner | None = None,
) -> Run:
    """Train one run, in the processes that are already there."""

    with run_folder(settings, settings.out) as folder:
        if task.training.trains_vectors:
            return fit_embedder(command_of(task), settings, task, folder, recorded or {})
        task_class, splits = read_splits(task, settings, test=reads_test)
        settings = with_model_and_classes(settings, task_class, splits)
        options = settings.model_dump(include=OPTIONS) | {"all_train": splits["train"]}
        splits = _of_fold(task_class, splits, settings, getattr(settings, "fold", None))
        plan = plan_finetuning(command_of(task), settings, task_class, splits, recorded, **options)
        return fit(plan, folder, should_prune)


def _of_fold(task_class: type[Task], splits: dict[str, Split], settings: Any, fold: int | None) -> dict[str, Split]:
    """Make the fold the dev set. A dev set that was given is then only scored."""
    if not (folds := getattr(settings, "folds", None)):
        return splits
    if not splits["train"].has_labelled_rows:
        raise TlkitError("--folds needs labelled rows to divide. Give them as --train.")
    with silently(True):
        seen = lineage_of(task_class.training.open_model(settings, splits["train"])).labelled
    train, dev = cut_fold(
        splits["train"],
        task_class.training.strata,
        folds,
        fold or 1,
        needs_each=task_class.training.needs_every_stratum,
        seen=seen,
    )
    others = {"given_dev" if name == "dev" else name: split for name, split in splits.items() if name != "train"}
    return {"train": train, "dev": dev, **others}


class Repeated(MultiRun):
    """Fine-tuning on one task's data, with each seed and each fold."""

    reads_test = True
    need: Need | None = None  # the kind of model to choose, where that does not follow from the data

    def __init__(self, settings: Any, task: type[Task]) -> None:
        super().__init__(settings)
        task_class, splits = read_splits(task, settings, test=self.reads_test)
        settings = with_model_and_classes(settings, task_class, splits, self.need)
        first, options = _of_fold(task_class, splits, settings, None), settings.model_dump(include=OPTIONS)
        with quietly():
            self.task, self.setup = task, set_up(settings, task_class, first, all_train=splits["train"], **options)
        self.trained_task = task_class  # which the data may have made another than `task`
        self.settings = settings = self.with_defaults(settings)
        check_transfer(settings, self.setup.pretrained)
        self.inputs = contents(self.setup.pretrained, splits, {*splits, "dev", "test"}, task_class)
        self.inputs |= self.setup.other_inputs
        if (extended := task_class.training.data(splits["train"], settings)) is not splits["train"]:
            self.inputs |= {"corpus": digest(extended)}

    def with_defaults(self, settings: Any) -> Any:
        """Choose the open settings once, so that all runs have the same."""
        return with_defaults(settings, self.setup)[0]

    def list_runs(self) -> list[RunSpec]:
        settings, runs = self.settings, []
        for seed in self.seeds:
            for fold in range(1, settings.folds + 1) if settings.folds and not settings.fold else [settings.fold]:
                folder = self.out / (f"fold-{fold}-" * bool(fold) + f"seed-{seed}")
                own = self.own_settings(type(settings), seed=seed, fold=fold, out=folder)
                runs.append(RunSpec(folder, command_of(self.task), own, partial(finetune_here, self.task), self.inputs))
        return runs

    def summarise(self) -> Any:
        return summarise(
            self.out, self.trained_task, command_of(self.task), self.settings.model_copy(update={"fold": None})
        )


class RepeatedEmbedder(MultiRun):
    """Training an embedder with each seed."""

    def __init__(self, settings: Any, task: type[Task]) -> None:
        with quietly():
            settings, self.setup = set_up_embedder(settings, task)
        super().__init__(settings)
        self.task, splits = task, self.setup.splits
        self.inputs = contents(self.setup.pretrained, splits, {*splits, "dev", "test"}, task) | self.setup.other_inputs

    def spec(self, folder: Path, seed: int, needs: RunSpec | None = None, **changes: Any) -> RunSpec:
        own = self.own_settings(settings_class("finetune", self.task), seed=seed, out=folder, **changes)
        return RunSpec(folder, command_of(self.task), own, partial(finetune_here, self.task), self.inputs, needs)

    def list_runs(self) -> list[RunSpec]:
        return [self.spec(self.out / f"seed-{seed}", seed) for seed in self.seeds]

    def summarise(self) -> Any:
        return summarise(self.out, self.task, command_of(self.task), self.settings)
