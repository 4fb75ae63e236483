"""`tlkit probe`."""

from typing import Any

from tlkit.console import quietly, warning_once
from tlkit.errors import TlkitError
from tlkit.features.probes.design import ENCODER_FOLDER
from tlkit.features.probes.probe import WEIGHTS
from tlkit.jobs.finetune import needs_dev
from tlkit.jobs.probe.embedders import rank_embedders
from tlkit.jobs.probe.probing import Probing
from tlkit.jobs.probe.ranking import rank_models
from tlkit.jobs.signatures import with_settings
from tlkit.reports.plots import PROBE_PLOT
from tlkit.reports.results import Run
from tlkit.runs.commands import settings_class, task_for
from tlkit.runs.contents import RUN, UNFINISHED, checkpoint_files
from tlkit.runs.folder import result_folder
from tlkit.runs.locks import exclusive_lock
from tlkit.tasks.base.task import Task
from tlkit.tasks.table import command_name
from tlkit.training.run_files import RUN_FILES
from tlkit.training.splits import read_splits
from tlkit.training.starting_model import with_model_and_classes


@with_settings("probe")
def probe(task: str | type[Task], **flags: Any) -> Run:
    """Rank the layers of a frozen model, or several models, by how well a small head does at a task."""
    task = task_for("probe", task)
    settings: Any = settings_class("probe", task).parse(flags)
    needs_dev(settings, "`probe`")
    if task.training.trains_vectors:
        return rank_embedders(task, settings, f"probe {command_name(task)}")
    out, unfinished = settings.out, settings.out / UNFINISHED
    if settings.cache and settings.cache.resolve() == out.resolve():
        raise TlkitError("--cache and --out are the same folder. Give the cache one of its own.")
    stacked = [f"{ENCODER_FOLDER.format('*')}/*"] * settings.stack
    folder = result_folder(out, RUN, [*RUN_FILES, WEIGHTS, PROBE_PLOT, *stacked], settings)
    with (
        quietly(settings.quiet),
        warning_once(),
        folder as staging,
        exclusive_lock(settings.cache or unfinished),
    ):
        if checkpoint_files(out) and not settings.overwrite:
            raise TlkitError(f"{out} holds an unfinished run. Choose another --out, or pass --overwrite.")
        data, work, command = read_splits(task, settings), settings.cache or unfinished, f"probe {command_name(task)}"
        settings = with_model_and_classes(settings, *data)
        if settings.stack or len(settings.each_model) == 1:
            return Run(out, Probing(data, settings, work).write(staging, command, settings, {}))
        best, rows = rank_models(data, settings, work)
        return Run(out, best.write(staging, command, settings, {"models": rows}))
