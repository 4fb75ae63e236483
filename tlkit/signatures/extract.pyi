# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

from tlkit.features.store import FeatureStore

def extract(
    *,
    model: str | PathLike[str] | Sequence[str | PathLike[str]] = "auto",
    data: Any,
    out: str | PathLike[str],
    trust_remote_code: bool = False,
    revision: str | None = None,
    max_length: int | None = None,
    device: str = "auto",
    precision: Literal["auto", "bf16", "fp16", "fp32", "int8"] = "auto",
    fast: bool = True,
    batch_tokens: int | None = None,
    quiet: bool = False,
    batch_size: int | None = None,
    layers: str | int | Sequence[int] = "last4",
    combine: Literal["concat", "sum", "mean", "none"] = "concat",
    context: Literal["sentence", "document"] = "sentence",
    word_pool: Literal["first", "last", "mean"] = "first",
    span_pool: Literal["mean", "max", "first", "last"] = "mean",
    sentence_pool: Literal["mean", "max", "cls", "last", "model"] = "mean",
    normalize: bool = False,
    dimensions: int | None = None,
    prompt: str | None = None,
    prompt_name: str | None = None,
    processes: int = 1,
    format: str | None = None,
    encoding: str = "utf-8",
    text_column: str | int | None = None,
    document_column: str | int | None = None,
    sentence_column: str | int | None = None,
    unit: Literal["line", "paragraph", "file"] | None = None,
    sheet: str | None = None,
    config: str | None = None,
    split: str = "train",
    level: Literal["word", "token", "sentence", "passage"] = "word",
    title_column: str | int | None = None,
    dtype: Literal["float32", "float16"] = "float32",
    overwrite: bool = False,
    target: str | Sequence[str] | None = None,
    target_column: str | None = None,
    match_case: bool = False,
    map: bool = True,
    colour_by: str | int | None = None,
) -> FeatureStore:
    """Stream contextual vectors into a feature store, and open it."""
