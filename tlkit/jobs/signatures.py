"""The real parameters of the jobs' functions, taken from their settings, for `help()` and for the type stubs."""

import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tlkit.config.fields import Hint, Settings, in_order
from tlkit.runs.commands import TASK_COMMANDS, settings_class, task_names

F = TypeVar("F", bound=Callable[..., Any])


class Code(str):
    """Source text, which a signature shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Keyword:
    name: str
    hint: str
    default: Any  # `Parameter.empty` if it is required, and `...` if it depends on the task
    description: str


def _hint(settings: type[Settings], name: str) -> str:
    if hint := settings.marker(name, Hint):
        return hint.type
    text = inspect.formatannotation(settings.model_fields[name].annotation)
    text = re.sub(r"^Optional\[(.*)\]$", r"\1 | None", text.replace("typing.", ""))
    return text.replace("'", '"')


def keywords(command: str | type[Settings]) -> list[Keyword]:
    """List a command's settings. For one that takes a task, those are the settings of all its tasks."""
    if command in TASK_COMMANDS:
        classes = {task: settings_class(command, task) for task in task_names(command)}
    else:
        classes = {"": settings_class(command) if isinstance(command, str) else command}
    listed = []
    for name in in_order(dict.fromkeys(name for kind in classes.values() for name in kind.model_fields)):
        fields = {task: kind.model_fields[name] for task, kind in classes.items() if name in kind.model_fields}
        first, hints = next(iter(fields.values())), (_hint(classes[task], name) for task in fields)
        default, notes = inspect.Parameter.empty if first.is_required() else first.default, [first.description or ""]
        if len(fields) < len(classes):
            notes.append(f"For {', '.join(fields)}.")
        if others := {task: field.default for task, field in fields.items() if field.default != first.default}:
            notes.append(f"Default: {default!r}; {'; '.join(f'for {task}, {x!r}' for task, x in others.items())}.")
        listed.append(Keyword(name, max(hints, key=len), Code("...") if others else default, " ".join(notes)))
    return listed


def with_settings(command: str | type[Settings]) -> Callable[[F], F]:
    """Show a command's settings in the signature and the docstring of a function that takes them as `**flags`."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        own = [x for x in signature.parameters.values() if x.kind is not x.VAR_KEYWORD]
        more = [x for x in keywords(command) if x.name not in signature.parameters]
        parameters = [
            inspect.Parameter(x.name, inspect.Parameter.KEYWORD_ONLY, default=x.default, annotation=Code(x.hint))
            for x in more
        ]
        function.__signature__ = signature.replace(parameters=own + parameters)  # type: ignore[attr-defined]
        lines = (f"{x.name} : {x.hint}\n{textwrap.indent(textwrap.fill(x.description, 100), '    ')}" for x in more)
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Parameters", "-" * 10, *lines])
        return function

    return decorate
