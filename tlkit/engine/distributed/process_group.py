"""The processes that share a job. Each runs the whole job on its share of the windows, and the first one writes."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import psutil

from tlkit.errors import TlkitError

T = TypeVar("T")

# Set by `--processes`. Under torchrun, the processes meet at MASTER_ADDR.
MEETING_PLACE, PARENT = "TLKIT_MEETING_PLACE", "TLKIT_PARENT"


class ProcessLost(TlkitError):
    """Another process of the job failed or was stopped."""


class ProcessGroup:
    """The group of a job that has one process. `TorchGroup` is that of several."""

    rank, local_rank, size = 0, 0, 1

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """Return the first process's `value`."""
        return value

    def gather(self, value: T, *, everywhere: bool = True) -> list[T]:
        """Return each process's `value`.

        Unless `everywhere`, only the first gets them, and the others an empty list.
        """
        return [value]

    def all_reduce_max(self, number: float) -> float:
        """Return the largest of all processes' numbers, once every process has called this."""
        return number

    def exchange(self) -> AbstractContextManager[None]:
        """Return a block that exchanges tensors between devices."""
        return nullcontext()

    def broadcast_tensors(self, tensors: list[Any]) -> None:
        """Give each tensor the first process's values."""


CURRENT: ContextVar[ProcessGroup | None] = ContextVar("processes", default=None)


def current_processes() -> ProcessGroup:
    return CURRENT.get() or ProcessGroup()


def end_with_launcher(clean_up: Callable[[], object] = lambda: None) -> None:
    """A launcher that gets SIGKILL can't stop its workers, so each watches it."""
    if any(thread.name == PARENT for thread in threading.enumerate()):
        return
    launcher = int(os.environ.get(PARENT, os.getppid()))

    def watch() -> None:
        # On Windows, a virtual environment's python.exe stands between the two.
        while launcher in (parent.pid for parent in psutil.Process().parents()):
            threading.Event().wait(0.25)
        clean_up()
        os._exit(128 + signal.SIGTERM)

    threading.Thread(target=watch, name=PARENT, daemon=True).start()
