# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from tlkit.reports.results import Run
from tlkit.tasks.base.task import Task

def ablate(
    *,
    train: Any = None,
    dev: Any = None,
    test: Any = None,
    data: Any = None,
    out: str | PathLike[str],
    processes: int = 1,
    notes: str | Sequence[str] | None = None,
    base: str | PathLike[str],
    changes: Mapping[str, Any] | str | Sequence[str],
    shared: Mapping[str, Any] | str | Sequence[str] | None = None,
    seeds: int = 3,
    seed: int = 1,
    by: str | None = None,
    task: str | type[Task] | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Run:
    """Train a recipe and named changes to it with the same seeds, and set each change against the recipe."""
