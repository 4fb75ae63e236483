"""What is compared: the runs that a folder stands for, and their stored predictions."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tlkit.errors import TlkitError, listing
from tlkit.metrics.tallies import Row
from tlkit.reports.record import RECORD, best_folder, read_record
from tlkit.runs.contents import RUN_FOLDER
from tlkit.runs.summary import runs_in
from tlkit.tasks.table import TASKS


@dataclass(frozen=True)
class System:
    name: str
    folder: Path
    runs: list[Path]  # the folders that hold its predictions
    made_by: list[Path]  # those that say how it was trained, which are others where it has just been scored on --data
    is_scored_now: bool = False

    def by_seed(self, split: str) -> dict[int, list[Path]]:
        seeds = defaultdict(list)
        for run in self.runs:
            seeds[read_record(run).seed].append(run)
        if split != "dev" and any((match := RUN_FOLDER.fullmatch(run.name)) and match[1] for run in self.runs[1:]):
            raise TlkitError(f"{self.runs[0].parent} holds folds, which are compared on dev. Pass --split dev.")
        return seeds


def stored_system(name: str, folder: Path) -> System:
    return System(name, folder, runs := runs_of(folder), runs)


def runs_of(folder: Path) -> list[Path]:
    """A folder of seeds or folds stands for all of them, and any other summary for its best."""
    record, runs = read_record(folder), runs_in(folder)
    if runs and not runs[0].name.startswith("trial") and not record.task:
        return runs
    if not record:
        raise TlkitError(
            f"{folder} has no {RECORD}: it is not a run folder, or its run has not finished. "
            "Any other model is compared on --data FILE."
        )
    if record.tasks:
        raise TlkitError(f"{folder} holds runs for each of {listing(record.tasks)}. Name one of those folders.")
    if record.best:
        return runs_of(best_folder(folder, record))
    if record.task in TASKS and not TASKS[record.task].label_kind.has_labels:
        raise TlkitError(f"{folder} is a language model. Fine-tune it first, or use `tlkit adapt`.")
    return [folder]


def only_set(run: Path) -> str | None:
    """Return the name of the one set in a folder from `evaluate`. That was a guess, so it stands for any split."""
    record = read_record(run)
    return next(iter(record.data)) if record.scoring and len(record.data) == 1 else None


def read_predictions(run: Path, split: str) -> list[Row]:
    path = run / "predictions" / f"{only_set(run) or split}.jsonl"
    try:
        with path.open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]
    except (OSError, ValueError) as error:
        raise TlkitError(f"{path} is missing or damaged: {error}") from error
