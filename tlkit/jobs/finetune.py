"""`tlkit finetune`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.config.commands import FINETUNE_SETTINGS
from tlkit.config.settings import FinetuneSettings, TrainSettings
from tlkit.console import quietly
from tlkit.data.examples import Split
from tlkit.data.splits.folds import cut_fold
from tlkit.engine.distributed.launch import launch
from tlkit.reports.record import Run
from tlkit.runs.identity import contents
from tlkit.runs.multi_run import MultiRun, RunSpec, run_multiple
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.runs.summary import summarise
from tlkit.tasks.task import Task
from tlkit.training.fit import Fit, fit
from tlkit.training.setup import OPTIONS, set_up
from tlkit.training.splits import read_splits, settings_for
from tlkit.training.transfer import check_transfer


def finetune(task: str, **flags: Any) -> Run:
    """Fine-tune a model for "classify", "regress", "ner", "tag", "qa", "choice" or "seq2seq".

    The keywords are the command's flags.
    """
    settings, command = settings_for(task, FINETUNE_SETTINGS).parse(flags), f"finetune {task}"
    if settings.seeds or settings.folds:
        return run_multiple(Repeated, with_stored_settings(settings, command, "*seed-*", {"seed"}), task)
    return launch(partial(finetune_here, task), with_stored_settings(settings, command))


def finetune_here(
    task: str,
    settings: FinetuneSettings,
    recorded: dict[str, Any] | None = None,
    *,
    reads_test: bool = True,
    should_prune: Callable[[list[dict[str, Any]]], bool] | None = None,
) -> Run:
    """One run, in the processes that are there."""

    def read() -> Fit:
        kind, splits = read_splits(task, settings, test=reads_test)
        options = settings.model_dump(include=OPTIONS) | {"all_train": splits["train"]}
        splits = _of_fold(kind, splits, getattr(settings, "folds", None), getattr(settings, "fold", None))
        return replace(
            prepare(f"finetune {task}", settings, settings.out, kind, splits, **options), should_prune=should_prune
        )

    return fit(settings, settings.out, read, recorded)


def prepare(
    command: str, settings: TrainSettings, out: Path, kind: type[Task], splits: dict[str, Split], **options: Any
) -> Fit:
    found = set_up(settings, kind, splits, **options)
    return Fit(command, settings, out, found, getattr(settings, "score_before", False), {"held_out": found.held_out})


def _of_fold(kind: type[Task], splits: dict[str, Split], folds: int | None, fold: int | None) -> dict[str, Split]:
    """The fold is dev. A dev set that was given is then only scored."""
    if not folds:
        return splits
    train, dev = cut_fold(splits["train"], kind.strata, folds, fold or 1, needs_each=kind.shape == "class")
    others = {"given_dev" if name == "dev" else name: split for name, split in splits.items() if name != "train"}
    return {"train": train, "dev": dev, **others}


class Repeated(MultiRun):
    """Fine-tuning on one task's data, with each seed and each fold."""

    reads_test = True

    def __init__(self, settings: Any, task: str) -> None:
        super().__init__(settings)
        kind, splits = read_splits(task, settings, test=self.reads_test)
        first = _of_fold(kind, splits, getattr(settings, "folds", None), None)
        with quietly():
            self.task, self.setup = task, set_up(settings, kind, first, **settings.model_dump(include=OPTIONS))
        check_transfer(settings, self.setup.pretrained)
        self.inputs = contents(self.setup.pretrained, splits, ("train", "dev", "test"))

    def list_runs(self) -> list[RunSpec]:
        settings, runs = self.settings, []
        for seed in self.seeds:
            for fold in range(1, settings.folds + 1) if settings.folds and not settings.fold else [settings.fold]:
                folder = self.out / (f"fold-{fold}-" * bool(fold) + f"seed-{seed}")
                own = self.own_settings(type(settings), seed=seed, fold=fold, out=folder)
                runs.append(
                    RunSpec(folder, f"finetune {self.task}", own, partial(finetune_here, self.task), self.inputs)
                )
        return runs

    def summarise(self) -> Any:
        return summarise(self.out, f"finetune {self.task}", self.settings.model_copy(update={"fold": None}))
