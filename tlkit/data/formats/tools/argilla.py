"""Argilla's exports. Each question has a vote from every annotator, and a row's label is that of the majority."""

from collections import Counter
from dataclasses import replace
from statistics import fmean
from typing import Any

from tlkit.data.accounting import named_candidates, only_candidate, unread_beside
from tlkit.data.columns import Columns
from tlkit.data.examples import Row, Table
from tlkit.data.findings import Remark
from tlkit.data.formats.tools.conversion import converted, each_row
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import listed, plain

TOOL, RESPONSES = "Argilla", ".responses"
OUTVOTED = Remark("disagreement", "its annotators differ, and the majority is followed.")


def is_export(table: Table) -> bool:
    """Tell the flat export, the nested one, and that of Argilla 1."""
    first = table.first
    is_nested = isinstance(first.get("fields"), dict) and "responses" in first
    return is_nested or any(name.endswith(RESPONSES) or _are_responses(first.get(name)) for name in table.columns)


def _are_responses(cell: Any) -> bool:
    return isinstance(cell, list) and any(isinstance(x, dict) and x.keys() >= {"value", "user_id"} for x in cell)


def _votes(row: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the submitted answers to each question. Drafts and discarded ones are no votes."""
    answers = dict(row["responses"]) if isinstance(row.get("responses"), dict) else {}
    answers |= {name: cell for name, cell in row.items() if _are_responses(cell)}
    for name in (name for name in row if name.endswith(RESPONSES)):
        values, states = (listed(plain(row.get(x)), mappings=True) or [] for x in (name, f"{name}.status"))
        states = states or [None] * len(values)
        answers[name.removesuffix(RESPONSES)] = [{"value": x, "status": y} for x, y in zip(values, states, strict=True)]
    return {
        name: [plain(x["value"]) for x in own if x.get("status") in (None, "submitted") and x["value"] is not None]
        for name, own in answers.items()
    }


def _suits(vote: Any, kind: LabelKind) -> bool:
    are_spans = isinstance(vote, list) and any(isinstance(item, dict) for item in vote)
    return isinstance(vote, int | float) if kind.numeric else vote != [] and are_spans == kind.within_text


def read_export(table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
    if isinstance(fields := table.first.get("fields"), dict):
        nested = table.rows
        table = replace(table, columns=[*fields, *table.columns], text=next(iter(fields)) if len(fields) == 1 else None)
        table = replace(table, rows=lambda: ((where, {**row, **(row.get("fields") or {})}) for where, row in nested()))
    if not labels:
        return table
    questions: dict[str, bool] = {}  # whether each could be the labels
    for _, votes in each_row(table, TOOL, _votes):
        for name, own in votes.items():
            questions[name] = questions.get(name) or any(_suits(vote, kind) for vote in own)
    candidates = [name for name, suits in questions.items() if suits]
    if columns.label is None:
        question = only_candidate(candidates, "question", table.name) or ""
        others = unread_beside([question], [x for x in questions if x != question], "question", table.name)
    elif columns.label in table.columns and columns.label.removesuffix(RESPONSES) not in questions:
        return table
    else:
        chosen, others = columns.label.removesuffix(RESPONSES), []
        (question,) = named_candidates(chosen, candidates, "question", table.name, joins=False)
    label = columns.label or question
    kept = [name for name in table.columns if name.partition(".")[0] not in questions]
    table = replace(table, columns=[*kept, label], label=label, left_out=[*table.left_out, *others])
    return converted(table, TOOL, lambda row: _decided(row, _votes(row).get(question, []), label, kind))


def _decided(row: dict[str, Any], votes: list[Any], label: str, kind: LabelKind) -> Row | str:
    """A number is the mean of the votes. Each of several labels or spans needs over half of them."""
    if not votes:
        return "no answer to it was submitted in Argilla"
    decided = Row(row)
    if kind.numeric:
        decided[label] = fmean(votes)
        return decided
    if isinstance(votes[0], list):
        counts = Counter(_hashable(item) for vote in votes for item in vote)
        decided[label] = [item for item, count in counts.items() if 2 * count > len(votes)]
    else:
        counts = Counter(votes)
        (winner, most), *others = counts.most_common(2)
        if others and others[0][1] == most:
            return "its votes are tied"
        decided[label] = [winner]
    decided.remarks = (OUTVOTED,) * any(count < len(votes) for count in counts.values())
    return decided


def _hashable(item: Any) -> Any:
    return (item["start"], item["end"], item["label"]) if isinstance(item, dict) else item
