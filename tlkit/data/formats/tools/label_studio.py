"""Label Studio's exports. Each question of a project is a control, whose name --label-column takes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tlkit.data.accounting import named_candidates, only_candidate, unread
from tlkit.data.columns import Columns, chosen_column, roles
from tlkit.data.examples import Row, Table
from tlkit.data.findings import Remark
from tlkit.data.formats.tools.conversion import converted, each_row
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import listed
from tlkit.errors import TlkitError, listing, quoted

TOOL, ANNOTATIONS = "Label Studio", "annotations"
DISAGREEMENT = Remark("disagreement", "its annotations differ and none is marked as ground truth; the last is used.")
UPLOAD = re.compile(r"/data/(upload/|local-files/).*|(s3|gs|azure-blob)://\S+|https?://\S+\.txt(\?\S*)?")
ABOUT_THE_TASK = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"}
NUMBERS = ("number", "rating")


def is_full_export(table: Table) -> bool:
    columns = set(table.columns)
    is_task = bool(columns & {ANNOTATIONS, "predictions"}) or columns <= {"id", "data", "meta"}
    return is_task and isinstance(table.first.get("data"), dict)


def is_short_export(table: Table) -> bool:
    return "annotation_id" in table.columns


def read_full_export(table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
    data = table.first["data"]
    texts = [name for name, value in data.items() if isinstance(value, str)]
    _refuse_uploads(table, [data[name] for name in texts])
    plain = replace(table, columns=list(data), text=texts[0] if len(texts) == 1 else None)
    found = each_row(table, TOOL, lambda task: _suited(task, kind)) if labels else ()
    answered = {_control(result): result for _, results in found for result in results}
    controls = list(answered)
    if not labels or (columns.label in data and columns.label not in controls):
        return converted(plain, TOOL, lambda task: {**({"id": task["id"]} if "id" in task else {}), **task["data"]})
    if columns.label not in (None, ANNOTATIONS):
        joins = kind.several or kind.within_text
        controls = named_candidates(str(columns.label), controls, "control", table.name, joins=joins)
    else:  # A taxonomy on spans only says more about those of another control.
        rivals = [name for name in controls if not kind.within_text or answered[name]["value"].get("labels")]
        only_candidate(rivals, "control", table.name, joins=kind.several or kind.within_text)
    objects = {answered[name].get("to_name") for name in controls} & set(texts) if kind.within_text else set()
    if len(objects) > 1:
        raise TlkitError(f"{table.name}: those controls mark spans of {listing(sorted(objects))}. Name just one.")
    plain, label = replace(plain, text=next(iter(objects), plain.text)), columns.label or ANNOTATIONS
    labelled = replace(plain, columns=list(dict.fromkeys([*data, label, *["relations"] * kind.links])), label=label)
    return converted(labelled, TOOL, lambda task: _row(task, kind, controls, label, counts=columns.label is None))


def _done(task: dict[str, Any]) -> list[dict[str, Any]]:
    done = [annotation for annotation in task.get(ANNOTATIONS) or [] if not annotation.get("was_cancelled")]
    return [annotation for annotation in done if annotation.get("ground_truth")] or done


def _control(result: dict[str, Any]) -> str:
    return str(result.get("from_name") or result.get("type") or "")


def _suits(result: dict[str, Any], kind: LabelKind) -> bool:
    """Tell whether a result is the kind of answer that the task learns."""
    value = result.get("value", {})
    if kind.within_text:
        return "start" in value and not value.keys() & {"choices", *NUMBERS} and not isinstance(value.get("text"), list)
    return "start" not in value and bool(value.keys() & (NUMBERS if kind.numeric else ("choices", "taxonomy")))


def _suited(task: dict[str, Any], kind: LabelKind) -> list[dict[str, Any]]:
    return [result for done in _done(task) for result in done["result"] if _suits(result, kind)]


def _row(task: dict[str, Any], kind: LabelKind, controls: list[str], label: str, *, counts: bool) -> Row | str:
    if not (done := _done(task)):
        return "it was skipped or not labelled in Label Studio"

    def is_read(result: dict[str, Any]) -> bool:
        return _control(result) in controls and _suits(result, kind)

    values = [[result["value"] for result in annotation["result"] if is_read(result)] for annotation in done]
    answers = [_answer(own, kind) for own in values]
    row = Row({**task["data"], label: answers[-1]})
    others = [result for result in done[-1]["result"] if not is_read(result)] if counts else []
    if kind.links:
        regions = {x.get("id"): y for x in done[-1]["result"] if is_read(x) for y in _regions([x["value"]])}
        links = [x for x in done[-1]["result"] if {x.get("from_id", ""), x.get("to_id", "")} <= regions.keys()]
        row["relations"] = [relation for link in links for relation in _relations(link, regions)]
        others = [result for result in others if result not in links]
    row.remarks = tuple(unread(f"an answer to the control {quoted(_control(result))}") for result in others)
    if kind.within_text:
        labelled = _labelled(values[-1])
        notes = [x for x in values[-1] if not x.get("labels") and (x["start"], x["end"]) in labelled]
        row.remarks += (unread("a taxonomy on a span that has a label"),) * len(notes)
    row.remarks += (DISAGREEMENT,) * any(answer != answers[-1] for answer in answers)
    return row


def _relations(link: dict[str, Any], regions: dict[Any, Any]) -> Iterator[dict[str, Any]]:
    """An arrow may point either way, or both."""
    ends, direction = (regions[link["from_id"]], regions[link["to_id"]]), link.get("direction", "right")
    for head, tail in [ends] * (direction != "left") + [ends[::-1]] * (direction != "right"):
        yield from ({"head": head, "tail": tail, "type": label} for label in link.get("labels") or ["related"])


def _answer(values: list[dict[str, Any]], kind: LabelKind) -> Any:
    if kind.within_text:
        return sorted(_regions(values), key=lambda value: value["start"])
    if kind.numeric:
        return next((value[key] for value in values for key in NUMBERS if key in value), None)
    return sorted(choice for value in values for choice in [*value.get("choices", []), *_paths(value)])


def _paths(value: dict[str, Any]) -> list[str]:
    """Name each node that is chosen in a taxonomy by its path."""
    return ["/".join(map(str, path)) if isinstance(path, list) else str(path) for path in value.get("taxonomy") or []]


def _labelled(values: list[dict[str, Any]]) -> set[tuple[Any, Any]]:
    return {(value["start"], value["end"]) for value in values if value.get("labels")}


def _regions(values: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield a span for each label. On a region that has labels, a taxonomy only says more about it."""
    labelled = _labelled(values)
    for value in values:
        if value.keys() & {"hypertextlabels", "paragraphlabels"}:
            raise TypeError("its spans are of HTML or of paragraphs, and not of plain text")
        names = value.get("labels") or ([] if (value["start"], value["end"]) in labelled else _paths(value))
        yield from (value | {"labels": [label]} for label in ([names] if isinstance(names, str) else names))


