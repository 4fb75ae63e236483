"""The summary at the top of a job of several runs."""

import re
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from tlkit.config.recipes import recipe_text, stored_values
from tlkit.errors import TlkitError
from tlkit.files import MANIFEST, output_folder, read_json
from tlkit.metrics.intervals import LOWER_IS_BETTER
from tlkit.reports.card import command_line, fact_rows, origin, summary_card
from tlkit.reports.pages import REPORT, Section, report_page
from tlkit.reports.record import METRICS, RECORD, read_record, write_record
from tlkit.reports.summaries import mean_rows, run_rows

RUN_FOLDER = re.compile(r"(?:fold-(\d+)-)?(?:seed|trial)-(\d+)")
BEST_RECIPE = "best.yaml"
SUMMARY_FILES = [METRICS, REPORT, "README.md", "recipe.yaml"]


def runs_in(folder: Path) -> list[Path]:
    """The finished ones, by seed and then by fold."""
    found = {path.parent: RUN_FOLDER.fullmatch(path.parent.name) for path in folder.glob(f"*/{RECORD}")}
    order = {path: (int(match[2]), int(match[1] or 0)) for path, match in found.items() if match}
    return sorted(order, key=order.__getitem__)


def check_summary_folder(folder: Path) -> None:
    record = read_record(folder)
    if record and not record.keys() & {"tasks", "best"}:
        raise TlkitError(f"{folder} holds results that are not a summary of several runs. Choose another --out.")
    if not (folder / MANIFEST).exists() and (foreign := [name for name in SUMMARY_FILES if (folder / name).exists()]):
        raise TlkitError(f"{folder} holds a {foreign[0]} that tlkit did not write. Move it, or choose another --out.")


def best_of(scores: dict[str, float], name: str) -> str:
    return (min if name in LOWER_IS_BETTER else max)(scores, key=scores.__getitem__)


def means_of(runs: list[Path]) -> tuple[str, dict[str, Any]]:
    """The name of the best run on dev, and the metrics of all."""
    metrics, name = {run.name: read_json(run / METRICS) for run in runs}, read_record(runs[0])["training"]["best_by"]
    best = best_of({run: scores["dev"][name] for run, scores in metrics.items()}, name)
    means: dict[str, Any] = {}
    spreads: dict[str, Any] = {}
    for split, scores in metrics[best].items():
        scored = [run[split] for run in metrics.values() if split in run]
        # A run from an earlier release may lack a score, and a mean of only some runs would mislead.
        numbers = [x for x, value in scores.items() if isinstance(value, float) and all(x in run for run in scored)]
        columns = {name: [run[name] for run in scored] for name in numbers}
        # Folds' dev sets are parts of one whole.
        folds = {run.partition("seed")[0] if split == "dev" else "": x for run, x in metrics.items() if split in x}
        examples = sum(run[split]["examples"] for run in folds.values())
        means[split] = {name: fmean(values) for name, values in columns.items()} | {"examples": examples}
        spreads[split] = {name: stdev(values) if len(values) > 1 else None for name, values in columns.items()}
    return best, {**means, "std": spreads, "runs": metrics, "best": best, "best_by": name}


def summary_folder(folder: Path, *more: str) -> AbstractContextManager[Path]:
    return output_folder(folder, marker=RECORD, writes=[*SUMMARY_FILES, *more], overwrite=True)


def with_seeds(settings: Any, seeds: list[int]) -> Any:
    """The settings that make all these runs, whichever call this is."""
    in_a_row = seeds == list(range(seeds[0], seeds[-1] + 1))
    return settings.model_copy(update={"seed": seeds[0], "seeds": len(seeds)} if in_a_row else {})


def write_summary(
    staging: Path,
    best: str,
    metrics: dict[str, Any],
    sections: list[Section],
    command: str,
    settings: Any,
    left_out: Any = (),
    base: dict[str, Any] | None = None,
) -> None:
    """`best` is the run that the summary opens as. The recipe lacks `left_out`. `base` is the first model."""
    folder = staging.parent
    record, name = read_record(folder / best), folder.resolve().name
    record |= {"base_model": base or record["base_model"], "notes": settings.notes or []}
    write_record(staging, {"best": Path(best).parts[0]}, metrics)
    values = {key: value for key, value in stored_values(settings, folder).items() if key not in left_out}
    (staging / "recipe.yaml").write_text(recipe_text(command, values), encoding="utf-8")
    lead = f"{origin(record)} This folder opens as {best}, the best on dev."
    last = [
        Section("The best run", tables=[fact_rows(record)]),
        Section("Command", command=command_line(command, settings, left_out)),
    ]
    (staging / "README.md").write_text(summary_card(name, lead, sections + last, record), encoding="utf-8")
    below = sorted((path.parent for depth in (1, 2) for path in folder.glob("[!.]*/" * depth + REPORT)), key=_natural)
    reports = [path.relative_to(folder).as_posix() for path in below]
    last.append(Section("Each run's report", runs=reports))
    (staging / REPORT).write_text(report_page(name, lead, sections + last), encoding="utf-8")


def _natural(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(10), path.as_posix())


def collapsed(runs: list[Path], top: Path) -> list[str]:
    names = [run.relative_to(top).as_posix() for run in runs if read_record(run).get("collapse")]
    return [f"These runs collapsed, and count in the means: {', '.join(names)}."] if names else []


def summarise(folder: Path, command: str, settings: Any, more: Any = lambda metrics: {}) -> dict[str, Any]:
    """Sum up the seeds or folds in `folder`. `more` gives further metrics from those."""
    with summary_folder(folder) as staging:
        runs = runs_in(folder)
        best, metrics = means_of(runs)
        metrics |= more(metrics)
        records = {run.name: read_record(run) for run in runs}
        seconds = {name: record["training"]["seconds"] for name, record in records.items()}
        settings = with_seeds(settings, sorted({record["seed"] for record in records.values()}))
        sections = [
            Section("Scores", collapsed(runs, folder), [mean_rows(metrics)]),
            Section("Runs", tables=[run_rows(metrics, seconds)]),
        ]
        write_summary(staging, best, metrics, sections, command, settings)
    return metrics
