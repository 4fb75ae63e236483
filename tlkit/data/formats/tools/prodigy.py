"""Prodigy's exports, in which each row has a decision: accept, reject or ignore."""

from dataclasses import replace
from typing import Any

from tlkit.data.accounting import named_candidates, unread
from tlkit.data.columns import PRODIGY_SPANS, Columns, roles
from tlkit.data.examples import Row, Table
from tlkit.data.formats.tools.conversion import converted
from tlkit.data.label_kind import LabelKind
from tlkit.errors import TlkitError, listing, quoted

TOOL, NOT_ACCEPTED = "Prodigy", "it was rejected or ignored in Prodigy"


def is_export(table: Table) -> bool:
    is_decided = table.first.get("answer") in ("accept", "reject", "ignore")
    return is_decided and bool(set(table.columns) & {"_input_hash", PRODIGY_SPANS, "accept", "label"})


def read_export(table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
    if not labels or columns.label == "answer":
        return table
    if kind.within_text and table.first.get("_view_id") == "ner":
        raise TlkitError(
            f"{table.name} has a yes or a no for single spans, and does not say what the other words are. "
            "Label whole texts, as Prodigy's ner.correct does."
        )
    if not kind.within_text and "accept" not in table.columns and "label" in table.columns:
        return _binary(table, kind, columns)
    label = PRODIGY_SPANS if kind.within_text else "accept"
    return converted(replace(table, label=label), TOOL, lambda row: _accepted(row, label))


def _accepted(row: dict[str, Any], label: str) -> Row | str:
    """In an accepted row, each span may have a decision of its own."""
    if row["answer"] != "accept":
        return NOT_ACCEPTED
    kept, given = Row(row), row.get(label, [])
    if isinstance(given, list):
        others = [x for x in given if isinstance(x, dict) and x.get("answer", "accept") != "accept"]
        kept[label] = [x for x in given if x not in others]
        kept.remarks = (unread("a span that was rejected or ignored"),) * len(others)
    return kept


def _binary(table: Table, kind: LabelKind, columns: Columns) -> Table:
    """Read decisions that are each about one label of a text. --label-column may name one such label."""
    asked = list(dict.fromkeys(str(row.get("label")) for _, row in table.rows()))
    label = columns.label or "label"
    if label not in table.columns:
        asked = named_candidates(label, asked, "label", table.name, joins=False)

    def decision(row: dict[str, Any]) -> dict[str, Any] | str:
        if str(row["label"]) not in asked:
            return "it is about another label"
        return row if row["answer"] in ("accept", "reject") else NOT_ACCEPTED

    table = replace(table, columns=list(dict.fromkeys([*table.columns, label])), label=label)
    table, (first, *others) = converted(table, TOOL, decision), asked
    if others:
        return _by_text(table, asked, kind, columns)
    names = {"accept": first, "reject": [] if kind.several else f"not {first}"}
    return replace(table, rows=lambda: ((where, row | {label: names[row["answer"]]}) for where, row in table.rows()))


def _by_text(table: Table, asked: list[str], kind: LabelKind, columns: Columns) -> Table:
    """Gather the decisions on each text. They are used only if they say which labels it has."""
    used = roles(table, kind, columns, labels=False)
    texts: dict[str, tuple[str, dict[str, Any], dict[str, bool]]] = {}
    for where, row in table.rows():
        key = repr((row.get(used.text), row.get(used.pair or "")))
        texts.setdefault(key, (where, row, {}))[2][str(row["label"])] = row["answer"] == "accept"
    has_rejections = not all(all(decisions.values()) for _, _, decisions in texts.values())
    rows = []
    for where, row, decisions in texts.values():
        accepted, open_labels = [x for x, yes in decisions.items() if yes], [x for x in asked if x not in decisions]
        if has_rejections and open_labels and (kind.several or len(accepted) != 1):
            raise TlkitError(
                f"{where}: the text has a decision on {listing(decisions)}, and none on {listing(open_labels)}. To "
                "leave such texts out would bias the labels. Decide on every label, or train on one at a time, as "
                f"with --label-column {quoted(asked[0])}."
            )
        rows.append((where, row | {"label": {name: float(name in accepted) for name in asked}}))
    return replace(table, rows=lambda: rows)
