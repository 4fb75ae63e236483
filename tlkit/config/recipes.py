"""Recipes: YAML files that name a command and its settings."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tlkit.config.fields import Location, Settings, are_paths, is_path
from tlkit.config.migrations import FORMAT_VERSION, migrate
from tlkit.config.training import NO_DEV
from tlkit.errors import TlkitError, quoted, suggestion
from tlkit.files import check_version, final_path

RECIPE = "recipe.yaml"
MOST_BYTES, MOST_DEPTH, MOST_VALUES = 1_000_000, 10, 50_000
# They steer one call and never change its result.
NOT_STORED = ("cache", "callbacks", "task", "overwrite", "quiet", "push_to_hub", "submission", "trust_remote_code")
# How a run is carried out, as against what it learns. A resumed run, or another seed, may differ in these.
RUNTIME_SETTINGS = (
    "batch_tokens",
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
    version: int


class _Loader(yaml.SafeLoader):
    """Keeps scalars as they were typed, for the settings to convert: the label `no` is not False."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth, self._values, self._sizes = 0, 0, {}  # type: ignore[var-annotated]

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Count an alias as all that it stands for, so that a few lines can't grow into millions of values."""
        event, before = self.peek_event(), self._values
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it nests more than {MOST_DEPTH} deep", problem_mark=event.start_mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._values += self._sizes.get(id(node), MOST_VALUES)  # It has no size yet if it holds itself.
        else:
            self._values += 1 + len(getattr(event, "value", "")) // 100
            self._sizes[id(node)] = self._values - before
        if self._values > MOST_VALUES:
            raise yaml.MarkedYAMLError(problem=f"it holds over {MOST_VALUES:,} values", problem_mark=event.start_mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be a plain name", problem_mark=key.start_mark)
            name = key.value.replace("-", "_")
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
    """Open a packaged recipe by name, a YAML file, or the recipe of a run folder. Its paths stay as written."""
    path = _find(name)
    if path.stat().st_size > MOST_BYTES:
        raise TlkitError(f"{path} is larger than {MOST_BYTES // 10**6} MB, which is too large for a recipe.")
    try:
        stored = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise TlkitError(f"{path}{line}: not valid YAML for a recipe: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise TlkitError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(stored, dict):
        raise TlkitError(f"{path} is not a recipe: it should hold lines such as `command: finetune ner`.")
    values = {str(key).replace("-", "_"): value for key, value in stored.items()}
    version = str(values.pop("format_version", FORMAT_VERSION))
    check_version({"format_version": int(version) if version.isdecimal() else None}, FORMAT_VERSION, path)
    command, description = " ".join(str(values.pop("command", "")).split()), values.pop("description", "")
    return Recipe(os.fspath(name), path, command, str(description or ""), values, int(version))


def read_stored_recipe(folder: Path, schema: type[Settings]) -> dict[str, Any]:
    """Return the recipe that tlkit wrote in a run folder, with its `command`, and with its paths as stored."""
    try:
        stored = yaml.safe_load((folder / RECIPE).read_bytes())
        return migrate(schema, stored | {"command": stored["command"]}, stored["format_version"])
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise TlkitError(f"{folder / RECIPE} is missing or damaged. Restore it, or choose another --out.") from error


def resolver(folder: Path) -> Callable[[str, Location], str]:
    """Return the function that makes the paths of a recipe in `folder` absolute, and leaves Hub names as they are."""

    def resolve(value: str, location: Location) -> str:
        beside = final_path(folder) / Path(value).expanduser()
        is_hub_name = location.hub and not value.startswith(".") and not beside.exists()
        return value if value == "-" or is_hub_name else os.path.normpath(beside)

    return resolve


def caller_only(values: dict[str, Any]) -> dict[str, str]:
    """Say what each setting among `values` would do that only the caller may ask for. A recipe may be a download."""

    def is_set(name: str) -> bool:
        return str(values.get(name)).lower() not in ("none", "false", "no", "off", "0", "[]")

    def tracks_online(trackers: Any) -> bool:
        return bool(trackers) and trackers not in ("tensorboard", ["tensorboard"])

    effects = {
        "trust_remote_code": is_set("trust_remote_code") and "run a model's code",
        "task": is_set("task") and "run a task's code",
        "metric": is_set("metric") and "run a metric's code",
        "overwrite": is_set("overwrite") and "replace a result",
        "submission": is_set("submission") and Path(str(values["submission"])).exists() and "replace a result",
        "push_to_hub": values.get("push_to_hub") is not None and "upload a model",
        "log_to": tracks_online(values.get("log_to")) and "send scores to a tracker",
        **{name: "log_to" in str(values.get(name)).replace("-", "_") and "set a tracker" for name in ("dapt", "tapt")},
    }
    return {name: effect for name, effect in effects.items() if effect}


def _find(name: str | os.PathLike[str]) -> Path:
    packaged, path = packaged_recipes(), Path(name).expanduser()
    for candidate in (path, packaged.get(str(name)), path / RECIPE):
        if candidate and candidate.is_file():
            return candidate
    raise TlkitError(
        f"{quoted(name, 200)} is neither a file nor a packaged recipe.{suggestion(str(name), packaged)} "
        "`tlkit recipes` lists them."
    )


def map_locations(
    schema: type[Settings], values: dict[str, Any], change: Callable[[str, Location], str]
) -> dict[str, Any]:
    """Apply `change` to every path or Hub name. Data that is held in memory becomes None."""

    def mapped(value: Any, location: Location) -> Any:
        if are_paths(value):
            return [change(os.fspath(item), location) for item in value]
        return change(os.fspath(value), location) if is_path(value) else None

    return {
        name: mapped(value, location)
        if (location := schema.marker(name, Location)) and not _is_no_dev(name, value)
        else value
        for name, value in values.items()
    }


def _is_no_dev(name: str, value: Any) -> bool:
    return name == "dev" and isinstance(value, str) and value.lower() == NO_DEV


def relative_path(value: str, folder: Path) -> str:
    try:
        path = Path(os.path.relpath(final_path(Path(value)), final_path(folder))).as_posix()
    except ValueError:  # another drive on Windows
        return final_path(Path(value)).as_posix()
    return path if path.startswith(".") else f"./{path}"


def stored_values(settings: Settings, folder: Path) -> dict[str, Any]:
    """Return every setting that shapes the result, with paths relative to `folder`."""

    def relative(value: str, location: Location) -> str:
        return value if location.hub and not Path(value).exists() else relative_path(value, folder)

    values = {name: value for name, value in settings if name not in NOT_STORED}
    return map_locations(type(settings), values, relative)


def recipe_text(command: str, values: dict[str, Any]) -> str:
    stored = {"format_version": FORMAT_VERSION, "command": command, **values}
    return yaml.safe_dump(stored, sort_keys=False, allow_unicode=True)
