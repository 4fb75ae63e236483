"""`tlkit run` and `tlkit recipes`."""

import os
from importlib import import_module
from typing import Any

from tlkit.config.commands import COMMAND_SETTINGS
from tlkit.config.fields import flag
from tlkit.config.recipes import Recipe, caller_only, packaged_recipes, read_recipe
from tlkit.errors import TlkitError

SPLIT_FILES = ("train", "dev", "test")
LENGTHS = ("max_steps", "max_tokens")  # each overrides --epochs


def call(command: str, flags: dict[str, Any]) -> Any:
    """Run a command that is named as it is typed, such as "finetune ner"."""
    name, *task = command.split()
    return getattr(import_module("tlkit"), name)(*task, **flags)


def merged(recipe: Recipe, flags: dict[str, Any]) -> dict[str, Any]:
    """The recipe's settings under the flags. Data named in one way replaces data named in the other."""
    for name, effect in caller_only(recipe.values).items():
        if name not in flags:
            raise TlkitError(
                f"{recipe.path} sets `{name}`, but a recipe can't {effect}. "
                f"Give {flag(name)} yourself, or remove that line."
            )
    replaced: set[str] = set()
    if recipe.command.startswith(("finetune", "check", "probe", "adapt", "search")):
        replaced = set(SPLIT_FILES) if "data" in flags else {"data"} if "train" in flags else set()
    if flags.keys() & {"epochs", *LENGTHS}:
        replaced.update(LENGTHS)
    values = {name: value for name, value in recipe.values.items() if name not in replaced} | flags
    COMMAND_SETTINGS[recipe.command].parse(values, where=recipe.name)
    return values


def run(recipe: str | os.PathLike[str], **flags: Any) -> Any:
    """Run a packaged recipe, a YAML file or a run folder's recipe. The keywords override its settings."""
    found = read_recipe(recipe)
    return call(found.command, merged(found, flags))


def recipes(name: str | None = None) -> dict[str, str] | str:
    """The packaged recipes with their descriptions, or the text of one."""
    if name is not None:
        return read_recipe(name).path.read_text(encoding="utf-8")
    return {name: read_recipe(path).description for name, path in packaged_recipes().items()}
