"""What a run and its ancestors were trained on. It is stored as hashes, in a file that never leaves the folder."""

import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.config.fields import combined
from tlkit.config.recipes import map_locations, read_stored_recipe, resolver
from tlkit.config.training import FinetuneSettings, LabelledSettings
from tlkit.console import silently
from tlkit.data.examples import Example, Split
from tlkit.data.splits.seen import NOTHING, Seen
from tlkit.errors import TlkitError
from tlkit.models.stored import StoredModel
from tlkit.reports.record import Record, model_folder, read_record
from tlkit.runs.commands import settings_class
from tlkit.tasks.base.task import Task
from tlkit.tasks.table import TASKS
from tlkit.training.splits import read_splits

TRAINED_ON = "trained-on.npz"
TRAINED_HEADS = ("sequence", "token", "span", "multiple_choice")  # Someone has trained these on labelled rows.
MOST_ANCESTORS = 20


@dataclass(frozen=True)
class Lineage:
    """Labelled rows are kept apart from pretraining text and self-labelled text, which give no label away."""

    labelled: Seen = NOTHING
    unlabelled: Seen = NOTHING
    doubt: str = ""  # what can't be known, as a sentence

    def __or__(self, other: "Lineage") -> "Lineage":
        return Lineage(self.labelled | other.labelled, self.unlabelled | other.unlabelled, self.doubt or other.doubt)

    def after(self, train: Split, *, has_labels: bool) -> "Lineage":
        """Return the lineage of a model that has gone on to be trained on `train`."""
        if not has_labels:
            return self | Lineage(unlabelled=Seen.of(train))
        return self | Lineage(Seen.of(train, self_labelled=False), Seen.of(train, self_labelled=True))

    def write(self, folder: Path) -> None:
        arrays = {"labelled": self.labelled.hashes, "unlabelled": self.unlabelled.hashes}
        np.savez(folder / TRAINED_ON, allow_pickle=False, is_whole=not self.doubt, **arrays)


def lineage_of(model: StoredModel) -> Lineage:
    if model.record.task and Path(model.name).is_dir() and (found := _of_run(Path(model.name), MOST_ANCESTORS)):
        return found
    task = TASKS.get(model.record.task)
    has_labels = task.label_kind.has_labels if task else model.head in TRAINED_HEADS or bool(model.record)
    return _unknown(model.name) if has_labels else Lineage()


def _unknown(name: object) -> Lineage:
    return Lineage(doubt=f"{name} does not say which rows it was trained on.")


def _of_run(folder: Path, ancestors: int) -> Lineage | None:
    try:
        with np.load(folder / TRAINED_ON) as stored:
            doubt = "" if stored["is_whole"] else f"{folder} comes from a model whose training rows are not known."
            return Lineage(Seen(stored["labelled"]), Seen(stored["unlabelled"]), doubt)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        pass
    try:
        with silently(True):
            return _from_recipe(folder, ancestors)
    except (TlkitError, OSError, ValueError, KeyError):
        return None


def _from_recipe(folder: Path, ancestors: int) -> Lineage | None:
    """Work out what a run without that file was trained on, from the local files that its recipe names."""
    record = read_record(folder)
    if not (task := TASKS.get(record.task)) or task.training.trains_vectors:
        return None
    values = _stored_settings(folder, task)
    lineage = _of_training_file(folder, record, task, values) if task.label_kind.has_labels else Lineage()
    for parent in (Path(values[name]) for name in ("model", "teacher") if values.get(name) and ancestors):
        if parent.is_dir() and read_record(parent):
            lineage |= _of_run(model_folder(parent), ancestors - 1) or _unknown(parent)
    return lineage


def _stored_settings(folder: Path, task: type[Task]) -> dict[str, Any]:
    schema = settings_class("finetune", task) if task.label_kind.has_labels else FinetuneSettings
    return map_locations(schema, read_stored_recipe(folder, schema), resolver(folder))


def training_file(folder: Path, task: type[Task]) -> Split | None:
    """Read a run's training data as it is now, if its recipe names local files that are still there."""
    values = _stored_settings(folder, task)
    sources = values.get("train") or values.get("data")
    if not sources or not all(Path(x).exists() for x in (sources if isinstance(sources, list) else [sources])):
        return None
    reading = combined(task.training.DataOptions, LabelledSettings)
    wanted = {name: x for name, x in values.items() if name in reading.model_fields and not name.startswith("test")}
    return read_splits(task, reading.parse(wanted), test=False)[1]["train"]  # type: ignore[arg-type]


def _of_training_file(folder: Path, record: Record, task: type[Task], values: dict[str, Any]) -> Lineage:
    """The file may have grown since. A row with a label that the run lacks is new, and its dev rows were held out."""
    if (train := training_file(folder, task)) is None:
        return _unknown(folder)
    known = task.label_space.renamable(record.labels)
    rows = [example for example in train if set(task.label_space.names(example)) <= known]
    seen, held = Seen.of(replace(train, read=lambda: rows)), list[Example]()
    if (record.held_out or values.get("folds")) and record.training.pilot_seconds is None and "dev" in record.data:
        with (folder / "predictions" / "dev.jsonl").open(encoding="utf-8") as lines:
            held = list(map(_asked, map(json.loads, lines)))
    has_changed = len(rows) != record.data["train"].examples + len(held) and not values.get("teacher")
    doubt = (
        f"{train.name} has changed since {folder} was trained on it, so every row that the model could have "
        "been trained on counts as seen."
    )
    return Lineage(seen - Seen.of(replace(train, read=lambda: held)), doubt=doubt * has_changed)


def _asked(row: dict[str, Any]) -> Example:
    text = row.get("text", row.get("question", " ".join(row.get("words", []))))
    return Example(text, row.get("pair", row.get("context")), choices=row.get("choices"))
