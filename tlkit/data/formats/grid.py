"""A table from rows of cells, as CSV, TSV and XLSX hold them: its header, and what stands above that."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from tlkit.data.columns import Columns
from tlkit.data.examples import Row, Table
from tlkit.errors import TlkitError, listing

ROWS_TO_SEARCH = 20
NUMBER = re.compile(r"-?\d+([.,]\d+)?")

Rows = Iterator[tuple[int, list[Any]]]  # the line on which each row starts, and its cells; no row is blank


def _texts(cells: list[Any]) -> list[str]:
    return [str(cell).strip() for cell in cells]


def _width(cells: list[Any]) -> int:
    return max(number for number, text in enumerate(_texts(cells), 1) if text)


def _filled(cells: list[Any]) -> int:
    return sum(map(bool, _texts(cells)))


def _is_like(cells: list[Any], rows: Rows) -> bool:
    """Tell whether a row has a cell that recurs in its column, as a label does, or a number in a column of numbers."""

    def kinds(row: list[Any]) -> set[tuple[int, str]]:
        return {(at, "0" if NUMBER.fullmatch(text) else text) for at, text in enumerate(_texts(row)) if text}

    own = kinds(cells)
    return any(own & kinds(row) for _, row in rows)


def _header(first: list[list[str]], columns: Columns) -> int | None:
    """Return the index of the header among the first rows, or None where there is none."""
    known = [columns.known(row) for row in first]
    best = known.index(max(known))
    if best:
        wider = _filled(first[best]) > max(map(_filled, first[:best]))
        if (wider and columns.is_header(first[best])) or (known[best] > 1 and not columns.by_number):
            return best
    return 0 if columns.is_header(first[0]) else None


def grid_table(name: str, format: str, rows: Callable[[], Rows], columns: Columns, separator: str | None) -> Table:
    """Make a table from rows of cells.

    Columns without a name are called 1, 2, 3 and so on. A workbook has no `separator`.
    """
    first = list(islice(rows(), ROWS_TO_SEARCH))
    if not first:
        raise TlkitError(f"{name} is empty.")
    header = _header([_texts(cells) for _, cells in first], columns)
    top_line, top = first[header or 0]
    unit = "line" if separator else "row"
    above = [(line, cells) for line, cells in first[: header or 0] if _filled(cells) >= _filled(top)]
    if above and (len(above) > 1 or _is_like(above[0][1], islice(rows(), (header or 0) + 1, None))):
        raise TlkitError(
            f"{name} {unit} {above[0][0]} looks like data, but the header is on {unit} {top_line}. Move the header to "
            f"the top or, if the {unit}s above it are a title, remove them."
        )
    given = [] if header is None else _texts(top)[: _width(top)]
    width = len(given) or (len(top) if separator else max(_width(cells) for _, cells in first))
    names = [(given[at] if given else "") or str(at + 1) for at in range(width)]
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        raise TlkitError(f"{name} {unit} {top_line}: several columns are named {listing(repeated)}. Rename them.")

    def table_rows() -> Iterator[tuple[str, dict[str, Any]]]:
        before = top_line
        for line, cells in islice(rows(), 0 if header is None else header + 1, None):
            where, row = f"{name} {unit} {line}", Row(zip(names, cells, strict=False))
            row.follows_blank, before = line > before + 1, line
            if width > 1 and given and str(cells[0]).strip() == given[0] and _texts(cells[:width]) == given:
                raise TlkitError(f"{where} repeats the header, as when files are joined. Remove that {unit}.")
            filled = width if len(cells) == width else _width(cells)
            if separator is None:
                row.update(dict.fromkeys(names[len(cells) :], ""))
            elif len(cells) < width or filled > len(top):
                raise TlkitError(
                    f"{where} has {filled} cells, but line {top_line} has {width}. Add what is missing, or put "
                    f"quotes around a text that holds {separator!r} or a line break."
                )
            if filled > width:  # A workbook has such rows where it was made from CSV with commas in its texts.
                row.spill = "".join((separator or ",") + str(cell) for cell in cells[width:filled])
            yield where, row

    return Table(name, f"{format}, header on {unit} {top_line}" if header else format, names, table_rows)
