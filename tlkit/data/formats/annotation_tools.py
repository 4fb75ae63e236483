"""The exports of Label Studio and Prodigy as plain tables. Doccano's are plain already."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tlkit.data.examples import Row, Table
from tlkit.data.findings import Findings, Remark
from tlkit.data.label_kind import LabelKind
from tlkit.errors import TlkitError

LABEL = "annotations"
DISAGREEMENT = Remark("disagreement", "its annotations differ and none is marked as ground truth; the last is used.")

Convert = Callable[[dict[str, Any]], dict[str, Any] | str]  # a row, or the reason to leave it out


def flattened(table: Table, kind: LabelKind, *, labels: bool) -> Table:
    """Return `table` itself, unless it is such an export."""
    first, columns = table.first, set(table.columns)
    if isinstance(first.get("data"), dict) and columns & {LABEL, "predictions"}:
        texts = [name for name, value in first["data"].items() if isinstance(value, str)]
        table = replace(table, columns=[*first["data"], LABEL], text=texts[0] if len(texts) == 1 else None, label=LABEL)
        return _converted(table, "Label Studio", lambda task: _label_studio(task, kind, labels))
    if not labels:
        return table
    if "annotation_id" in columns and kind.by_word:  # its short form leaves out the key of a text with no entity
        spanned = (key for _, row in table.rows() for key, cell in row.items() if _holds_spans(cell))
        label = next(spanned, "label")
        return _converted(replace(table, label=label), "Label Studio", lambda row: {**row, label: row.get(label) or []})
    if first.get("answer") in ("accept", "reject", "ignore") and columns & {"_input_hash", "spans", "accept"}:
        label = "spans" if kind.by_word else "accept" if "accept" in columns else "label"
        yes_or_no = label == "label" and all(row.get(label) == first.get(label) for _, row in table.rows())
        return _converted(replace(table, label=label), "Prodigy", lambda row: _prodigy(row, label, yes_or_no))
    return table


def _holds_spans(cell: Any) -> bool:
    return isinstance(cell, list) and any(isinstance(item, dict) and "start" in item for item in cell)


def _converted(table: Table, tool: str, convert: Convert) -> Table:
    def converted() -> Iterator[tuple[str, dict[str, Any] | str]]:
        for where, row in table.rows():
            try:
                yield where, convert(row)
            except (LookupError, TypeError, AttributeError) as error:
                raise TlkitError(f"{where} is not laid out as {tool} exports a row ({error!r}).") from error

    left_out = Findings()
    for where, row in converted():
        if isinstance(row, str):
            left_out.add("left_out", f"left out, as {row}.", where)
    return replace(
        table,
        format=f"{tool} {table.format}",
        rows=lambda: ((where, row) for where, row in converted() if not isinstance(row, str)),
        left_out=list(left_out.values()),
    )


def _label_studio(task: dict[str, Any], kind: LabelKind, labels: bool) -> dict[str, Any] | str:
    if not labels:
        return {**({"id": task["id"]} if "id" in task else {}), **task["data"]}
    done = [annotation for annotation in task.get(LABEL) or [] if not annotation.get("was_cancelled")]
    if not done:
        return "it was skipped or not labelled in Label Studio"
    trusted = [annotation for annotation in done if annotation.get("ground_truth")] or done
    answers = [_answer([result.get("value", {}) for result in annotation["result"]], kind) for annotation in trusted]
    row = Row({**task["data"], LABEL: answers[-1]})
    if any(answer != answers[-1] for answer in answers):
        row.remarks = (DISAGREEMENT,)
    return row


def _answer(values: list[dict[str, Any]], kind: LabelKind) -> Any:
    if kind.by_word:
        return sorted((value for value in values if "labels" in value), key=lambda value: value["start"])
    if kind.numeric:
        return next((value[key] for value in values for key in ("number", "rating") if key in value), None)
    return sorted(choice for value in values if "start" not in value for choice in value.get("choices", []))


def _prodigy(row: dict[str, Any], label: str, yes_or_no: bool) -> dict[str, Any] | str:
    if yes_or_no and row["answer"] == "reject":
        return {**row, label: f"not {row[label]}"}
    if row["answer"] != "accept":
        return "it was rejected or ignored in Prodigy"
    return {**row, label: row.get(label, [])}
