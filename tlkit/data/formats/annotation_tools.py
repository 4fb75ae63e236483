"""The exports of Label Studio, Prodigy and spaCy as plain tables. Doccano's are plain already."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tlkit.data.columns import PRODIGY_SPANS
from tlkit.data.examples import Row, Table
from tlkit.data.findings import Findings, Remark
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import listed
from tlkit.errors import TlkitError, quoted

LABEL = "annotations"
DISAGREEMENT = Remark("disagreement", "its annotations differ and none is marked as ground truth; the last is used.")
UPLOAD = re.compile(r"/data/(upload/|local-files/).*|(s3|gs|azure-blob)://\S+|https?://\S+\.txt(\?\S*)?")

Convert = Callable[[dict[str, Any]], dict[str, Any] | str]  # a row, or the reason to leave it out


def flattened(table: Table, kind: LabelKind, *, labels: bool) -> Table:
    """Return `table` itself, unless it is such an export."""
    first, columns = table.first, set(table.columns)
    if isinstance(first.get("data"), dict) and (columns & {LABEL, "predictions"} or columns <= {"id", "data", "meta"}):
        texts = [name for name, value in first["data"].items() if isinstance(value, str)]
        _refuse_uploads(table, [first["data"][name] for name in texts])
        table = replace(table, columns=[*first["data"], LABEL], text=texts[0] if len(texts) == 1 else None, label=LABEL)
        return _converted(table, "Label Studio", lambda task: _label_studio(task, kind, labels))
    if "annotation_id" in columns:
        _refuse_uploads(table, [first.get("text")])
    if not labels:
        return table
    if isinstance(first.get("cats"), dict) and kind.named and not kind.within_text:
        return _converted(replace(table, label="cats"), "spaCy", lambda row: {**row, "cats": _cats(row["cats"], kind)})
    if "annotation_id" in columns and kind.within_text:  # its short form leaves out the key of a text with no entity
        keys = dict.fromkeys(key for _, row in table.rows() for key, cell in row.items() if _spans_in(cell))
        label, *others = keys or ["label"]
        return _converted(replace(table, label=label), "Label Studio", lambda row: _short_form(row, label, others))
    if first.get("answer") in ("accept", "reject", "ignore") and columns & {"_input_hash", PRODIGY_SPANS, "accept"}:
        label = PRODIGY_SPANS if kind.within_text else "accept" if "accept" in columns else "label"
        yes_or_no = label == "label" and all(row.get(label) == first.get(label) for _, row in table.rows())
        return _converted(replace(table, label=label), "Prodigy", lambda row: _prodigy(row, label, yes_or_no))
    return table


def _refuse_uploads(table: Table, texts: list[Any]) -> None:
    if texts and all(isinstance(text, str) and UPLOAD.fullmatch(text) for text in texts):
        raise TlkitError(
            f"{table.name} holds the addresses of files, such as {quoted(texts[0])}, and not their texts. Put each "
            'file\'s text in its place, or import the texts into Label Studio with valueType="text".'
        )


def taxonomy_labels(value: dict[str, Any]) -> list[str]:
    """Name each node that is chosen in a Label Studio taxonomy by its path."""
    return ["/".join(map(str, path)) if isinstance(path, list) else str(path) for path in value.get("taxonomy") or []]


def _cats(scores: dict[str, Any], kind: LabelKind) -> list[str]:
    chosen = [name for name, score in scores.items() if score is not None and float(score) >= 0.5]
    return [f"not {name}" for name in scores] if len(scores) == 1 and not chosen and not kind.several else chosen


def _spans_in(cell: Any) -> list[Any]:
    items = listed(cell, mappings=True)
    return [item for item in items if isinstance(item, dict) and "start" in item] if isinstance(items, list) else []


def _short_form(row: dict[str, Any], label: str, others: list[str]) -> dict[str, Any] | str:
    """JSON-MIN and CSV have the spans of each control in a column of its own."""
    if row.get("annotation_id") in (None, ""):
        return "it was not labelled in Label Studio"
    spans = [span for key in (label, *others) for span in _spans_in(row.get(key))]
    return {**row, label: list(_regions(spans)) if spans else row.get(label) or []}


def _converted(table: Table, tool: str, convert: Convert) -> Table:
    def converted() -> Iterator[tuple[str, dict[str, Any] | str]]:
        for where, row in table.rows():
            try:
                yield where, convert(row)
            except (LookupError, TypeError, AttributeError, ValueError) as error:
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
    if kind.within_text:
        return sorted(_regions([value for value in values if "start" in value]), key=lambda value: value["start"])
    if kind.numeric:
        return next((value[key] for value in values for key in ("number", "rating") if key in value), None)
    whole = [value for value in values if "start" not in value]
    return sorted(choice for value in whole for choice in [*value.get("choices", []), *taxonomy_labels(value)])


def _regions(values: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield a span for each label. On a region that has labels, a taxonomy or a choice only says more about it."""
    labelled = {(value["start"], value["end"]) for value in values if value.get("labels")}
    for value in values:
        if value.keys() & {"hypertextlabels", "paragraphlabels"}:
            raise TypeError("its spans are of HTML or of paragraphs, and not of plain text")
        others = [] if (value["start"], value["end"]) in labelled else taxonomy_labels(value)
        names = value.get("labels") or others
        yield from (value | {"labels": [label]} for label in ([names] if isinstance(names, str) else names))


def _prodigy(row: dict[str, Any], label: str, yes_or_no: bool) -> dict[str, Any] | str:
    if yes_or_no and row["answer"] == "reject":
        return {**row, label: f"not {row[label]}"}
    if row["answer"] != "accept":
        return "it was rejected or ignored in Prodigy"
    return {**row, label: row.get(label, [])}
