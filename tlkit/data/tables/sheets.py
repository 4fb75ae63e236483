"""Reading back the rows that `select` and --least-sure have picked, once someone has filled in labels."""

from typing import Any

from tlkit.data.columns import plain_name
from tlkit.data.examples import Table
from tlkit.data.tables.cells import as_class, plain
from tlkit.errors import TlkitError, quoted

PURPOSE, SUGGESTED, TRAIN, DEV = "purpose", "suggested", "train", "dev"


def _purpose(row: dict[str, Any], column: str) -> str:
    return (as_class(plain(row.get(column)), [], column) or "").casefold()


def marks(row: dict[str, Any], column: str, where: str) -> dict[str, bool]:
    """Return the fields of an example that its purpose sets."""
    if (purpose := _purpose(row, column)) not in (TRAIN, DEV, ""):
        raise TlkitError(
            f"{where}: {column} should be train or dev, not {quoted(row[column])}. Test rows go in --test."
        )
    return {"is_dev": purpose == DEV, "is_picked": purpose == TRAIN}


def purpose_column(table: Table) -> str | None:
    """Return the column that marks rows as train or dev, if the table is such a sheet."""
    columns = {plain_name(name): name for name in table.columns}
    if (column := columns.get(plain_name(f"predicted_{PURPOSE}"), columns.get(PURPOSE))) is None:
        return None
    cells = [cell for row in table.sample if isinstance(cell := row.get(column), str) and cell.strip()]
    known = [cell.strip().casefold() in (TRAIN, DEV) for cell in cells]
    return column if (any(known) if SUGGESTED in columns else known and all(known)) else None
