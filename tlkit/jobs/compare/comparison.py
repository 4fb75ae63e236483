"""Setting systems against the first, on the rows and the labels that all of them share."""

from collections import Counter
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.files import read_json
from tlkit.jobs.compare.systems import System, only_set, read_predictions, stored_system
from tlkit.metrics.intervals import difference_interval
from tlkit.metrics.tallies import Row, Tally
from tlkit.reports.record import METRICS, Record, TrainingFacts, read_record
from tlkit.reports.summaries import BETTER, UNCLEAR, WORSE
from tlkit.runs.summary import about_class, collapsed
from tlkit.tasks.base.task import Task
from tlkit.tasks.table import FOR_COMPARING, TASKS, is_packaged, recorded_task

Key = tuple[bytes, int]  # a digest of an example with its label, and which of its copies this is


def comparison(
    folders: dict[str, Path], split: str | None = None, score: str | None = None, own_task: Any = None
) -> dict[str, Any]:
    return Compared([stored_system(*entry) for entry in folders.items()], split, score, own_task).result()


def _work(record: Record) -> TrainingFacts:
    """Return a run's training or, in a folder from `evaluate`, its scoring."""
    return record.scoring or record.training


def _known_task(record: Record) -> type[Task] | None:
    return recorded_task(record, "", FOR_COMPARING) if is_packaged(record.task_class) else TASKS.get(record.task)


def check_one_task(records: dict[Path, Record], own_task: Any) -> dict[Path, type[Task]]:
    """Return each run's task, or refuse runs whose answers can't be compared."""
    if not records:
        return {}
    first = next(iter(records))
    task = recorded_task(records[first], first, FOR_COMPARING, own_task)
    tasks = {run: task if x.task == task.name else _known_task(x) for run, x in records.items()}
    for run, other in tasks.items():
        if other is not task and not (other and task.scoring.answers and other.scoring.answers == task.scoring.answers):
            raise TlkitError(f"{first} is for the task {task.name}, and {run} for {records[run].task}.")
    return {run: other or task for run, other in tasks.items()}


def _blind_to(task: Any, labels: set[str]) -> type[Task]:
    """Return a task that scores as if neither the predictions nor the gold data had these labels."""

    def items(_: Any, row: Row) -> Any:
        return tuple({item for item in side if item.label not in labels} for side in task.items(row))

    return type(task.__name__, (task,), {"items": classmethod(items), "__module__": task.__module__})


@dataclass(frozen=True)
class Sample:
    """One seed's predictions for the shared rows, in an order that is not their file's. Its folds make one whole."""

    task: type[Task]
    runs: list[Path]
    places: list[tuple[int, int]]  # of each row: its run, and its line there
    tally: Tally
    errors: np.ndarray  # the size of each row's, which is NaN for a right answer

    def rows(self, split: str) -> list[Row]:
        stored = [read_predictions(run, split) for run in self.runs]
        return [stored[run][line] for run, line in self.places]


