"""Notes, warnings and progress bars. All go to standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from tlkit.errors import printable

SECONDS_BETWEEN_LOG_LINES = 30

_quiet = ContextVar("quiet", default=False)
_silent = ContextVar("silent", default=False)
_warned: ContextVar[set[str] | None] = ContextVar("warned", default=None)


@contextmanager
def warning_once() -> Iterator[None]:
    """Give each warning only once, in a job whose runs each find the same faults in the same data."""
    token = _warned.set(set())
    try:
        yield
    finally:
        _warned.reset(token)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Hide notes and progress, but not warnings."""
    token = _quiet.set(quiet or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def silently(silent: bool) -> Iterator[None]:
    """Hide warnings too, in a process whose job another one reports on."""
    token = _silent.set(silent)
    try:
        with quietly(silent):
            yield
    finally:
        _silent.reset(token)


def is_first_process() -> bool:
    """Tell whether this process is the one that prints.

    Under torchrun every process runs the whole program, and the first one speaks for all.
    """
    return "WORLD_SIZE" not in os.environ or os.environ.get("RANK", "0") == "0"


def is_quiet() -> bool:
    return _quiet.get()


def say(message: str) -> None:
    if not _quiet.get():
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str, *, own: bool = False) -> None:
    """Print a warning. With `own`, it is about what only this process knows, so any process prints it."""
    if (warned := _warned.get()) is not None:
        if message in warned:
            return
        warned.add(message)
    if own or not _silent.get():
        print(f"Warning: {printable(message)}", file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int | None, unit: str, start: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(units, tokens, note="", until=None)`, where `until` is a new total.

    A terminal gets a bar, and a log an occasional line.
    """
    console = Console(stderr=True)
    live = console.is_terminal and not _quiet.get()
    bar = Progress(
        TextColumn(title, markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not live,
    )
    row = bar.add_task("", total=total)
    started = logged = time.monotonic()
    done, tokens_done = start, 0

    def advance(units: int, tokens: int, note: str = "", until: int | None = None) -> None:
        nonlocal done, tokens_done, logged, total
        done, tokens_done, total = done + units, tokens_done + tokens, until or total
        now = time.monotonic()
        if not live and now - logged < SECONDS_BETWEEN_LOG_LINES:
            return
        elapsed = max(now - started, 1e-9)
        count = f"{done:,}/{total:,}" if total else f"{done:,}"
        pace = elapsed / (done - start) if done > start else 0
        left = f"{timedelta(seconds=round(pace * (total - done)))} left" if total and pace else ""
        status = ", ".join(filter(None, [f"{count} {unit}", f"{tokens_done / elapsed:,.0f} tokens/s", left, note]))
        if live:
            bar.update(row, completed=done, total=total, description=status)
        else:
            logged = now
            say(f"{title}: {status}")

    with bar:
        yield advance
