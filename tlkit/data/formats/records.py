"""Formats whose cells have types: Parquet, saved data sets, and data that is already in memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tlkit.data.examples import Table
from tlkit.errors import TlkitError, first_line, quoted

ROWS_AT_A_TIME = 1000


def as_record(item: Any) -> Any:
    """Turn spaCy's pair of a text and its annotations into a row. Anything else stays as it is."""
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
        if isinstance(item[1], dict):
            return {"text": item[0], **item[1]}
        if isinstance(item[1], list) and all(isinstance(span, list | tuple | dict) for span in item[1]):
            return {"text": item[0], "entities": item[1]}
    return item


def record_table(name: str, format: str, records: Callable[[], Iterable[tuple[str, Any]]]) -> Table:
    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for where, record in records():
            if not isinstance(record := as_record(record), dict):
                raise TlkitError(f'{where}: expected an object such as {{"text": ...}}, not {quoted(record)}.')
            yield where, {str(key): value for key, value in record.items()}

    columns = list(dict.fromkeys(key for _, row in islice(rows(), ROWS_AT_A_TIME) for key in row))
    if not columns:
        raise TlkitError(f"{name} is empty.")
    return Table(name, format, columns, rows)


def _numbered(name: str, records: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"{name} row {number}", record) for number, record in enumerate(records, 1))


def read_parquet(paths: list[Path]) -> Table:
    """Read the shards of one split, with the class names that `datasets` keeps in their schema."""
    import pyarrow
    from pyarrow import parquet

    def batches() -> Iterator[tuple[str, Any]]:
        for path in paths:
            try:
                with path.open("rb") as data, parquet.ParquetFile(data) as file:
                    records = (row for batch in file.iter_batches(ROWS_AT_A_TIME) for row in batch.to_pylist())
                    yield from _numbered(str(path), records)
            except (pyarrow.ArrowException, OSError) as error:
                raise TlkitError(f"Can't read {path} as Parquet: {first_line(error)}") from error

    from datasets import Features

    table = record_table(str(paths[0]), "Parquet", batches)
    with paths[0].open("rb") as data:
        table.class_names.update(_class_names(Features.from_arrow_schema(parquet.read_schema(data))))
    return table


def _class_names(features: dict[str, Any]) -> dict[str, list[str]]:
    inner = {column: getattr(feature, "feature", feature) for column, feature in features.items()}
    return {column: list(feature.names) for column, feature in inner.items() if hasattr(feature, "names")}


def read_memory(data: Any, name: str) -> Table:
    """Read a `datasets.Dataset`, a pandas frame or a list of dicts."""
    if hasattr(data, "features") and hasattr(data, "with_format"):
        plain = data.with_format(None)
        table = record_table(name, "dataset", lambda: _numbered(name, plain))
        table.class_names.update(_class_names(data.features or {}))
        return table
    if hasattr(data, "to_dict") and hasattr(data, "columns"):
        data = data.astype(object).where(data.notna(), None).to_dict("records")
    if not isinstance(data, list | tuple):
        raise TlkitError(
            f"{name} is a {type(data).__name__}. Give a path, a datasets.Dataset, a pandas frame or a list of dicts."
        )
    return record_table(name, "rows", lambda: _numbered(name, data))


def read_saved(folder: Path) -> Table:
    """Read one split, as `datasets.Dataset.save_to_disk` wrote it."""
    import datasets

    try:
        return read_memory(datasets.load_from_disk(folder), str(folder))
    except (OSError, LookupError, ValueError) as error:
        raise TlkitError(f"Can't read {folder} as a saved data set: {first_line(error)}") from error
