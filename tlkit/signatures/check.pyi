# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, overload

from tlkit.reports.results import DataCheck
from tlkit.tasks.base.task import Task

@overload
def check(
    task: str,
    *,
    model: str | PathLike[str] | None = None,
    train: Any = None,
    dev: Any = None,
    test: Any = None,
    data: Any = None,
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
    train_split: str | None = None,
    dev_split: str | None = None,
    test_split: str | None = None,
    train_target: Any = None,
    dev_target: Any = None,
    test_target: Any = None,
    trust_remote_code: bool = False,
    revision: str | None = None,
    max_length: int | None = None,
    suspects: bool = False,
    quiet: bool = False,
    labels: Sequence[str] | Mapping[Any, str] | str | PathLike[str] | None = None,
    multi_label: bool = False,
    choice_columns: str | Sequence[str] | None = None,
    answer_as: Literal["from0", "from1", "letter", "text"] | None = None,
) -> DataCheck:
    """Describe labelled data, and list its `errors`, which would stop training, and its `warnings`."""

@overload
def check(task: type[Task], **settings: Any) -> DataCheck:
    """Take the same settings as for 'classify', with the options of your own task."""
