# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Sequence
from os import PathLike
from typing import Literal

from tlkit.reports.results import Export
from tlkit.tasks.base.task import Task

def export(
    *,
    model: str | PathLike[str],
    text: str | Sequence[str] | None = None,
    out: str | PathLike[str],
    trust_remote_code: bool = False,
    revision: str | None = None,
    format: Literal["onnx"] = "onnx",
    int8: bool = False,
    layers: str | int | Sequence[int] | None = None,
    combine: Literal["concat", "sum", "mean"] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    task: str | type[Task] | None = None,
) -> Export:
    """Write a model as ONNX, check it against the original, and give export.json."""
