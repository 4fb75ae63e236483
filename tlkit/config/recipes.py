"""Recipes: YAML files that name a command and its settings."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tlkit.config.commands import COMMAND_SETTINGS
from tlkit.config.fields import Location, Settings, is_path
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.files import check_version

FORMAT_VERSION = 1
# They steer one call and never change its result.
NOT_STORED = ("cache", "overwrite", "quiet", "push_to_hub", "submission", "trust_remote_code")
# How a run is carried out, as against what it learns. A resumed run, or another seed, may differ in these.
MANNER = (
    "batch_tokens",
    "compile",
    "device",
    "fast",
    "gradient_checkpointing",
    "log_to",
    "micro_batch_size",
    "notes",
    "out",
    "processes",
    "save_every",
)


@dataclass(frozen=True)
class Recipe:
    name: str  # as the user gave it
    path: Path
    command: str
    description: str
    values: dict[str, Any]


class _Loader(yaml.SafeLoader):
    """Keeps scalars as they were typed, for the settings to convert: the label `no` is not False."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            name = str(key.value).replace("-", "_")
            if name in seen:
                raise yaml.MarkedYAMLError(problem=f"{quoted(key.value)} is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda loader, node: node.value)


def packaged_recipes() -> dict[str, Path]:
    root = Path(__file__).with_name("packaged")
    if not root.is_dir():  # a checkout, where they stand beside the package
        root = Path(__file__).parents[2] / "recipes"
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in sorted(root.rglob("*.yaml"))}


def read_recipe(name: str | os.PathLike[str]) -> Recipe:
    """Open a packaged recipe by name, a YAML file, or the recipe of a run folder."""
    path = _find(name)
    try:
        stored = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise TlkitError(f"{path}{line}: not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise TlkitError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(stored, dict):
        raise TlkitError(f"{path} is not a recipe: it should hold lines such as `command: finetune ner`.")
    values = {str(key).replace("-", "_"): value for key, value in stored.items()}
    version = str(values.pop("format_version", FORMAT_VERSION))
    check_version({"format_version": int(version) if version.isdecimal() else None}, FORMAT_VERSION, path)
    command, description = " ".join(str(values.pop("command", "")).split()), values.pop("description", "")
    if command not in COMMAND_SETTINGS:
        raise TlkitError(f"{path}: `command` must be one of {listing(COMMAND_SETTINGS)}, not {quoted(command)}.")
    if "trust_remote_code" in values:  # a recipe may be a download too
        raise TlkitError(f"{path}: a recipe can't allow a model's code to run. Give --trust-remote-code as a flag.")

    def resolve(value: str, location: Location) -> str:
        if value == "-":
            return value
        beside = path.parent / Path(value).expanduser()
        is_hub_name = location.hub and not value.startswith(".") and not beside.exists()
        return value if is_hub_name else os.path.normpath(path.parent.resolve() / Path(value).expanduser())

    return Recipe(
        os.fspath(name),
        path,
        command,
        description or "",
        map_locations(COMMAND_SETTINGS[command], values, resolve),
    )


def _find(name: str | os.PathLike[str]) -> Path:
    packaged, path = packaged_recipes(), Path(name).expanduser()
    for candidate in (path, packaged.get(str(name)), path / "recipe.yaml"):
        if candidate and candidate.is_file():
            return candidate
    raise TlkitError(
        f"{quoted(name, 200)} is neither a file nor a packaged recipe.{suggestion(str(name), packaged)} "
        "`tlkit recipes` lists them."
    )


def map_locations(
    kind: type[Settings], values: dict[str, Any], change: Callable[[str, Location], str]
) -> dict[str, Any]:
    """Apply `change` to every path or Hub name. Data that is held in memory becomes None."""

    def mapped(value: Any, location: Location) -> Any:
        if location.many and isinstance(value, list):
            return [change(os.fspath(item), location) for item in value] if all(map(is_path, value)) else None
        if is_path(value):
            return change(os.fspath(value), location)
        return value if isinstance(value, list) and all(map(is_path, value)) and value else None

    return {
        name: mapped(value, location) if (location := kind.marker(name, Location)) else value
        for name, value in values.items()
    }


def relative_path(value: str, folder: Path) -> str:
    try:
        path = Path(os.path.relpath(Path(value).resolve(), folder.resolve())).as_posix()
    except ValueError:  # another drive on Windows
        return Path(value).resolve().as_posix()
    return path if path.startswith(".") else f"./{path}"


def stored_values(settings: Settings, folder: Path) -> dict[str, Any]:
    """Every setting that shapes the result, with paths relative to `folder`."""

    def relative(value: str, location: Location) -> str:
        return value if location.hub and not Path(value).exists() else relative_path(value, folder)

    values = {name: value for name, value in settings if name not in NOT_STORED}
    return map_locations(type(settings), values, relative)


def recipe_text(command: str, values: dict[str, Any]) -> str:
    stored = {"format_version": FORMAT_VERSION, "command": command, **values}
    return yaml.safe_dump(stored, sort_keys=False, allow_unicode=True)
