# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, overload

from tlkit.reports.results import Run
from tlkit.tasks.base.task import Task

@overload
def probe(
    task: str,
    *,
    model: str | PathLike[str] = "FacebookAI/roberta-base",
    train: Any = None,
    dev: Any = None,
    test: Any = None,
    data: Any = None,
    out: str | PathLike[str],
    trust_remote_code: bool = False,
    revision: str | None = None,
    max_length: int | None = None,
    device: str = "auto",
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto",
    fast: bool = True,
    compile: bool = False,
    batch_tokens: int | None = None,
    quiet: bool = False,
    epochs: int = 10,
    learning_rate: float = 0.001,
    warmup: float = 0.1,
    schedule: Literal["linear", "cosine", "constant", "slanted"] = "linear",
    weight_decay: float = 0.01,
    adam_beta1: float = 0.9,
    adam_beta2: float = 0.999,
    adam_epsilon: float = 1e-08,
    max_grad_norm: float = 1.0,
    patience: int = 3,
    seed: int = 1,
    format: str | None = None,
    encoding: str = "utf-8",
    text_column: str | int | None = None,
    document_column: str | int | None = None,
    unit: Literal["line", "paragraph"] | None = None,
    sheet: str | None = None,
    config: str | None = None,
    pair_column: str | int | None = None,
    label_column: str | int | None = None,
    label_map: Mapping[Any, Any] | str | Sequence[str] | None = None,
    label_separator: str = ",",
    decimal: Literal["point", "comma"] | None = None,
    offsets: Literal["code-points", "utf-16"] | None = None,
    train_split: str | None = None,
    dev_split: str | None = None,
    test_split: str | None = None,
    positive_label: str | int | None = None,
    metric: str | Sequence[str] | None = None,
    best_by: str | None = None,
    best_is: Literal["lowest", "highest"] | None = None,
    notes: str | Sequence[str] | None = None,
    overwrite: bool = False,
    features: str | int | Sequence[str | int] | None = None,
    head: Literal["linear", "bilstm"] = "linear",
    hidden_size: int = 768,
    dropout: float | None = None,
    batch_size: int = 32,
    static_vectors: str | PathLike[str] | None = None,
    dtype: Literal["float16", "float32"] = "float16",
    cache: str | PathLike[str] | None = None,
    published: Mapping[Any, Any] | str | Sequence[str] | None = None,
    published_by: str = "published",
    multi_label: bool = False,
    sentence_pool: Literal["mean", "max", "cls"] = "mean",
    class_weights: Literal["balanced"] | None = None,
    context: Literal["sentence", "document"] | None = None,
    control: Literal["each", "best", "none"] | None = None,
    strict: bool = False,
    decoding: Literal["word", "sequence"] = "word",
) -> Run:
    """Rank the layers of a frozen model by how well a small head on each does at a task."""

@overload
def probe(task: type[Task], **settings: Any) -> Run:
    """Take the same settings as for 'classify', with the options of your own task."""
