"""`tlkit finetune`."""

from pathlib import Path
from typing import Any

from tlkit.config.commands import FINETUNE_SETTINGS
from tlkit.config.settings import FinetuneSettings, TrainSettings
from tlkit.data.examples import Split
from tlkit.jobs.fit import Fit, fit
from tlkit.jobs.labelled import read_splits, settings_for
from tlkit.jobs.launch import launch
from tlkit.jobs.study import OPTIONS, study
from tlkit.reports.record import Run
from tlkit.tasks.base import ScoredTask


def finetune(task: str, **flags: Any) -> Run:
    """Fine-tune a model for "classify", "regress", "ner" or "tag". The keywords are the command's flags."""
    return launch(_finetune, settings_for(task, FINETUNE_SETTINGS).parse(flags), task)


def _finetune(settings: FinetuneSettings, task: str) -> Run:
    def read() -> Fit:
        kind, splits = read_splits(task, settings)
        options = settings.model_dump(include=OPTIONS)
        return prepare(f"finetune {task}", settings, settings.out, kind, splits, **options)

    return fit(settings, settings.out, read)


def prepare(
    command: str, settings: TrainSettings, out: Path, kind: type[ScoredTask], splits: dict[str, Split], **options: Any
) -> Fit:
    found = study(settings, kind, splits, **options)
    return Fit(command, settings, out, found, recorded={"held_out": found.held_out})
