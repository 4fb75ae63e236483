"""The real parameters of a function that takes settings as `**flags`, for `help()` and for the type stubs."""

import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tlkit.config.fields import Hint, Settings, in_order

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


def keywords_of(classes: dict[str, type[Settings]]) -> list[Keyword]:
    """List the settings of all these classes, each of which is named after its task."""
    listed = []
    for name in in_order(dict.fromkeys(name for schema in classes.values() for name in schema.model_fields)):
        fields = {task: schema.model_fields[name] for task, schema in classes.items() if name in schema.model_fields}
        first, hints = next(iter(fields.values())), (_hint(classes[task], name) for task in fields)
        default, notes = inspect.Parameter.empty if first.is_required() else first.default, [first.description or ""]
        if len(fields) < len(classes):
            notes.append(f"For {', '.join(fields)}.")
        if others := {task: field.default for task, field in fields.items() if field.default != first.default}:
            notes.append(f"Default: {default!r}; {'; '.join(f'for {task}, {x!r}' for task, x in others.items())}.")
        listed.append(Keyword(name, max(hints, key=len), Code("...") if others else default, " ".join(notes)))
    return listed


def with_keywords(keywords: list[Keyword]) -> Callable[[F], F]:
    """Show settings in the signature and the docstring of a function that takes them as `**flags`."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        own = [x for x in signature.parameters.values() if x.kind is not x.VAR_KEYWORD]
        more = [x for x in keywords if x.name not in signature.parameters]
        parameters = [
            inspect.Parameter(x.name, inspect.Parameter.KEYWORD_ONLY, default=x.default, annotation=Code(x.hint))
            for x in more
        ]
        function.__signature__ = signature.replace(parameters=own + parameters)  # type: ignore[attr-defined]
        lines = (f"{x.name} : {x.hint}\n{textwrap.indent(textwrap.fill(x.description, 100), '    ')}" for x in more)
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Parameters", "-" * 10, *lines])
        return function

    return decorate
