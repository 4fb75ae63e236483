# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tlkit.reports.results import Predictions

def find(
    *,
    store: str | PathLike[str] | None,
    model: str | PathLike[str] | None = None,
    data: Any = None,
    text: str | Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    text_column: str | int | None = None,
    document_column: str | int | None = None,
    sentence_column: str | int | None = None,
    unit: Literal["line", "paragraph", "file"] | None = None,
    sheet: str | None = None,
    config: str | None = None,
    top_k: int = 10,
    method: Literal["auto", "vectors", "bm25", "hybrid"] = "auto",
    duplicates: bool = False,
    min_score: float | None = None,
    query_prompt: str | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Predictions | Path:
    """Search a store, or list its near copies. Return a row for each find or, with `out`, the file that holds them."""
