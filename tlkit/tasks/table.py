"""The table of tasks, and finding the one that a caller names or that a checkpoint was trained for."""

from __future__ import annotations

import re
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tlkit.config.fields import Location
from tlkit.data.tagging.tags import TAG
from tlkit.errors import TlkitError, first_line, listing, quoted, suggestion
from tlkit.labels import are_placeholders
from tlkit.models.stored import is_export, stated_activation
from tlkit.reports.record import Record
from tlkit.tasks.base.task import Task
from tlkit.tasks.choice import Choice
from tlkit.tasks.classify.task import Classify
from tlkit.tasks.embed import Embedding
from tlkit.tasks.language_models.clm import Clm
from tlkit.tasks.language_models.mlm import Mlm
from tlkit.tasks.multilabel import MultiLabel
from tlkit.tasks.ner import Ner
from tlkit.tasks.prompt import Prompted, PromptedDecoder, PromptedSeq2Seq
from tlkit.tasks.qa import Qa
from tlkit.tasks.regress import Regress
from tlkit.tasks.relations.task import Relations
from tlkit.tasks.seq2seq import Seq2Seq
from tlkit.tasks.spans.task import Spans
from tlkit.tasks.tag import Tag
from tlkit.tasks.zero_shot import NearestClass, zero_shot_task

if TYPE_CHECKING:
    from tlkit.models.stored import StoredModel

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (Classify, MultiLabel, Regress, Ner, Spans, Relations, Tag, Qa, Choice, Seq2Seq, Embedding, Mlm, Clm)
}
FOR_INFERENCE: list[type[Task]] = [*TASKS.values(), Prompted, NearestClass]
# A run or a recipe may name a task that one of tlkit's own packages offers, as that imports nobody else's code.
PACKAGED = re.compile(r"tlkit\.[a-z]+:[A-Z]\w*")
# A subclass that overrides only these can be loaded as the built-in task that it comes from.
FOR_TRAINING_ALONE = {"Options", "best_by", "draw", "initialize", "load_model", "loss", "objective", "target", "taught"}
FOR_TRAINING_ALONE |= {"baselines", "calibration", "examples_in_a_step", "learning_rate", "report", "training"}
FOR_COMPARING = {"name", "example_scores", "items", "lower_is_better", "scoring", "tally"}


def named_task(task: str | type[Task], among: list[str]) -> type[Task]:
    """Return the task that the caller gave: as a class, as a name in `among`, or as MODULE:CLASS."""
    chosen: Any = task
    if isinstance(task, str) and ":" in task:
        chosen = _imported(task)
    elif isinstance(task, str):
        if task not in among:
            raise TlkitError(f"There is no task {quoted(task)}; there are {listing(among)}.{suggestion(task, among)}")
        chosen = TASKS[task]
    if not (isinstance(chosen, type) and issubclass(chosen, Task)):
        raise TlkitError(f"{quoted(task)} is not a task. Give a name, or a subclass of tlkit.Task itself.")
    if lacking := [name for name in ("name", "label_kind", "head", "best_by") if not hasattr(chosen, name)]:
        raise TlkitError(f"The task {chosen.__qualname__} needs the class attributes {listing(lacking)}.")
    return chosen


def _imported(name: str) -> Any:
    module, _, path = name.partition(":")
    if str(Path.cwd()) not in sys.path:  # as for `python -m`, and not for an installed command
        sys.path.append(str(Path.cwd()))
    invalidate_caches()  # A notebook may have written the module just now.
    try:
        value: Any = import_module(module.removesuffix(".py"))
        for part in path.split("."):
            value = getattr(value, part)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        if isinstance(error, AttributeError) and is_packaged(name):
            offered = (x for x in getattr(value, "__all__", ()) if x[0].isupper())
            raise TlkitError(f"{module} has {listing(offered)}, and no {quoted(path)}.") from None
        raise TlkitError(f"Can't import {name}: {first_line(error)}. Write MODULE:CLASS, from its folder.") from error
    return value


def command_name(task: type[Task]) -> str:
    """Return the word that names `task` in a command."""
    module = re.sub(r"^(tlkit\.\w+)\..*", r"\1", task.__module__)
    return task.name if task in TASKS.values() else f"{module}:{task.__qualname__}"


def is_packaged(name: object) -> bool:
    return bool(PACKAGED.fullmatch(str(name)))