def read_short_export(table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
    """Read JSON-MIN or CSV, which have a column for each control, and leave out a control that has no answer."""
    _refuse_uploads(table, [table.first.get("text")])
    if not labels:
        return table
    texts = roles(table, kind, columns, labels=False)
    known = {*ABOUT_THE_TASK, texts.text, texts.pair, texts.document}
    filled = [
        (name, bool(_spans_in(cell)))
        for _, row in table.rows()
        for name, cell in row.items()
        if name not in known and cell not in (None, "")
    ]
    controls = list(dict.fromkeys(name for name, has_spans in filled if has_spans == kind.within_text))
    table = replace(table, columns=list(dict.fromkeys([*table.columns, *controls])))
    if columns.label:
        names = [columns.label] if columns.label in table.columns else columns.label.split(",")
        controls = [chosen_column(table, name.strip(), "--label-column") or "" for name in names]
    elif not kind.within_text:
        only_candidate(controls, "column", table.name, joins=kind.several)
    label = columns.label or next(iter(controls), "label")
    others = [] if columns.label else list(dict.fromkeys(name for name, _ in filled if name not in controls))

    def convert(row: dict[str, Any]) -> Row | str:
        if row.get("annotation_id") in (None, ""):
            return "it was not labelled in Label Studio"
        values = [value for name in controls for value in _values(row.get(name), kind)]
        plain = Row({**row, label: _answer(values, kind)})
        plain.remarks = tuple(unread(f"the column {quoted(name)}") for name in others if row.get(name))
        return plain

    return converted(replace(table, columns=list(dict.fromkeys([*table.columns, label])), label=label), TOOL, convert)


def _spans_in(cell: Any) -> list[Any]:
    items = listed(cell, mappings=True)
    return [item for item in items if isinstance(item, dict) and "start" in item] if isinstance(items, list) else []


def _values(cell: Any, kind: LabelKind) -> list[dict[str, Any]]:
    """Return a cell as the full export has it. A single choice stands there by itself, whatever commas it holds."""
    items = listed(cell, mappings=True)
    items = [] if cell in (None, "") else items if isinstance(items, list) else [items]
    if kind.within_text:
        return _spans_in(items)
    return [x if isinstance(x, dict) else {"number": x} if kind.numeric else {"choices": [x]} for x in items]


def _refuse_uploads(table: Table, texts: list[Any]) -> None:
    if texts and all(isinstance(text, str) and UPLOAD.fullmatch(text) for text in texts):
        raise TlkitError(
            f"{table.name} holds the addresses of files, such as {quoted(texts[0])}, and not their texts. Put each "
            'file\'s text in its place, or import the texts into Label Studio with valueType="text".'
        )
