"""A command's flags, made from its settings class."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

from cyclopts import Parameter

from tlkit.config.fields import Flag, Settings

JSON = Annotated[bool, Parameter(help="Print the result as one JSON object.", negative=())]


def with_flags(
    kind: type[Settings], action: Callable[[dict[str, Any], bool], None], preset: dict[str, Any] | None = None
) -> Callable[..., None]:
    """A function for cyclopts, which calls `action(the flags that were given, json)`.

    cyclopts only parses: the settings class checks, so that flags, recipes and Python get the same messages.
    """

    def command(*runs: Any, json: bool = False, **flags: Any) -> None:
        action(flags | ({"runs": runs[0]} if runs else {}), json)

    parameters = []
    for name, field in sorted(kind.model_fields.items(), key=lambda item: _rank(item[0], item[1].is_required())):
        marker = kind.marker(name, Flag)
        parsed: Any = marker.type | None if marker else field.annotation
        many = any(get_origin(part) is list for part in (parsed, *get_args(parsed)))
        default = inspect.Parameter.empty if field.is_required() else field.default
        negatable, help = default is True, field.description
        if preset and name in preset:  # not as the default, which cyclopts would check against the flag's type
            negatable, help = parsed is bool, f"{help} [recipe: {preset[name]}]"
            parsed, default = parsed | None, None
        options = Parameter(
            help=help,
            consume_multiple=many,
            json_list=False,
            negative=None if negatable else (),
            allow_leading_hyphen=name in ("layers", "data"),  # -1, and - for standard input
            show_default=default not in (None, False, inspect.Parameter.empty),
        )
        parameter = _keyword(name, Annotated[parsed, options], default)
        parameters.append(parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD) if name == "runs" else parameter)
    parameters.append(_keyword("json", JSON, False))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _rank(name: str, required: bool) -> int:
    """What a first command needs comes first in the help."""
    first = ["runs", "model", "corpus", "train", "dev", "test", "data", "text", "tasks", "out"]
    return first.index(name) if name in first else len(first) + (not required)
