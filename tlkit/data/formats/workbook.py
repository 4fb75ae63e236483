"""XLSX."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tlkit.data import limits
from tlkit.data.accounting import unread
from tlkit.data.columns import Columns
from tlkit.data.examples import Table
from tlkit.data.findings import Finding
from tlkit.data.formats.grid import ROWS_TO_SEARCH, Rows, grid_table
from tlkit.errors import TlkitError, first_line, listing, quoted, suggestion

# What zipfile, the XML parser and openpyxl raise for a damaged file.
DAMAGE = (zipfile.BadZipFile, zlib.error, SyntaxError, LookupError, ValueError, TypeError, OSError)


def read_workbook(path: Path, sheet: str | None, columns: Columns) -> Table:
    title, others = _sheet(path, sheet, columns)
    table = grid_table(str(path), f"XLSX, sheet {quoted(title)}", partial(_rows, path, title), columns, None)
    return replace(table, left_out=[Finding(*unread(f"the sheet {quoted(x)}"), [str(path)], 1) for x in others])


def filled_sheets(path: Path) -> list[str]:
    with _opened(path, values=False) as book:
        titles = [sheet.title for sheet in book.worksheets]
    return [title for title in titles if any(islice(_rows(path, title), 1))]


def _sheet(path: Path, chosen: str | None, columns: Columns) -> tuple[str, list[str]]:
    """Return the one that was named, or the only one with data, or else the only one with a header that is known.

    Beside it stand the others that have data, unless the user chose.
    """
    with _opened(path, values=False) as book:
        titles = [sheet.title for sheet in book.worksheets]
    if chosen is not None and chosen in titles:
        return chosen, []
    if chosen is not None:
        raise TlkitError(f"{path} has no sheet {quoted(chosen)}; it has {listing(titles)}.{suggestion(chosen, titles)}")
    tops = {
        title: [list(map(str, cells)) for _, cells in islice(_rows(path, title), ROWS_TO_SEARCH)] for title in titles
    }
    filled = [title for title in titles if tops[title]]
    headed = [title for title in filled if any(map(columns.known, tops[title]))]
    if len(headed) == 1 and not columns.by_number:
        return headed[0], [title for title in filled if title != headed[0]]
    if not filled:
        raise TlkitError(f"{path} is empty.")
    if len(filled) > 1:
        raise TlkitError(f"{path} has data in the sheets {listing(filled)}. Choose one with --sheet.")
    return filled[0], []


@contextmanager
def _opened(path: Path, *, values: bool) -> Iterator[Any]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > limits.WORKBOOK_BYTES:
            raise TlkitError(
                f"{path} unpacks to {size:,} bytes, more than the limit of {limits.WORKBOOK_BYTES:,}. Save it as CSV."
            )
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of styles that it does not know
                book = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)
            with closing(book):
                yield book
    except TlkitError:
        raise
    except DAMAGE as error:
        raise TlkitError(
            f"Can't read {path} as XLSX: {first_line(error)}. Save it again without a password, or as CSV."
        ) from error


def _cells(path: Path, title: str, *, values: bool) -> Iterator[tuple[int, Any]]:
    with _opened(path, values=values) as book:
        book[title].reset_dimensions()  # some programs state too few rows
        yield from enumerate(book[title].iter_rows(), 1)


def _rows(path: Path, title: str) -> Rows:
    """A formula gives its stored result. One with none, or with an error, was a text that began with = or -."""
    from openpyxl.utils.escape import unescape

    results = _cells(path, title, values=True)  # read only as far as there are formulas
    for number, cells in _cells(path, title, values=False):
        values = [cell.value for cell in cells]
        if formulas := [at for at, cell in enumerate(cells) if cell.data_type == "f"]:
            stored = next(row for at, row in results if at == number)
            for at in formulas:
                if stored[at].data_type != "e" and (stored[at].value is not None or stored[at].data_type != "n"):
                    values[at] = stored[at].value
        values = ["" if x is None else unescape(x).replace("\r\n", "\n") if isinstance(x, str) else x for x in values]
        if any(str(value).strip() for value in values):
            yield number, values
