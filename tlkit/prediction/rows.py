"""The predictions that a run or an evaluation stores, each beside its gold label."""

from pathlib import Path
from typing import Any

from tlkit.data.examples import Split
from tlkit.data.splits.groups import document_numbers
from tlkit.files import json_line
from tlkit.metrics.tallies import Row


def stored_rows(split: Split, predictions: list[dict[str, Any]]) -> list[Row]:
    rows, documents = [], document_numbers(split)
    for at, (example, prediction) in enumerate(zip(split, predictions, strict=True)):
        known = {"gold": prediction.get("gold", example.label), "document": documents and documents[at]}
        rows.append(example.origin | prediction | {key: value for key, value in known.items() if value is not None})
    return rows


def write_predictions(staging: Path, name: str, split: Split, predictions: list[dict[str, Any]]) -> list[Row]:
    rows = stored_rows(split, predictions)
    (staging / "predictions").mkdir(exist_ok=True)
    with (staging / "predictions" / f"{name}.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(map(json_line, rows))
    return rows
