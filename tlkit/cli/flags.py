"""A command's flags, made from its settings class and shown in groups."""

import inspect
from collections.abc import Callable, Container, Iterable
from typing import Annotated, Any, get_args, get_origin

from cyclopts import Group, Parameter

from tlkit.config.fields import FIRST, Flag, Settings, in_order

MAIN, RUNNING = "Main", "Running the job"
# The groups that come first and last. Those of tasks and of single commands stand between them.
EARLY = (MAIN, "Task")
LATE = ("Reading the data", "Training", "Optimizer", "Ways to transfer", "Scores", "Several runs", "Model", RUNNING)
ELSEWHERE = {
    **dict.fromkeys(FIRST, MAIN),
    **dict.fromkeys(("device", "precision", "fast", "batch_tokens", "quiet", "overwrite"), RUNNING),
    **dict.fromkeys(("micro_batch_size", "save_every", "log_to", "push_to_hub", "gradient_checkpointing"), RUNNING),
    **dict.fromkeys(("epochs", "learning_rate", "patience", "seed"), "Training"),
    "split": "Reading the data",
}

JSON = Annotated[bool, Parameter(help="Print the result as one JSON object.", negative=())]


def with_flags(
    schema: type[Settings],
    action: Callable[[dict[str, Any], bool], None],
    preset: dict[str, Any] | None = None,
    hidden: Container[str] = (),
) -> Callable[..., None]:
    """Make a function for cyclopts, which calls `action(the flags that were given, json)`.

    cyclopts only parses. The settings class checks, so that flags, recipes and Python get the same messages.
    The flags in `hidden` are accepted, and left out of the help.
    """

    def command(*runs: Any, json: bool = False, **flags: Any) -> None:
        action(flags | ({"runs": runs[0]} if runs else {}), json)

    titles = {name: group_of(schema, name) for name in schema.model_fields}
    groups = {title: Group(title, sort_key=at) for at, title in enumerate(group_order(titles.values()))}
    parameters = []
    for name in in_order(schema.model_fields):
        field, marker = schema.model_fields[name], schema.marker(name, Flag)
        if marker and marker.type is None:
            continue
        parsed: Any = marker.type | None if marker else field.annotation
        many = any(get_origin(part) is list for part in (parsed, *get_args(parsed)))
        default = inspect.Parameter.empty if field.is_required() else field.default
        negatable, help = default is True or parsed == bool | None, field.description
        if many and isinstance(default, str):  # cyclopts would check it against the flag's type
            default, help = None, f"{help} [default: {default}]"
        if preset and name in preset:  # not as the default, which cyclopts would check against the flag's type
            negatable, help = parsed is bool or negatable, f"{help} [recipe: {preset[name]}]"
            parsed, default = parsed | None, None
        options = Parameter(
            help=help,
            group=groups[titles[name]],
            show=name not in hidden,
            consume_multiple=many,
            json_list=False,
            negative=None if negatable else (),
            allow_leading_hyphen=name == "layers",  # -1
            show_default=default not in (None, False, inspect.Parameter.empty),
        )
        parameter = _keyword(name, Annotated[parsed, options], default)
        parameters.append(parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD) if name == "runs" else parameter)
    parameters.append(_keyword("json", Annotated[JSON, Parameter(group=groups[RUNNING])], False))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def group_order(titles: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*EARLY, *(title for title in titles if title not in LATE), *LATE]))


def group_of(schema: type[Settings], name: str) -> str:
    """Return the group of a flag, which is that of the class that first declares it."""
    if name in ELSEWHERE and (name != "seed" or "epochs" in schema.model_fields):
        return ELSEWHERE[name]
    declaring = next(cls for cls in reversed(schema.__mro__) if name in vars(cls).get("__annotations__", {}))
    return vars(declaring).get("section", "Task")


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
