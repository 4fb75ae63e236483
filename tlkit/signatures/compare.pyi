# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from os import PathLike

from tlkit.reports.results import Comparison
from tlkit.tasks.base.task import Task

def compare(
    *runs: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    split: str | None = None,
    by: str | None = None,
    task: str | type[Task] | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Say whether runs differ by more than examples and seeds explain. The others are set against the first."""
