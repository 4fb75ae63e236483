"""Notes, warnings and progress bars. All go to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

SECONDS_BETWEEN_LOG_LINES = 30

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Hide notes and progress, but not warnings."""
    token = _quiet.set(quiet or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


def say(message: str) -> None:
    if not _quiet.get():
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int | None, unit: str) -> Iterator[Callable[..., None]]:
    """Yield `advance(units, tokens, note="")`. A terminal gets a bar, and a log an occasional line."""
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
    done = tokens_done = 0

    def advance(units: int, tokens: int, note: str = "") -> None:
        nonlocal done, tokens_done, logged
        done, tokens_done = done + units, tokens_done + tokens
        now = time.monotonic()
        if not live and now - logged < SECONDS_BETWEEN_LOG_LINES:
            return
        elapsed = max(now - started, 1e-9)
        count = f"{done:,}/{total:,}" if total else f"{done:,}"
        left = f"{timedelta(seconds=round(elapsed * (total - done) / done))} left" if total and done else ""
        status = ", ".join(filter(None, [f"{count} {unit}", f"{tokens_done / elapsed:,.0f} tokens/s", left, note]))
        if live:
            bar.update(row, completed=done, description=status)
        else:
            logged = now
            say(f"{title}: {status}")

    with bar:
        yield advance
