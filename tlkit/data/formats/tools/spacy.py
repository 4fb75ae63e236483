"""spaCy's groups of spans. Each group is a layer, and one may hold a model's guesses."""

from dataclasses import replace

from tlkit.data.accounting import named_candidates, only_candidate
from tlkit.data.columns import Columns
from tlkit.data.examples import Table
from tlkit.data.formats.tools.conversion import converted
from tlkit.data.label_kind import LabelKind

GROUPS = "spans"


def is_export(table: Table) -> bool:
    return isinstance(table.first.get(GROUPS), dict)


def read_export(table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
    """--label-column takes the names of groups."""
    if not (labels and kind.entities) or columns.label in table.columns:
        return table
    cells = (row.get(GROUPS) for _, row in table.rows())
    groups = list(dict.fromkeys(name for cell in cells if isinstance(cell, dict) for name in cell if cell[name]))
    if not columns.label:
        only_candidate(groups, "group", table.name, joins=True)
        return table
    label, chosen = columns.label, named_candidates(columns.label, groups, "group", table.name, joins=True)
    return converted(
        replace(table, columns=[*table.columns, label], text=table.text or "text" * ("text" in table.columns) or None),
        "spaCy",
        lambda row: row | {label: [span for name in chosen for span in (row.get(GROUPS) or {}).get(name, [])]},
    )
