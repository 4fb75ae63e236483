"""Notes, warnings and progress bars. All go to standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from tlkit.errors import printable

SECONDS_BETWEEN_LOG_LINES = 30
LONG_JOB = 600  # seconds, beyond which a job says how long it will take
SECONDS_TO_FORECAST, STEPS_TO_FORECAST = 10, 3


@dataclass
class _Forecast:
    is_said: bool = False


_quiet = ContextVar("quiet", default=False)
_share = ContextVar("share", default=1.0)  # of the rest of the job, which the training at hand is
_forecast: ContextVar[_Forecast | None] = ContextVar("forecast", default=None)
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


@contextmanager
def as_share_of_job(share: float) -> Iterator[None]:
    """Say that the training in this block is only a share of all that is left, for the forecast of the job's time."""
    of_share, of_forecast = _share.set(_share.get() * share), _forecast.set(_forecast.get() or _Forecast())
    try:
        yield
    finally:
        _share.reset(of_share)
        _forecast.reset(of_forecast)


def _in_words(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:,.1f} hours"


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
def progress(
    title: str, total: int | None, unit: str, start: int = 0, quicker: Sequence[str] = (), *, repeats: bool = False
) -> Iterator[Callable[..., None]]:
    """Yield `advance(units, tokens, note="", until=None)`, where `until` is a new total.

    A terminal gets a bar, and a log an occasional line. Long work also gets a forecast, with the `quicker` choices.
    Work that `repeats` counts as the share of the job that `as_share_of_job` has given.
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
    done, tokens_done, ends = start, 0, list[tuple[float, int]]()
    share, forecast = (_share.get(), _forecast.get() or _Forecast()) if repeats else (1.0, _Forecast())

    def foresee(now: float) -> None:
        """The first step is slow, so the pace is taken from its end."""
        ends.append((now, done))
        if total and len(ends) > STEPS_TO_FORECAST and now - ends[0][0] > SECONDS_TO_FORECAST and done > ends[0][1]:
            left = (now - ends[0][0]) / (done - ends[0][1]) * (total / share - done)
            if left > LONG_JOB:
                lead = f"At this speed, the job needs about {_in_words(left)} more."
                say("\n  ".join([lead + " To finish sooner:" * bool(quicker), *quicker]))
            forecast.is_said = True

    def advance(units: int, tokens: int, note: str = "", until: int | None = None) -> None:
        nonlocal done, tokens_done, logged, total
        done, tokens_done, total = done + units, tokens_done + tokens, until or total
        now = time.monotonic()
        if not forecast.is_said:
            foresee(now)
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
