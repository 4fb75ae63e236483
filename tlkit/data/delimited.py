"""CSV and TSV."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tlkit.data.examples import Table
from tlkit.data.lines import read_lines
from tlkit.errors import TlkitError, listing

MAX_CELL_CHARACTERS = 50_000_000
SEPARATORS = ",;\t|"
QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')

Rows = Iterator[tuple[int, list[str]]]  # the line on which each row starts, and its cells


def read_delimited(path: Path, encoding: str, format: str, has_header: Callable[[list[str]], bool]) -> Table:
    """Without a header, the columns are named 1, 2, 3 and so on."""
    separator = _separator(path, encoding, "\t" if format == "tsv" else ",")
    quoting = separator != "\t" or _tsv_is_quoted(path, encoding)
    first = next(_rows(path, encoding, separator, quoting), None)
    if first is None:
        raise TlkitError(f"{path} is empty.")
    header = has_header(first[1])
    columns = [(cell.strip() if header else "") or str(number) for number, cell in enumerate(first[1], 1)]
    if repeated := {name for name in columns if columns.count(name) > 1}:
        raise TlkitError(f"{path} line {first[0]}: several columns are named {listing(repeated)}. Rename them.")
    # Spreadsheets pad every row with empty cells. Anything in those was split off a text by mistake.
    width = max(number for number, cell in enumerate(first[1], 1) if cell.strip()) if header else len(columns)

    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for line, cells in islice(_rows(path, encoding, separator, quoting), header, None):
            if len(cells) < width or any(cell.strip() for cell in cells[width:]):
                filled = max(number for number, cell in enumerate(cells, 1) if cell.strip())
                raise TlkitError(
                    f"{path} line {line} has {filled} cells, but line {first[0]} has {width}. Add what is "
                    f"missing, or put quotes around a text that holds {separator!r} or a line break."
                )
            yield f"{path} line {line}", dict(zip(columns[:width], cells, strict=False))

    return Table(str(path), format.upper(), columns[:width], rows)


def _separator(path: Path, encoding: str, usual: str) -> str:
    """The usual separator if the first row has it; else another that parts the first rows evenly."""
    first = next((line for line in read_lines(path, encoding) if line.strip()), "")
    if usual in QUOTED_CELL.sub("", first):
        return usual
    return max(usual + SEPARATORS, key=QUOTED_CELL.sub("", first).count)


def _tsv_is_quoted(path: Path, encoding: str) -> bool:
    """Most TSV files hold quotes as text. In a quoted one, every quote stands as a CSV writer puts it."""
    try:
        widths, regular = set(), True
        for _, cells in _rows(path, encoding, "\t", quoting=False):
            widths.add(len(cells))
            regular = regular and all(QUOTED_CELL.fullmatch(cell.strip()) for cell in cells if '"' in cell)
        if regular or len(widths) == 1:
            return regular
        # Uneven rows: quoted cells with line breaks or tabs, if reading them so makes the table even.
        return len({len(cells) for _, cells in _rows(path, encoding, "\t", quoting=True)}) == 1
    except TlkitError:
        return False  # reading it plainly names the line at fault


def _rows(path: Path, encoding: str, separator: str, quoting: bool) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    reader = csv.reader(
        read_lines(path, encoding),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=separator != "\t",
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TlkitError(
            f'{path} line {line}: the row is not valid CSV ({error}). Close each quote, and write "" for a '
            "quote inside quotes."
        ) from error
