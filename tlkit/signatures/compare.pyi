# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from tlkit.reports.results import Comparison
from tlkit.tasks.base.task import Task

def compare(
    *runs: str | PathLike[str],
    corpus: Any = None,
    data: Any = None,
    out: str | PathLike[str] | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    text_column: str | int | None = None,
    document_column: str | int | None = None,
    sentence_column: str | int | None = None,
    unit: Literal["line", "paragraph", "file"] | None = None,
    sheet: str | None = None,
    config: str | None = None,
    pair_column: str | int | None = None,
    label_column: str | int | None = None,
    label_map: Mapping[Any, Any] | str | Sequence[str] | None = None,
    label_separator: str = ",",
    decimal: Literal["point", "comma"] | None = None,
    offsets: Literal["code-points", "utf-16"] | None = None,
    span_end: Literal["exclusive", "inclusive"] | None = None,
    queries: Any = None,
    corpus_column: str | int | None = None,
    id_column: str | int | None = None,
    title_column: str | int | None = None,
    negative_column: str | Sequence[str] | None = None,
    split: str | None = None,
    by: str | None = None,
    task: str | type[Task] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Comparison:
    """Say whether runs differ by more than examples and seeds explain. The others are set against the first."""
