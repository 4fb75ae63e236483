"""CSV and TSV."""

import csv
import re
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from tlkit.data import limits
from tlkit.data.columns import Columns
from tlkit.data.examples import Table
from tlkit.data.formats.grid import ROWS_TO_SEARCH, Rows, grid_table
from tlkit.data.formats.lines import first_line, read_lines
from tlkit.errors import TlkitError

SEPARATORS = ",;\t|"
QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')


def read_delimited(path: Path, encoding: str, format: str, columns: Columns) -> Table:
    separator = find_separator(path, encoding, "\t" if format == "tsv" else ",", columns)
    quoting = separator != "\t" or _tsv_is_quoted(path, encoding)
    return grid_table(str(path), format.upper(), partial(_rows, path, encoding, separator, quoting), columns, separator)


def first_rows(path: Path, encoding: str, separator: str) -> list[list[str]]:
    """Return as many of the first rows as can be read with this separator."""
    rows = []
    with suppress(TlkitError):
        for _, cells in islice(_rows(path, encoding, separator, separator != "\t"), ROWS_TO_SEARCH):
            rows.append(cells)
    return rows


def find_separator(path: Path, encoding: str, usual: str, columns: Columns) -> str:
    """Choose the separator that brings out a header, else the usual one if line 1 has it, else its commonest."""
    first = QUOTED_CELL.sub("", first_line(path, encoding))

    def merit(separator: str) -> tuple[int, bool, int]:
        rows = [] if columns.by_number else first_rows(path, encoding, separator)
        return max(map(columns.known, rows), default=0), separator == usual and usual in first, first.count(separator)

    return max(dict.fromkeys(usual + SEPARATORS), key=merit)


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
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))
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
