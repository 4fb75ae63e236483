# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from tlkit.reports.results import Predictions

def select(
    *,
    model: str | PathLike[str] = "auto",
    train: Any = None,
    data: Any,
    rows: int,
    out: str | PathLike[str] | None = None,
    trust_remote_code: bool = False,
    revision: str | None = None,
    max_length: int | None = None,
    device: str = "auto",
    precision: Literal["auto", "bf16", "fp16", "fp32", "int8"] = "auto",
    fast: bool = True,
    batch_tokens: int | None = None,
    quiet: bool = False,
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
    split: str = "train",
    labels: Sequence[str] | Mapping[Any, str] | str | PathLike[str] | None = None,
    multi_label: bool = False,
    names: Any = None,
    overwrite: bool = False,
    dev_share: float = 0.2,
    candidates: int | None = None,
    seed: int = 1,
) -> Predictions:
    """Pick the rows of a pool that are most worth labelling next, the most useful first."""
