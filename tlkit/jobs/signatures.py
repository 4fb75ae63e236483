"""The real parameters of the jobs' functions, taken from their settings."""

from collections.abc import Callable

from tlkit.config.fields import Settings
from tlkit.config.signatures import F, Keyword, keywords_of, with_keywords
from tlkit.runs.commands import TASK_COMMANDS, settings_class, task_names


def keywords(command: str | type[Settings]) -> list[Keyword]:
    """List a command's settings. For one that takes a task, those are the settings of all its tasks."""
    if command in TASK_COMMANDS:
        return keywords_of({task: settings_class(command, task) for task in task_names(command)})
    return keywords_of({"": settings_class(command) if isinstance(command, str) else command})


def with_settings(command: str) -> Callable[[F], F]:
    return with_keywords(keywords(command))
