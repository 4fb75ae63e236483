"""The base of all settings: one field is a flag, a YAML key and a Python keyword."""

import codecs
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from tlkit.errors import TlkitError, quoted, suggestion


@dataclass(frozen=True)
class Location:
    """Marks a field that may hold paths, which a recipe stores relative to itself."""

    many: bool = False
    hub: bool = False  # the value may be a Hub name instead


@dataclass(frozen=True)
class Flag:
    """The type that the command line parses, where Python takes more."""

    type: Any


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _expanded(value: Any) -> Any:
    # Not through Path, which would drop the "./" that tells a folder from a Hub name.
    return os.path.expanduser(value) if is_path(value) else value  # noqa: PTH111


def _sources(value: Any) -> Any:
    many = isinstance(value, list | tuple) and value and not isinstance(value[0], dict)
    return None if value is None else [_expanded(source) for source in (value if many else [value])]


def _label_map(value: Any, form: str = "OLD=NEW") -> Any:
    if isinstance(value, dict):
        return {str(old): str(new) for old, new in value.items()}
    if not isinstance(value, str | list):
        return value
    items = [value] if isinstance(value, str) else value
    items = [part for item in items for part in (item.split(",") if item.count("=") > 1 else [item])]
    if not all("=" in item for item in items):
        raise ValueError(f"write it as {form} {form}")
    return {old.strip(): new.strip() for old, _, new in (item.partition("=") for item in items)}


def _encoding(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError("there is no such encoding; try utf-8, utf-16 or cp1252") from None
    return name


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _comma_separated(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


Data = Annotated[Any, BeforeValidator(_expanded), Location(hub=True), Flag(str)]
Sources = Annotated[Any, BeforeValidator(_sources), Location(many=True), Flag(list[str])]
ModelName = Annotated[str, BeforeValidator(_expanded), Location(hub=True)]
OptionalModelName = Annotated[str | None, BeforeValidator(_expanded), Location(hub=True)]
Output = Annotated[Path, BeforeValidator(_expanded), Location()]
OptionalOutput = Annotated[Path | None, BeforeValidator(_expanded), Location()]
LabelMap = Annotated[dict[str, str] | None, BeforeValidator(_label_map), Flag(list[str])]
Assignments = Annotated[dict[str, str] | None, BeforeValidator(lambda x: _label_map(x, "NAME=VALUE")), Flag(list[str])]
ScoreMap = Annotated[dict[str, float] | None, BeforeValidator(_label_map), Flag(list[str])]
Encoding = Annotated[str, AfterValidator(_encoding)]
Strings = Annotated[list[str] | None, BeforeValidator(_as_list)]
Layers = Annotated[str, BeforeValidator(_comma_separated)]
OptionalLayers = Annotated[str | None, BeforeValidator(_comma_separated)]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def parse(cls, values: dict[str, Any], where: str = "") -> Self:
        """Validate `values`, reporting every mistake at once."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = [cls._explain(problem) for problem in error.errors()]
            raise TlkitError((f"{where}: " if where else "") + " ".join(problems)) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        reason = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return reason
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            return f"There is no setting {quoted(name)}.{suggestion(name, cls.model_fields)}"
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            return f"{flag(name)} is required."
        return f"{flag(name)} can't be {quoted(problem['input'])}: {reason[0].lower()}{reason[1:]}."

    @classmethod
    def marker(cls, name: str, kind: type) -> Any:
        """The `Location` or `Flag` on a field, or None."""
        field = cls.model_fields.get(name)
        return next((item for item in field.metadata if isinstance(item, kind)), None) if field else None
