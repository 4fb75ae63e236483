"""The layouts of a table of names: a column of names beside one of types, a column for each type, or names alone."""

import re
from collections.abc import Iterator
from typing import Any

from tlkit.console import warn
from tlkit.data.columns import ID, plain_name
from tlkit.data.examples import Table
from tlkit.data.tables.cells import listed
from tlkit.errors import TlkitError, listing, quoted
from tlkit.labels import folded

NAMES = ("name", "names", "term", "entity", "text", "pattern", "phrase", "mention", "entityname", "word")
TYPES = ("type", "label", "category", "class", "tag", "kind", "entitytype")
ALIASES = re.compile(r"(alias|synonym|variant)(e?s)?\d*")
NAMES_OF_A_TYPE = 3  # A column whose cells each come so many times, on average, holds types.
FEWEST_OF_A_COLUMN = 5  # With fewer rows, two columns of names can't be told from a name and a type.
FORM = "Give it the columns name and type."

Entry = tuple[Any, Any, str]  # a name, its type and its place
Rows = list[tuple[str, list[Any]]]


def _words(cells: Any) -> list[str]:
    return [word for cell in cells if (word := str("" if cell is None else cell).strip())]


def _header_and_rows(table: Table) -> tuple[list[str], Rows, Rows]:
    """Return the first row but for any title, the rows below it, and all rows for a table that has no header."""
    rows = [(where, [row.get(column) for column in table.columns]) for where, row in table.rows()]
    if not (all(map(str.isdecimal, table.columns)) and rows):
        return table.columns, rows, rows
    first = next((at for at, (_, row) in enumerate(rows) if len(_words(row)) > 1), 0)
    rows = rows[first:] if set(map(plain_name, _words(rows[first][1]))) & set(TYPES) else rows
    return [str(x or "").strip() for x in rows[0][1]], rows[1:], rows


def in_table(table: Table, file_type: str, known: set[str]) -> Iterator[Entry]:
    """`known` has the plain names of types that are to be expected. `file_type` is that of a list which names none."""

    def is_type(cell: str) -> bool:
        return bool({plain_name(cell), plain_name(cell).removesuffix("s")} & known)

    header, below, rows = _header_and_rows(table)
    plains, filled = list(map(plain_name, header)), [_words(row[at] for _, row in below) for at in range(len(header))]
    name, kind = (next((plains.index(x) for x in usual if x in plains), None) for usual in (NAMES, TYPES))
    distinct = [set(map(folded, cells)) for cells in filled]
    repeats = [len(cells) / max(1, len(own)) for cells, own in zip(filled, distinct, strict=True)]
    of_types = [at for at, cells in enumerate(filled) if cells and all(map(is_type, cells))]
    of_types = of_types or [
        at for at, x in enumerate(repeats) if x >= NAMES_OF_A_TYPE and len(filled[at]) == len(below)
    ]
    is_ragged = len(set(map(len, filled))) > 1
    if kind is not None:
        candidates = (at for at, x in enumerate(header) if at != kind and not ID.search(x))
        name = max(candidates, key=lambda at: len(distinct[at]), default=None) if name is None else name
    elif file_type and len(header) == 1:
        name, below = 0, rows if name is None and not is_type(header[0]) else below
        file_type = header[0] if is_type(header[0]) and not is_type(file_type) else file_type
    elif name is not None and is_type(file_type):
        pass
    elif len(header) == 2 and of_types and not all(map(is_type, header)):
        kind, name = of_types[0], 1 - of_types[0]
        is_a_row = folded(header[kind]) in distinct[kind] or is_type(header[kind]) or header[kind].isupper()
        below = rows if is_a_row else below
    elif name is None and (
        all(map(is_type, _words(header)))
        or (not of_types and (is_ragged or (max(repeats) < 1.2 and len(rows) > FEWEST_OF_A_COLUMN)))
    ):
        yield from ((cell, own, where) for where, row in below for cell, own in zip(row, header, strict=True))
        return
    else:
        name = None
    if name is None:
        raise TlkitError(f"{table.name} begins with {listing(header)}, which does not say what is a type. {FORM}")
    aliases = [at for at, x in enumerate(plains) if ALIASES.fullmatch(x)]
    if others := [x for at, x in enumerate(header) if x and at not in (name, kind, *aliases) and not ID.search(x)]:
        warn(f"{table.name}: names are read from {quoted(header[name])}, and {listing(others)} is not read.")
    for where, row in below:
        cells = (x if isinstance(x := listed(row[at]), list) else re.split(r"[;|\n]", str(x or "")) for at in aliases)
        own_type = file_type if kind is None else row[kind]
        yield from ((cell, own_type, where) for cell in [row[name], *(x for own in cells for x in own)])
