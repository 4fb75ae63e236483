"""`tlkit compare`."""

import json
import os
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from tlkit.config.experiments import CompareSettings
from tlkit.data.formats.writers import write_delimited
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.files import atomic_file, read_json
from tlkit.jobs.signatures import with_settings
from tlkit.metrics.criterion import Criterion
from tlkit.metrics.intervals import difference_interval
from tlkit.metrics.tallies import Row, Tally
from tlkit.reports.card import escaped, markdown_table
from tlkit.reports.latex import latex_table
from tlkit.reports.pages import Section, report_page
from tlkit.reports.record import METRICS, RECORD, Record, TrainingFacts, best_folder, read_record
from tlkit.reports.results import Comparison
from tlkit.reports.summaries import BETTER, UNCLEAR, WORSE, comparison_records, comparison_rows, verdicts
from tlkit.runs.contents import RUN_FOLDER
from tlkit.runs.folder import result_file, write_page
from tlkit.runs.summary import about_class, collapsed, runs_in
from tlkit.tasks.base.task import Task
from tlkit.tasks.table import FOR_COMPARING, TASKS, is_packaged, recorded_task


@with_settings("compare")
def compare(*runs: str | os.PathLike[str], **flags: Any) -> Comparison:
    """Say whether runs differ by more than examples and seeds explain. The others are set against the first."""
    listed = runs[0] if len(runs) == 1 else list(runs)
    settings = CompareSettings.parse({**({"runs": listed} if runs else {}), **flags})
    if settings.out and settings.out.suffix.lower() not in WRITERS:
        raise TlkitError(f"--out {settings.out} should end in .html, .md, .csv or .tex.")
    folders = [Path(run) for run in settings.runs]
    if len(folders) < 2:
        raise TlkitError("Name at least two run folders.")
    with result_file(settings.out, settings, overwrite=settings.overwrite) if settings.out else nullcontext():
        named = dict(zip(_names(folders), folders, strict=True))
        result = Comparison(comparison(named, settings.split, settings.by, settings.task))
        if settings.out:
            WRITERS[settings.out.suffix.lower()](settings.out, result)
    return result


def _write_html(path: Path, result: Comparison) -> None:
    write_page(path, report_page("Comparison", f"On {result['examples']:,} examples.", [comparison_section(result)]))


def _write_markdown(path: Path, result: Comparison) -> None:
    write_page(path, "\n\n".join([markdown_table(comparison_rows(result)), *map(escaped, result.notes())]) + "\n")


def _write_latex(path: Path, result: Comparison) -> None:
    caption = " ".join([f"On {result['examples']:,} examples.", *result.notes()])
    write_page(path, latex_table(comparison_rows(result), caption))


def _write_csv(path: Path, result: Comparison) -> None:
    with atomic_file(path) as partial:
        write_delimited(partial, lambda: comparison_records(result))


WRITERS = {".html": _write_html, ".htm": _write_html, ".md": _write_markdown, ".csv": _write_csv, ".tex": _write_latex}


def _names(folders: list[Path]) -> list[str]:
    """Return the shortest ends of their paths that tell them apart."""
    parts = [folder.resolve().parts for folder in folders]
    if len(set(parts)) < len(parts):
        raise TlkitError("A folder is named twice.")
    depth = next(n for n in range(1, max(map(len, parts)) + 1) if len({x[-n:] for x in parts}) == len(parts))
    return ["/".join(x[-depth:]) for x in parts]


def comparison_section(compared: dict[str, Any], titles: dict[str, str] | None = None) -> Section:
    from tlkit.reports.curves import comparison_plot

    return Section("Verdict", verdicts(compared, titles), [comparison_rows(compared)], comparison_plot(compared))


def _runs(folder: Path) -> list[Path]:
    """A folder of seeds or folds stands for all of them, and any other summary for its best."""
    record, runs = read_record(folder), runs_in(folder)
    if runs and not runs[0].name.startswith("trial") and not record.task:
        return runs
    if not record:
        raise TlkitError(f"{folder} has no {RECORD}: it is not a run folder, or its run has not finished.")
    if record.tasks:
        raise TlkitError(f"{folder} holds runs for each of {listing(record.tasks)}. Name one of those folders.")
    if record.best:
        return _runs(best_folder(folder, record))
    if record.task in TASKS and not TASKS[record.task].label_kind.has_labels:
        raise TlkitError(f"{folder} is a language model. Fine-tune it first, or use `tlkit adapt`.")
    return [folder]


def _work(record: Record) -> TrainingFacts:
    """Return a run's training or, in a folder from `evaluate`, its scoring."""
    return record.scoring or record.training


def _rows(run: Path, split: str) -> list[Row]:
    path = run / "predictions" / f"{split}.jsonl"
    try:
        with path.open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]
    except (OSError, ValueError) as error:
        raise TlkitError(f"{path} is missing or damaged: {error}") from error


def _key(task: type[Task], row: Row) -> bytes:
    return blake2b(ascii(task.scoring.example_key(row)).encode(), digest_size=12).digest()


