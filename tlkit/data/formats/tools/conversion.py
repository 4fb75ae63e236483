"""Rewriting each row of an export, and counting those that its tool marks as not to be used."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tlkit.data.examples import Table
from tlkit.data.findings import Findings
from tlkit.errors import TlkitError

Convert = Callable[[dict[str, Any]], Any]


def each_row(table: Table, tool: str, convert: Convert) -> Iterator[tuple[str, Any]]:
    """Yield the place of each row with what `convert` makes of it. A row that it can't take is an error."""
    for where, row in table.rows():
        try:
            yield where, convert(row)
        except TlkitError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise TlkitError(f"{where} is not laid out as {tool} exports a row ({error!r}).") from error


def converted(table: Table, tool: str, convert: Convert) -> Table:
    """Return the table of the converted rows. In place of a row, `convert` may give the reason to leave it out."""
    left_out = Findings()
    for where, row in each_row(table, tool, convert):
        if isinstance(row, str):
            left_out.add("left_out", f"left out, as {row}.", where)
    return replace(
        table,
        format=f"{tool} {table.format}",
        rows=lambda: ((where, row) for where, row in each_row(table, tool, convert) if not isinstance(row, str)),
        left_out=[*table.left_out, *left_out.values()],
    )
