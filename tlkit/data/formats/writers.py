"""Writing rows as JSON Lines, CSV, TSV, XLSX or Parquet, and tagged words as CoNLL, all at flat memory."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tlkit.data.examples import Example
from tlkit.data.formats.word_lines.conll import DOCUMENT_MARK
from tlkit.data.tables.cells import is_formula
from tlkit.errors import TlkitError, quoted
from tlkit.files import atomic_file

SHEET_ROWS, CELL_CHARACTERS = 1_048_576, 32_767  # Excel's limits
ROWS_AT_A_TIME = 5000

Rows = Callable[[], Iterable[dict[str, Any]]]  # they are read more than once


def jsonable(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _text(value: Any) -> str:
    """Return a cell as text. Half of a surrogate pair, which no table can hold, is spelled out."""
    if isinstance(value, list | tuple | dict) or hasattr(value, "tolist"):
        value = json.dumps(value, ensure_ascii=False, default=jsonable)
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def _columns(rows: Rows, header: Sequence[str]) -> list[str]:
    """Return the names in the rows. `header` is for a table that has none, which pandas could not read otherwise."""
    return list(dict.fromkeys(name for row in rows() for name in row) or header)


def write_json_lines(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(json.dumps(row, ensure_ascii=False, default=jsonable) + "\n" for row in rows())


def write_delimited(path: Path, rows: Rows, header: Sequence[str] = (), *, separator: str = ",") -> None:
    """Write CSV with a byte order mark, by which Excel knows UTF-8, and an apostrophe before what it would run."""

    def cell(value: Any) -> str:
        text = _text(value)
        return "'" + text if is_formula(text) else text

    columns = _columns(rows, header)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(map(cell, columns))
        writer.writerows([cell(row.get(name)) for name in columns] for row in rows())


def check_fits_workbook(rows: Iterable[dict[str, Any]]) -> None:
    for number, row in enumerate(rows, 1):
        if number >= SHEET_ROWS or any(len(_text(value)) > CELL_CHARACTERS for value in row.values()):
            raise TlkitError(
                f"Row {number:,} does not fit a workbook, which holds {SHEET_ROWS:,} rows and "
                f"{CELL_CHARACTERS:,} characters in a cell. End --out in .csv or .parquet."
            )


@contextmanager
def _as_os_error(wrapper: type[Exception]) -> Iterator[None]:
    try:
        yield
    except wrapper as error:
        raise error.args[0] from None


def write_workbook(path: Path, rows: Rows, header: Sequence[str] = ()) -> None:
    import xlsxwriter

    check_fits_workbook(rows())
    columns, options = _columns(rows, header), {"constant_memory": True, "remove_timezone": True}
    with _as_os_error(xlsxwriter.exceptions.FileCreateError), xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet("predictions")
        day, moment, clock = (
            book.add_format({"num_format": x}) for x in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "[h]:mm:ss")
        )
        for at, name in enumerate(columns):
            sheet.write_string(0, at, _text(name))
        for number, row in enumerate(rows(), 1):
            for at, value in enumerate(map(row.get, columns)):
                if isinstance(value, bool):
                    sheet.write_boolean(number, at, value)
                elif (type(value) is int and abs(value) < 10**15) or (type(value) is float and math.isfinite(value)):
                    sheet.write_number(number, at, value)  # a longer whole number, such as an id, would lose digits
                elif isinstance(value, date):
                    sheet.write_datetime(number, at, value, moment if re.search(r" (?!00:00:00)", str(value)) else day)
                elif isinstance(value, time | timedelta):
                    sheet.write_datetime(number, at, value, clock)
                elif text := _text(value):
                    sheet.write_string(number, at, text)


def write_parquet(path: Path, rows: Rows, header: Sequence[str] = ()) -> None:
    """A column whose values have no type in common becomes text."""
    import pyarrow
    from pyarrow import parquet

    def batches() -> Iterator[list[dict[str, Any]]]:
        remaining = ({_text(name): value for name, value in row.items()} for row in rows())
        return iter(lambda: list(islice(remaining, ROWS_AT_A_TIME)), [])

    types = dict.fromkeys(map(_text, _columns(rows, header)), pyarrow.null())
    mixed: set[str] = set()
    for batch in batches():
        for name in types.keys() - mixed:
            try:
                both = (types[name], pyarrow.array([row.get(name) for row in batch]).type)
                schemas = [pyarrow.schema([(name, kind)]) for kind in both]
                types[name] = pyarrow.unify_schemas(schemas, promote_options="permissive").field(0).type
            except (pyarrow.ArrowException, OverflowError, UnicodeError):
                mixed.add(name)
    mixed |= {name for name, kind in types.items() if "struct<>" in str(kind)}  # Parquet has no empty struct
    schema = pyarrow.schema(types | dict.fromkeys(mixed, pyarrow.string()))
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in batches():
            typed = [row | {name: _text(row[name]) for name in mixed if row.get(name) is not None} for row in batch]
            writer.write_table(pyarrow.Table.from_pylist(typed, schema))


TABLES: dict[str, Callable[[Path, Rows, Sequence[str]], None]] = {
    ".csv": write_delimited,
    ".tsv": partial(write_delimited, separator="\t"),
    ".xlsx": write_workbook,
    ".parquet": write_parquet,
}
JSON_LINES = (".jsonl", ".ndjson")


def write_rows(out: Path, rows: Rows, header: Sequence[str] = ()) -> None:
    """Write the table that the extension names, or else JSON Lines. The file appears only once it is whole."""
    with atomic_file(out) as path:
        if write_table := TABLES.get(out.suffix.lower()):
            write_table(path, rows, header)
        else:
            write_json_lines(path, rows)


def write_conll(path: Path, sentences: Iterable[tuple[Example, list[str], list[str]]]) -> None:
    """Write each word with its own columns, if it came from CoNLL, and then its tag. Tabs separate them."""
    document = name = None
    with path.open("w", encoding="utf-8") as file:
        for example, words, tags in sentences:
            if example.document not in (None, document):
                file.write(f"{DOCUMENT_MARK}\tO\n\n")
            if example.file != name:
                file.write(f"# file = {' '.join(str(example.file).splitlines())}\n")
            document, name = example.document, example.file
            if unfit := [word for word in words if not word.strip(" ") or re.search(r"[\t\n\r]", word)]:
                raise TlkitError(f"{example.where}: CoNLL can't hold the word {quoted(unfit[0])}. Write .jsonl.")
            lines = example.source if isinstance(example.source, list) else [[word] for word in words]
            file.writelines("\t".join([*cells, tag]) + "\n" for cells, tag in zip(lines, tags, strict=True))
            file.write("\n")