@dataclass(frozen=True)
class _Sample:
    """One seed's predictions, in an order that does not depend on their file's. Its folds make one whole."""

    name: Path
    keys: list[bytes]
    units: np.ndarray
    tally: Tally

    @classmethod
    def of(cls, runs: list[Path], split: str, task: type[Task], positive: str | None) -> "_Sample":
        rows = sorted(
            ((_key(task, row), at, row) for at, run in enumerate(runs) for row in _rows(run, split)), key=lambda x: x[0]
        )
        units: dict[Any, int] = {}
        places = ((run, row["document"]) if "document" in row else at for at, (_, run, row) in enumerate(rows))
        numbers = np.array([units.setdefault(place, len(units)) for place in places])
        return cls(runs[0], [key for key, _, _ in rows], numbers, task.tally([row for _, _, row in rows], positive))


def _by_seed(runs: list[Path], split: str) -> dict[int, list[Path]]:
    seeds = defaultdict(list)
    for run in runs:
        seeds[read_record(run).seed].append(run)
    if split != "dev" and any((match := RUN_FOLDER.fullmatch(run.name)) and match[1] for run in runs[1:]):
        raise TlkitError(f"{runs[0].parent} holds folds, which are compared on dev. Pass --split dev.")
    return seeds


def comparison(
    folders: dict[str, Path], split: str | None = None, score: str | None = None, own_task: Any = None
) -> dict[str, Any]:
    """Compare each system with the first."""
    systems = {name: _runs(folder) for name, folder in folders.items()}
    metrics = {run: read_json(run / METRICS) for runs in systems.values() for run in runs}
    records, first = {run: read_record(run) for run in metrics}, next(iter(metrics))
    split = split or (
        "test" if all("test" in x and not run.name.startswith("fold") for run, x in metrics.items()) else "dev"
    )
    task = recorded_task(records[first], first, FOR_COMPARING, own_task)
    tasks = {run: task if x.task == task.name else _known_task(x) for run, x in records.items()}
    for run, other in tasks.items():
        if other is not task and not (other and task.scoring.answers and other.scoring.answers == task.scoring.answers):
            raise TlkitError(f"{first} is for the task {task.name}, and {run} for {records[run].task}.")
        if split not in metrics[run]:
            raise TlkitError(f"{run} was not scored on {quoted(split)}, only on {listing(metrics[run])}.")
    positive = metrics[first][split].get("positive_label")
    samples = {
        name: {
            seed: _Sample.of(folds, split, tasks[folds[0]] or task, positive)
            for seed, folds in _by_seed(runs, split).items()
        }
        for name, runs in systems.items()
    }
    base = next(iter(samples.values()))
    reference = next(iter(base.values()))
    for sample in (sample for seeds in samples.values() for sample in seeds.values()):
        _check_same_data(reference, sample, split)
    known, best_by = reference.tally.scores(), _work(records[first]).best_by
    score = score or (best_by if best_by in known else next(iter(known)))  # that of a --metric is not
    if score not in known:
        raise TlkitError(
            f"Runs can't be compared by {quoted(score)}. Give --by one of {listing(known)}.{suggestion(score, known)}"
        )
    rows = []
    for name, seeds in samples.items():
        scores = [sample.tally.scores()[score] for sample in seeds.values()]
        row = {"name": name, "seeds": list(seeds), "scores": scores, "mean": fmean(scores)}
        row["std"] = stdev(scores) if len(scores) > 1 else None
        on_dev: list[Any] = [about_class(metrics[run].get("dev", {}), positive).get(score) for run in systems[name]]
        row["dev"] = None if None in on_dev else fmean(on_dev)
        row["minutes"] = sum(_work(records[run]).seconds for run in systems[name]) / len(seeds) / 60
        row["trained"] = not records[systems[name][0]].scoring
        rows.append(
            row if seeds is base else row | _against(base, seeds, task.scoring.criterion(score), reference.units)
        )
    notes = [note for name, runs in systems.items() for note in collapsed(runs, folders[name].parent)]
    named = {"split": split, "score": score} | ({"positive_label": positive} if positive else {})
    return named | {"examples": len(reference.keys), "systems": rows, "notes": notes}


def _known_task(record: Record) -> type[Task] | None:
    return recorded_task(record, "", FOR_COMPARING) if is_packaged(record.task_class) else TASKS.get(record.task)


def _check_same_data(first: _Sample, other: _Sample, split: str) -> None:
    if first.keys != other.keys:
        held_out = split == "dev" and all(read_record(x.name).held_out for x in (first, other))
        remedy = " Train both with one --dev file, or both with --refit or --no-refit." if held_out else ""
        raise TlkitError(
            f"{first.name} and {other.name} were scored on different {split} data: {len(first.keys):,} and "
            f"{len(other.keys):,} examples, of which {len(set(first.keys) & set(other.keys)):,} "
            f"have the same text and label.{remedy}"
        )


def _against(
    base: dict[int, _Sample], other: dict[int, _Sample], criterion: Criterion, units: np.ndarray
) -> dict[str, Any]:
    score = criterion.name
    first, second = ([seeds[seed].tally for seed in sorted(seeds)] for seeds in (base, other))
    low, high = difference_interval(first, second, score, paired=base.keys() == other.keys(), units=units)
    difference = fmean(x.scores()[score] for x in second) - fmean(x.scores()[score] for x in first)
    verdict = UNCLEAR if low <= 0 <= high else BETTER if criterion.merit(low) > 0 else WORSE
    return {"difference": difference, "interval": [low, high], "verdict": verdict}
