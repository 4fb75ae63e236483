"""`tlkit run` and `tlkit recipes`."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from tlkit.config.fields import Settings, flag
from tlkit.config.migrations import migrate
from tlkit.config.recipes import Recipe, caller_only, map_locations, packaged_recipes, read_recipe, resolver
from tlkit.errors import TlkitError, listing, quoted
from tlkit.runs.commands import TASK_COMMANDS, packaged_task, recipe_commands, settings_class
from tlkit.tasks.table import is_packaged

SPLIT_FILES = ("train", "dev", "test")
LENGTHS = ("max_steps", "max_tokens")  # Each overrides --epochs.


def call(command: str, task: Any, flags: dict[str, Any]) -> Any:
    """Run a command such as "finetune". `task` is None for one that takes none."""
    return getattr(import_module("tlkit"), command)(*[task] if task else [], **flags)


def without_targets_of(values: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Drop the line-aligned targets of each file that `flags` replace, as they are not those of the new one."""
    names = [name for name in SPLIT_FILES if "data" in flags or flags.get(name, values.get(name)) != values.get(name)]
    return {name: value for name, value in values.items() if name not in (f"{split}_target" for split in names)}


@dataclass(frozen=True)
class OpenRecipe:
    """A recipe whose command is known, with its paths made absolute."""

    recipe: Recipe
    command: str
    task: Any
    settings: type[Settings]
    values: dict[str, Any]

    @classmethod
    def of(cls, name: str | os.PathLike[str], own_task: Any = None) -> "OpenRecipe":
        """`own_task` is the class that the caller names for a task of their own. A recipe never imports one."""
        recipe = read_recipe(name)
        command, _, task = recipe.command.partition(" ")
        is_own = command in TASK_COMMANDS and ":" in task
        if is_own and own_task is None and not is_packaged(task):
            raise TlkitError(
                f"{recipe.path} is for the task {quoted(task)}, and a recipe can't run code. "
                "Name that class yourself with --task MODULE:CLASS, or in Python with task=."
            )
        if not is_own and recipe.command not in (known := recipe_commands()):
            raise TlkitError(f"{recipe.path}: `command` must be one of {listing(known)}, not {quoted(recipe.command)}.")
        chosen = own_task or task if command in TASK_COMMANDS else None
        settings = settings_class(command, chosen or own_task or packaged_task(recipe.values.get("model")))
        values = migrate(settings, recipe.values, recipe.version)
        if isinstance(labels := values.get("labels"), str) and (beside := recipe.path.parent / labels).is_file():
            values["labels"] = str(beside)
        return cls(recipe, command, chosen, settings, map_locations(settings, values, resolver(recipe.path.parent)))

    def merged(self, flags: dict[str, Any]) -> dict[str, Any]:
        """Return the recipe's settings under the flags. Data named in one way replaces data named in the other."""
        flags = {name: value for name, value in flags.items() if name != "task" or not self.task}
        for name, effect in caller_only(self.values).items():
            if name not in flags:
                raise TlkitError(
                    f"{self.recipe.path} sets `{name}`, but a recipe can't {effect}. "
                    f"Give {flag(name)} yourself, or remove that line."
                )
        replaced: set[str] = set()
        if self.task:
            replaced = set(SPLIT_FILES) if "data" in flags else {"data"} if "train" in flags else set()
        if flags.keys() & {"epochs", *LENGTHS}:
            replaced.update(LENGTHS)
        values = without_targets_of({name: x for name, x in self.values.items() if name not in replaced}, flags) | flags
        self.settings.parse(values, where=self.recipe.name)
        return values


def run(recipe: str | os.PathLike[str], **flags: Any) -> Any:
    """Run a packaged recipe, a YAML file or a run folder's recipe. The keywords override its settings."""
    opened = OpenRecipe.of(recipe, flags.get("task"))
    return call(opened.command, opened.task, opened.merged(flags))


def recipes(name: str | None = None) -> dict[str, str] | str:
    """Return the packaged recipes with their descriptions, or the text of one."""
    if name is not None:
        return read_recipe(name).path.read_text(encoding="utf-8")
    return {name: read_recipe(path).description for name, path in packaged_recipes().items()}