class Compared:
    def __init__(self, systems: list[System], split: str | None, score: str | None, own_task: Any) -> None:
        self.systems, runs = systems, [run for system in systems for run in system.runs]
        self._metrics = metrics = {run: read_json(run / METRICS) for run in runs}
        records, first = {run: read_record(run) for run in runs}, runs[0]
        self._tasks, self._left_out, self._notes = check_one_task(records, own_task), set[str](), list[str]()
        self.task, self.split = self._tasks[first], split or self._likeliest_split(runs)
        for run in (run for run in runs if self.split not in metrics[run] and not only_set(run)):
            raise TlkitError(
                f"{run} was not scored on {quoted(self.split)}, only on {listing(metrics[run]) or 'nothing'}. "
                "To score each model now, give --data FILE."
            )
        self._positive = metrics[first][only_set(first) or self.split].get("positive_label")
        self._leave_out_unshared_labels(records)
        self.samples = self._shared_samples()
        known = next(iter(self.samples[0].values())).tally.scores()
        best_by = _work(read_record(systems[0].made_by[0])).best_by
        self.score = score or (best_by if best_by in known else next(iter(known)))  # that of a --metric is not
        if self.score not in known:
            raise TlkitError(
                f"Runs can't be compared by {quoted(score)}. Give --by one of {listing(known)}."
                f"{suggestion(self.score, known)}"
            )

    def _likeliest_split(self, runs: list[Path]) -> str:
        """Return test where all have it, unless a folder from `evaluate` has more rows of dev."""
        scored, others = ([run for run in runs if bool(only_set(run)) == is_scored] for is_scored in (True, False))
        if not others:
            return str(only_set(scored[0]))
        if not all("test" in self._metrics[run] and not run.name.startswith("fold") for run in others):
            return "dev"
        if not scored or "dev" not in self._metrics[others[0]]:
            return "test"
        rows = self._keyed(scored[:1], "test").keys()
        return max(("test", "dev"), key=lambda split: len(rows & self._keyed(others[:1], split).keys()))

    def _leave_out_unshared_labels(self, records: dict[Path, Record]) -> None:
        """Say which labels some system lacks. Where a row has several, ignore those, unless all were scored alike."""
        kind = self.task.label_kind
        sets = [
            self._tasks[run].label_space.renamable(x.labels) for run, x in records.items() if x.labels and kind.named
        ]
        if not sets or not set.intersection(*sets) or not (others := set.union(*sets) - set.intersection(*sets)):
            return
        if (kind.several or kind.entities) and hasattr(self.task, "items"):
            rows = {
                frozenset(self._keyed(next(iter(x.by_seed(self.split).values())), self.split)) for x in self.systems
            }
            if len(rows) > 1 or self.systems[0].is_scored_now:
                self._left_out, self._tasks = others, {run: _blind_to(x, others) for run, x in self._tasks.items()}
        self._notes.append(f"Not every model has the labels {listing(sorted(others))}.")
        self._notes[-1] += " Those are left out." * bool(self._left_out)

    def _keyed(self, runs: list[Path], split: str) -> dict[Key, tuple[int, int]]:
        task: Any = self._tasks[runs[0]]
        copies, places = Counter[bytes](), {}
        for at, run in enumerate(runs):
            for line, row in enumerate(read_predictions(run, split)):
                key = task.scoring.example_key(row)
                if self._left_out:  # The key ends in the gold labels, or in entities that each start with their type.
                    key[-1] = [x for x in key[-1] if (x if isinstance(x, str) else x[0]) not in self._left_out]
                copies[digest := blake2b(ascii(key).encode(), digest_size=12).digest()] += 1
                places[digest, copies[digest]] = at, line
        return places

    def _shared_samples(self) -> list[dict[int, Sample]]:
        seeds = [system.by_seed(self.split) for system in self.systems]
        keyed = [{seed: self._keyed(runs, self.split) for seed, runs in own.items()} for own in seeds]
        self._shared = sorted(set.intersection(*(set(places) for own in keyed for places in own.values())))
        sizes = {system.name: max(map(len, own.values())) for system, own in zip(self.systems, keyed, strict=True)}
        counts = ", ".join(f"{name} has {size:,}" for name, size in sizes.items())
        if not self._shared:
            raise TlkitError(
                f"The runs were scored on different {self.split} data: {counts}, and no row has the same text and "
                "label in all. To score each model on one file, give --data FILE."
            )
        if len(self._shared) < max(sizes.values()):
            self._notes.append(
                f"This is on the {len(self._shared):,} rows that have the same text and label for all, where {counts}."
            )
        self._units: np.ndarray | None = None
        return [
            {seed: self._sample(own[seed], [places[seed][key] for key in self._shared]) for seed in own}
            for own, places in zip(seeds, keyed, strict=True)
        ]

    def _sample(self, runs: list[Path], places: list[tuple[int, int]]) -> Sample:
        task, stored = self._tasks[runs[0]], [read_predictions(run, self.split) for run in runs]
        rows = [stored[run][line] for run, line in places]
        if self._units is None:
            units: dict[Any, int] = {}
            own = ((places[at][0], row["document"]) if "document" in row else at for at, row in enumerate(rows))
            self._units = np.array([units.setdefault(place, len(units)) for place in own])
        errors = np.array([task.report.error_size(row) for row in rows], float)
        return Sample(task, runs, places, task.tally(rows, self._positive), errors)

    def changes(self, at: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that a system fixed and those that it broke, the largest change first.

        A row is wrong if most seeds get it wrong. Where every answer is off by some amount, none is either.
        """
        before, after = (np.array([x.errors for x in self.samples[own].values()]) for own in (0, at))
        was, now = (np.isfinite(errors).mean(0) > 0.5 for errors in (before, after))
        gain = np.nan_to_num(before).mean(0) - np.nan_to_num(after).mean(0)
        order = np.argsort(-np.abs(gain), kind="stable")
        if was.all() and now.all() and self.task.label_kind.numeric:
            return order[gain[order] > 0], order[gain[order] < 0]
        return order[(was & ~now)[order]], order[(now & ~was)[order]]

    def result(self) -> dict[str, Any]:
        rows, score = [], self.score
        for at, (system, seeds) in enumerate(zip(self.systems, self.samples, strict=True)):
            scores = [sample.tally.scores()[score] for sample in seeds.values()]
            row = {"name": system.name, "seeds": list(seeds), "scores": scores, "mean": fmean(scores)}
            row["std"] = stdev(scores) if len(scores) > 1 else None
            dev: list[Any] = [
                about_class(self._metrics[x].get("dev", {}), self._positive).get(score) for x in system.runs
            ]
            row["dev"] = None if None in dev else fmean(dev)
            row["minutes"] = sum(_work(read_record(run)).seconds for run in system.made_by) / len(seeds) / 60
            row["trained"] = not read_record(system.made_by[0]).scoring
            rows.append(row | self._against_first(at) if at else row)
        notes = [note for x in self.systems for note in collapsed(x.made_by, x.folder.parent)]
        named = {"split": self.split, "score": score} | ({"positive_label": self._positive} if self._positive else {})
        chose = self.split == "dev" and any(read_record(run).training.history for x in self.systems for run in x.runs)
        return named | {
            "examples": len(self._shared),
            "systems": rows,
            "dev_chose": chose,
            "notes": self._notes + notes,
        }

    def _against_first(self, at: int) -> dict[str, Any]:
        (base, other), score = (self.samples[0], self.samples[at]), self.score
        first, second = ([seeds[seed].tally for seed in sorted(seeds)] for seeds in (base, other))
        low, high = difference_interval(first, second, score, paired=base.keys() == other.keys(), units=self._units)
        difference = fmean(x.scores()[score] for x in second) - fmean(x.scores()[score] for x in first)
        verdict = (
            UNCLEAR if low <= 0 <= high else BETTER if self.task.scoring.criterion(score).merit(low) > 0 else WORSE
        )
        fixed, broken = map(len, self.changes(at))
        return {"difference": difference, "interval": [low, high], "verdict": verdict, "fixed": fixed, "broken": broken}