def own_task_entries(task: Task) -> dict[str, Any]:
    """Return what tlkit.json says about a user's own task: its class, what that overrides, and its own options."""
    classes = [cls for cls in type(task).__mro__[:-1] if not re.match(r"tlkit\.(tasks|engine)\.", cls.__module__)]
    if not classes:
        return {}
    base = next(cls for cls in type(task).__mro__ if cls not in classes and issubclass(cls, Task))
    members = {name for cls in classes for name in vars(cls) if not name.startswith("__")}
    overrides = {name for name in members if name == "name" or hasattr(base, name)}
    paths = {name for name, x in task._option_fields().items() if any(isinstance(y, Location) for y in x.metadata)}
    options = {
        name: getattr(task, name) for name in task._option_names() if name not in {*base._option_names(), *paths}
    }
    plain = {
        name: x if isinstance(x, str | int | float | list | dict | None) else str(x) for name, x in options.items()
    }
    return {"task_class": command_name(type(task)), "task_overrides": sorted(overrides), "task_options": plain}


def recorded_task(record: Record, where: object, uses: set[str], given: str | type[Task] | None = None) -> type[Task]:
    """Return the task of a run. No record makes tlkit import code, so the caller must name a class that is needed.

    `uses` holds the members that the caller relies on.
    """
    if given is None and is_packaged(record.task_class):
        given = record.task_class
    if given is not None:
        task = named_task(given, list(TASKS))
        if task.name != record.task and task is not Embedding:  # Any model gives vectors.
            raise TlkitError(f"{where} is for the task {record.task}, and --task names one for {task.name}.")
        return task
    if record.task not in TASKS or uses.intersection(record.task_overrides):
        name = record.task_class or "MODULE:CLASS"
        raise TlkitError(
            f"{where} was made with a task of its own, {quoted(name)}. "
            "Name that class with --task MODULE:CLASS, or in Python with task=."
        )
    return TASKS[record.task]


def asked_task(pretrained: StoredModel, settings: Any) -> type[Task]:
    """Return the task that --prompt or --labels makes of a checkpoint, or else the one that it was trained for."""
    if settings.prompt:
        if pretrained.head not in (PromptedDecoder.head, PromptedSeq2Seq.head):
            raise TlkitError(f"--prompt needs a model that writes text, such as Flan-T5, not {pretrained.name}.")
        return PromptedDecoder if pretrained.head == PromptedDecoder.head else PromptedSeq2Seq
    return zero_shot_task(pretrained, settings.multi_label) if settings.labels else task_of(pretrained, settings.task)


def task_of(pretrained: StoredModel, given: str | type[Task] | None = None) -> type[Task]:
    """Return the task that a checkpoint was trained for."""
    if pretrained.record.task:
        in_graph = {"head"} if is_export(pretrained.name) else set()
        uses = set(pretrained.record.task_overrides) - FOR_TRAINING_ALONE - in_graph
        return recorded_task(pretrained.record, pretrained.name, uses, given)
    if given is not None:
        return named_task(given, list(TASKS))
    problem, activation = getattr(pretrained.config, "problem_type", None), stated_activation(pretrained.config)
    if pretrained.head == "sequence" and activation not in (None, "identity", "none", "sigmoid", "softmax"):
        raise TlkitError(f"{pretrained.name} applies {activation} to its outputs, which tlkit can't follow.")
    if pretrained.head == "sequence" and problem == "multi_label_classification":
        return MultiLabel
    if pretrained.head == "sequence" and len(pretrained.labels) == 1:
        return Regress
    if pretrained.head == "sequence" and activation == "sigmoid":
        return MultiLabel
    if pretrained.head == "token" and not are_placeholders(pretrained.labels):
        return Ner if any(map(TAG.fullmatch, Ner.label_space.of_model(pretrained))) else Tag
    if pretrained.head == "sequence" and problem not in (None, "single_label_classification"):
        raise TlkitError(f"{pretrained.name} gives several outputs for each text ({problem}), which tlkit can't read.")
    if pretrained.head in ("none", "masked_lm") and pretrained.is_embedder:
        return Embedding
    if pretrained.head == "none" and pretrained.config.architectures:
        raise TlkitError(
            f"{pretrained.name} is a {pretrained.config.architectures[0]}, which has no head that tlkit reads. "
            "Train a head with `tlkit finetune`, name some classes with --labels, or get vectors with --task embed."
        )
    return next((task for task in TASKS.values() if task.head == pretrained.head != "none"), Mlm)
