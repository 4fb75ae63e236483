"""Rows whose label is about the whole text: a class, several classes, a number or a target text."""

from typing import Any

from tlkit.data.columns import Columns
from tlkit.data.examples import Table
from tlkit.data.formats.parallel import by_language
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import SeveralLabels, as_class, as_classes, as_text, is_ticked, listed, plain
from tlkit.data.tables.class_cells import bare_items, positions, scored_classes, ticks, unwrapped
from tlkit.data.tables.numbers import MARKS, as_number, decimal_marks
from tlkit.data.tables.rows import Rows
from tlkit.data.tables.sheets import marks, purpose_column
from tlkit.errors import TlkitError, quoted


class _Classes(Rows):
    """Reads a cell as names. Whether its column has positions or lists in brackets is told from the first rows."""

    def __init__(self, table: Table, kind: LabelKind, columns: Columns, labels: bool | None) -> None:
        super().__init__(table, kind, columns, labels)
        self._purpose = purpose_column(table)
        cells = [unwrapped(row.get(self.label)) for row in table.sample] if self.label else []
        lists = [bare_items(cell, columns.label_separator) for cell in cells if cell and isinstance(cell, str)]
        self._has_brackets = None not in lists and (kind.several or any(len(items or ()) > 1 for items in lists))
        self._positions = positions(cells) if kind.several or None not in lists else None
        if self._positions and len(self.names) != self._positions:
            self.names = [str(at) for at in range(self._positions)]
        votes = [cell for cell in cells if isinstance(cell, list) and len(set(map(str, cell))) < len(cell)]
        is_aligned = len({len(cell) if isinstance(cell, list) else 0 for cell in cells}) == 1
        if not self._positions and votes and is_aligned and all(x in (0, 1) for x in votes[0]):
            odd = next(cell for cell in cells if ticks(cell) is None)
            raise TlkitError(
                f"{table.name}: its lists have a 1 or a 0 for each label, but for {quoted(odd)}. Correct that."
            )
        if not self._positions and 2 * len(votes) > len(cells):
            raise TlkitError(
                f"{table.name}: most rows name a label more than once, as {quoted(votes[0])} does, so these look like "
                "votes or counts. Give each row the labels that were decided on."
            )

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        fields = super().fields(row, where)
        if self._purpose and self.label:  # In a sheet from `select`, an empty cell has not been filled in yet.
            cell = row.get(self.label or "")
            is_blank = not fields.get("label") and listed(plain(cell)) != []
            fields |= marks(row, self._purpose, where) | ({"label": None} if is_blank else {})
        return fields

    def classes(self, cell: Any, where: str) -> Any:
        """Return a list of classes, or the cell itself where it spells none."""
        cell = unwrapped(cell)
        if self._positions and cell not in (None, "", []):
            if len(ticked := ticks(cell) or []) != self._positions:
                raise TlkitError(f"{where}: expected {self._positions} ones and zeros as above, not {quoted(cell)}.")
            return [name for name, is_on in zip(self.names, ticked, strict=True) if is_on]
        if isinstance(cell, dict):
            return scored_classes(cell, where)
        if isinstance(cell, list) and any(isinstance(item, float) and not item.is_integer() for item in cell):
            raise TlkitError(f"{where}: {quoted(cell)} has fractions, which name no class. Round them to 1 and 0.")
        items = bare_items(cell, self.columns.label_separator) if self._has_brackets else None
        return cell if items is None else items


class ClassRows(_Classes):
    def parse_label(self, cell: Any, where: str) -> str | None:
        cell = unwrapped(cell)
        if (classes := self.classes(cell, where)) == [] and cell and (self._positions or isinstance(cell, dict)):
            if len(cell) == 1:
                return f"not {next(iter(cell))}"
            raise SeveralLabels(f"{where}: expected one label, and none applies. Train with --multi-label.")
        return as_class(classes, self.names, where)


class ClassListRows(_Classes):
    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        if not self.roles.labels:
            return super().fields(row, where)
        ticked = [name for name in self.roles.labels if is_ticked(plain(row.get(name)), name, where)]
        return self.texts(row, where) | {"label": ticked}

    def parse_label(self, cell: Any, where: str) -> list[str]:
        return as_classes(self.classes(cell, where), self.names, self.columns.label_separator, where)


class NumberRows(Rows):
    def __init__(self, table: Table, kind: LabelKind, columns: Columns, labels: bool | None) -> None:
        super().__init__(table, kind, columns, labels)
        self.marks = {MARKS[columns.decimal]} if columns.decimal else set()
        if self.label and not self.marks:
            self.marks = decimal_marks(row.get(self.label) for _, row in table.rows())

    def parse_label(self, cell: Any, where: str) -> float | None:
        is_blank = cell is None or (isinstance(cell, str) and not cell.strip())
        return None if is_blank else as_number(cell, self.marks, where)


class TargetRows(Rows):
    @classmethod
    def flatten(cls, table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
        return by_language(table)

    def parse_label(self, cell: Any, where: str) -> str | None:
        return None if cell is None else as_text(cell, where).strip() or None
