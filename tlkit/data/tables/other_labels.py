"""Accounting for the columns of a table that hold annotations and are not read."""

import re
from typing import Any

from tlkit.data.accounting import unread_beside
from tlkit.data.columns import CLASS_COLUMNS, SPANS, Roles, like_labels, plain_name
from tlkit.data.examples import Table
from tlkit.data.findings import Finding
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import listed, plain
from tlkit.data.tables.sheets import SUGGESTED, purpose_column
from tlkit.errors import quoted

ANNOTATIONS = {*CLASS_COLUMNS, *SPANS, "relations", "events", "cats", "accept", "clusters"}
ANNOTATION_ENDS = re.compile(r".*(labels?|tags?)\d*")
ABOUT_THE_WORDS = re.compile(r".*(id|idx|index|offsets?|spaces|whitespace|start|end)|confidence")
ROWS_TO_SEARCH = 200


def other_labels(table: Table, kind: LabelKind, roles: Roles) -> list[Finding]:
    """Return the findings for a table whose column of labels was found, and not named by the user."""
    label, findings = str(roles.label), []
    if label in table.guesses:
        message = (
            f"the column {quoted(label)} is laid out as `predict` writes its guesses. Unless someone has checked "
            "them, a score on these labels only measures agreement with that model."
        )
        findings.append(Finding("guesses", message, [table.name], 1))
    if "gold" in plain_name(label):
        return findings
    used = {roles.text, roles.pair, label, roles.document, *roles.choices, *table.guesses[1:]}
    used |= set(table.guesses) if label in table.guesses else set()
    used |= {x for x in table.columns if kind.links and plain_name(x) == "relations"}
    used |= {SUGGESTED} if purpose_column(table) else set()
    alike = {*like_labels(table, kind, label), *table.guesses}
    others = [x for x in table.columns if x not in used and (x in alike or _holds_annotations(table, kind, x, label))]
    return findings + unread_beside([label], others, "column", table.name)


def _holds_annotations(table: Table, kind: LabelKind, column: str, label: str) -> bool:
    """Tell by its name, or by cells that have spans or a mark for each word."""
    name, rows = plain_name(column), table.sample[:ROWS_TO_SEARCH]
    pairs = [(cell, row) for row in rows if (cell := listed(plain(row.get(column)))) not in (None, "", [], {})]
    if not pairs or name in ("tokens", "words"):
        return False
    if name in {*ANNOTATIONS, *map(plain_name, kind.columns)} or ANNOTATION_ENDS.fullmatch(name):
        return True
    if not kind.within_text or ABOUT_THE_WORDS.fullmatch(name):
        return False
    return all(
        isinstance(cell, list) and (_is_span(cell[0]) or len(cell) == _length(row.get(label))) for cell, row in pairs
    )


def _is_span(item: Any) -> bool:
    return len(item) >= 3 if isinstance(item, list | tuple | dict) else False


def _length(cell: Any) -> int | None:
    return len(items) if isinstance(items := listed(plain(cell)), list) else None
