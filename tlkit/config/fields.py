"""The base of all settings: one field is a flag, a YAML key and a Python keyword."""

import codecs
import errno
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from tlkit.errors import TlkitError, quoted, suggestion


@dataclass(frozen=True)
class Location:
    """Marks a field that may hold paths, which a recipe stores relative to itself."""

    many: bool = False
    hub: bool = False  # the value may be a Hub name instead


@dataclass(frozen=True)
class Flag:
    """The type that the command line parses, where Python takes more. None is for a setting that has no flag."""

    type: Any


@dataclass(frozen=True)
class Hint:
    """The types that a Python caller may pass, as source text, where they are more than the field's own."""

    type: str


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def are_paths(value: object) -> bool:
    """Tell a list of paths from any other value, such as a list of rows."""
    return isinstance(value, list) and bool(value) and all(map(is_path, value))


def _expanded(value: Any) -> Any:
    if not is_path(value):
        return value
    # Not through Path, which would drop the "./" that tells a folder from a Hub name.
    path = os.path.expanduser(value)  # noqa: PTH111
    try:
        Path(path).stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise ValueError("its symbolic links lead in a circle") from None
    return path


def _output(value: Any) -> Any:
    if is_path(value) and re.search("[\ud800-\udfff]", os.path.abspath(value)):  # noqa: PTH100
        raise ValueError("its path is not valid UTF-8, which the libraries that write models and tables need")
    return _expanded(value)


def _data(value: Any) -> Any:
    """A list of one path is that path, as a flag gives it."""
    if not are_paths(list(value) if isinstance(value, tuple) else value):
        return _expanded(value)
    return _expanded(value[0]) if len(value) == 1 else list(map(_expanded, value))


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


def _class_names(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): "" if words is None else str(words) for name, words in value.items()}
    return [os.fspath(value)] if is_path(value) else value.tolist() if hasattr(value, "tolist") else value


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


_PATH, _TEXTS = "str | PathLike[str]", "str | Sequence[str] | None"
_PAIRS = Hint(f"Mapping[Any, Any] | {_TEXTS}")
Data = Annotated[Any, BeforeValidator(_expanded), Location(hub=True), Flag(str)]
Files = Annotated[Any, BeforeValidator(_data), Location(hub=True), Flag(list[str])]
Sources = Annotated[Any, BeforeValidator(_sources), Location(many=True), Flag(list[str])]
ModelName = Annotated[str, BeforeValidator(_expanded), Location(hub=True), Hint(_PATH)]
ModelNames = Annotated[
    str | list[str], BeforeValidator(_data), Location(hub=True), Flag(list[str]), Hint(f"{_PATH} | Sequence[{_PATH}]")
]
OptionalModelName = Annotated[str | None, BeforeValidator(_expanded), Location(hub=True), Hint(f"{_PATH} | None")]
Output = Annotated[Path, BeforeValidator(_output), Location(), Hint(_PATH)]
OptionalOutput = Annotated[Path | None, BeforeValidator(_output), Location(), Hint(f"{_PATH} | None")]
Folder = OptionalOutput  # that is read
LabelMap = Annotated[dict[str, str] | None, BeforeValidator(_label_map), Flag(list[str]), _PAIRS]
Assignments = Annotated[
    dict[str, str] | None, BeforeValidator(lambda x: _label_map(x, "NAME=VALUE")), Flag(list[str]), _PAIRS
]
ClassNames = Annotated[
    list[str] | dict[str, str] | None,
    BeforeValidator(_class_names),
    Flag(list[str]),
    Hint(f"Sequence[str] | Mapping[Any, str] | {_PATH} | None"),
]
ScoreMap = Annotated[dict[str, float] | None, BeforeValidator(_label_map), Flag(list[str]), _PAIRS]
Name = Annotated[str | None, Hint("str | int | None")]  # of a column or a label
OwnTask = Annotated[Any, Flag(str), Hint("str | type[Task] | None")]
Callbacks = Annotated[
    list[Callable[[Any], Any]] | None,
    BeforeValidator(lambda value: [value] if callable(value) else value),
    Flag(None),
    Hint("Callable[[Event], object] | Sequence[Callable[[Event], object]] | None"),
]
Encoding = Annotated[str, AfterValidator(_encoding)]
Strings = Annotated[list[str] | None, BeforeValidator(_as_list), Hint(_TEXTS)]
Layers = Annotated[str, BeforeValidator(_comma_separated), Hint("str | int | Sequence[int]")]
OptionalLayers = Annotated[str | None, BeforeValidator(_comma_separated), Hint("str | int | Sequence[int] | None")]

# What a first command needs comes first, in its help and in its function's signature.
FIRST = ("runs", "store", "model", "corpus", "train", "dev", "test", "data", "text", "tasks", "rows", "out")


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: FIRST.index(name) if name in FIRST else len(FIRST))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Settings(BaseModel):
    section: ClassVar[str] = "Task"  # the group in --help of the fields that a class declares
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
        """Return the `Location` or `Flag` on a field, or None."""
        field = cls.model_fields.get(name)
        return next((item for item in field.metadata if isinstance(item, kind)), None) if field else None


@cache
def combined(*parts: type[Settings]) -> type[Settings]:
    """Return the settings class that has the fields of all `parts`. Where two have a field, the earlier one's holds."""
    bases = tuple(
        part for part in dict.fromkeys(parts) if not any(x is not part and issubclass(x, part) for x in parts)
    )
    if len(bases) == 1:
        return bases[0]

    def reduce(settings: Settings) -> tuple[Any, ...]:  # No module holds this class, so a pickle names its parts.
        return _empty, (parts,), settings.__getstate__()

    return type(bases[-1].__name__, bases, {"__module__": __name__, "__reduce__": reduce})


def _empty(parts: tuple[type[Settings], ...]) -> Settings:
    return object.__new__(combined(*parts))
