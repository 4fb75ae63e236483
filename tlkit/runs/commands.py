"""The settings class of each command. For a command that takes a task, it is made from the task's own options."""

from pathlib import Path
from typing import Any

from tlkit.config import experiments, features, prediction, probe, retrieval
from tlkit.config.fields import Settings, combined, is_path
from tlkit.config.selection import SelectSettings
from tlkit.config.training import (
    CheckSettings,
    DemoSettings,
    FinetuneSettings,
    GlueSettings,
    RepeatSettings,
    SeedsSettings,
    StaticSettings,
    TeacherSettings,
)
from tlkit.errors import TlkitError, listing, quoted
from tlkit.reports.record import model_folder, read_record
from tlkit.tasks.base.task import Task
from tlkit.tasks.classify.options import ClassifierOptions
from tlkit.tasks.language_models.settings import AdaptSettings, PretrainSettings
from tlkit.tasks.table import FOR_INFERENCE, TASKS, is_packaged, named_task

TASK_COMMANDS = ("finetune", "check", "probe", "adapt", "search")
INFERENCE: dict[str, type[Settings]] = {
    "load": prediction.PredictorSettings,
    "evaluate": prediction.EvaluateSettings,
    "predict": prediction.PredictSettings,
    "serve": prediction.ServeSettings,
}
OTHERS: dict[str, tuple[type[Settings], ...]] = {
    "pretrain": (PretrainSettings,),
    "glue": (ClassifierOptions, GlueSettings),
    "ablate": (experiments.AblateSettings,),
    "compare": (experiments.CompareSettings,),
    "extract": (features.ExtractSettings,),
    "find": (retrieval.FindSettings,),
    "attention": (features.AttentionSettings,),
    "export": (features.ExportSettings,),
    "select": (SelectSettings,),
    "demo": (DemoSettings,),
}


def _parts(command: str, task: type[Task]) -> tuple[type[Settings], ...] | None:
    """Return the classes that make up a command's settings for `task`, or None if it does not take that task."""
    training = (task.Options, task.training.NameOptions, task.training.DataOptions, FinetuneSettings)
    probing, static = task.training.ProbeOptions, [StaticSettings] * (task.head == "sequence")
    student = (*static, TeacherSettings) if task.taught else ()
    parts: dict[str, Any] = {
        "finetune": (RepeatSettings, *student, *training),
        "check": (task.training.DataOptions, CheckSettings),
        "probe": probing and (probing, task.training.DataOptions, probe.ProbeSettings),
        "adapt": (AdaptSettings, *training),
        "search": (experiments.SearchSettings, *training),
    }
    if task.training.trains_vectors:
        parts["finetune"], parts["adapt"] = (
            (SeedsSettings, StaticSettings, retrieval.EmbedderTeaching, *training),
            (retrieval.EmbedderAdaptation, *training),
        )
        parts["probe"] = task.training.DataOptions, retrieval.EmbedderRanking
    return parts[command] if command in task.training.commands else None


def task_names(command: str) -> list[str]:
    """List the built-in tasks that a command takes."""
    return [name for name, task in TASKS.items() if _parts(command, task)]


def task_for(command: str, task: str | type[Task]) -> type[Task]:
    return named_task(task, task_names(command))


def settings_class(command: str, task: str | type[Task] | None = None) -> type[Settings]:
    """Return the settings of a command such as "finetune". To `load` and its kin, `task` adds a user's options."""
    if command in OTHERS:
        return combined(*OTHERS[command])
    if command in INFERENCE:
        tasks = [*FOR_INFERENCE, *([] if task is None else [named_task(task, list(TASKS))])]
        scoring = [task.scoring.Options for task in tasks if command == "evaluate"]
        return combined(*(task.PredictOptions for task in tasks), *scoring, INFERENCE[command])
    assert task is not None
    chosen = task_for(command, task)
    if not (parts := _parts(command, chosen)):
        raise TlkitError(f"`{command}` does not take {quoted(chosen.name)}. It takes {listing(task_names(command))}.")
    return combined(*parts)


def packaged_task(model: Any) -> str | None:
    """Return the name of a run's task, if one of tlkit's own packages offers it."""
    folder = Path(model).expanduser() if is_path(model) else None
    name = read_record(model_folder(folder)).task_class if folder and folder.is_dir() else None
    return name if is_packaged(name) else None


def inference_settings(command: str, flags: dict[str, Any]) -> Any:
    """Parse the flags of `load` or its kin, among which may be the options of the model's own task."""
    return settings_class(command, flags.get("task") or packaged_task(flags.get("model"))).parse(flags)


def recipe_commands() -> list[str]:
    """List the commands that a recipe can name, as they are typed."""
    with_tasks = [f"{command} {name}" for command in TASK_COMMANDS for name in task_names(command)]
    return [*with_tasks, *(command for command in (*OTHERS, *INFERENCE) if command not in ("demo", "load", "serve"))]
