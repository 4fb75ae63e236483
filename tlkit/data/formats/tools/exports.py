"""Telling which tool exported a table."""

from tlkit.data.columns import Columns
from tlkit.data.examples import Table
from tlkit.data.formats.tools import argilla, label_studio, prodigy, spacy
from tlkit.data.label_kind import LabelKind

# For each layout: the test for it, and the function that brings it into plain columns.
EXPORTS = [
    (label_studio.is_full_export, label_studio.read_full_export),
    (label_studio.is_short_export, label_studio.read_short_export),
    (argilla.is_export, argilla.read_export),
    (prodigy.is_export, prodigy.read_export),
    (spacy.is_export, spacy.read_export),
]


def flattened(table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
    """Return `table` itself, unless it is such an export."""
    read = next((read for is_export, read in EXPORTS if is_export(table)), None)
    return read(table, kind, columns, labels=labels) if read else table
