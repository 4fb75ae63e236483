"""What all parts share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from tlkit.tasks.base.task import Task


class Part:
    """A task holds one of each part as a class attribute. To change one, subclass it and hold that instead.

    A part has no state. Its `task` is the task that it was reached through or, before there is one, that task's class.
    """

    task: Task

    def __get__(self, task: Any, task_class: Any) -> Self:
        bound = object.__new__(type(self))
        bound.task = task_class if task is None else task
        return bound

    def __repr__(self) -> str:
        """Be the same in every process, as the cache knows a part's method by this."""
        return f"{type(self).__qualname__} of {self.task_class!r}" if "task" in vars(self) else type(self).__qualname__

    @property
    def task_class(self) -> type[Task]:
        task: Any = self.task
        return task if isinstance(task, type) else type(task)
