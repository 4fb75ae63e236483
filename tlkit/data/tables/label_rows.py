"""Rows whose label is about the whole text: a class, several classes, a number or a target text."""

from typing import Any

from tlkit.data.columns import Columns
from tlkit.data.examples import Table
from tlkit.data.formats.annotation_tools import taxonomy_labels
from tlkit.data.formats.parallel import by_language
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import as_class, as_classes, as_text, is_ticked, listed, plain
from tlkit.data.tables.numbers import MARKS, as_number, decimal_marks
from tlkit.data.tables.rows import Rows


def _chosen(cell: Any) -> Any:
    """Unwrap the classes in Label Studio's short export, and in a cell that spells a list."""
    cell = listed(cell, mappings=True)
    if isinstance(cell, list) and cell and all(isinstance(item, dict) and "taxonomy" in item for item in cell):
        return [label for item in cell for label in taxonomy_labels(item)]
    return cell["choices"] if isinstance(cell, dict) and "choices" in cell else cell


class ClassRows(Rows):
    def parse_label(self, cell: Any, where: str) -> str | None:
        return as_class(_chosen(cell), self.names, where)


class ClassListRows(Rows):
    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        if not self.roles.one_hot:
            return super().fields(row, where)
        ticked = [name for name in self.roles.one_hot if is_ticked(plain(row.get(name)), name, where)]
        return self.texts(row, where) | {"label": ticked}

    def parse_label(self, cell: Any, where: str) -> list[str]:
        return as_classes(_chosen(cell), self.names, self.columns.label_separator, where)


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
    def flatten(cls, table: Table, kind: LabelKind, *, labels: bool) -> Table:
        return by_language(table)

    def parse_label(self, cell: Any, where: str) -> str | None:
        return None if cell is None else as_text(cell, where).strip() or None
