"""The summary at the top of a job of several runs."""

from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from tlkit.config.recipes import RECIPE, recipe_text, stored_values
from tlkit.data.splits.folders import in_natural_order
from tlkit.files import final_path, read_json
from tlkit.metrics.criterion import Criterion
from tlkit.reports.card import command_line, fact_rows, origin, summary_card
from tlkit.reports.pages import REPORT, Section, report_page
from tlkit.reports.record import METRICS, RECORD, ModelName, Record, read_record, write_record
from tlkit.reports.summaries import mean_rows, run_rows
from tlkit.reports.tables import OF_ONE_CLASS, OTHER_RANKINGS
from tlkit.runs.contents import RUN_FOLDER
from tlkit.runs.folder import summary_folder
from tlkit.tasks.base.task import Task

BEST_RECIPE = "best.yaml"


def runs_in(folder: Path) -> list[Path]:
    """List the finished runs in a folder, by seed and then by fold."""
    matches = {path.parent: RUN_FOLDER.fullmatch(path.parent.name) for path in folder.glob(f"*/{RECORD}")}
    order = {path: (int(match[2]), int(match[1] or 0)) for path, match in matches.items() if match}
    return sorted(order, key=order.__getitem__)


def best_of(scores: dict[str, float], criterion: Criterion) -> str:
    return max(scores, key=lambda name: criterion.merit(scores[name]))


def choosing_score(dev: dict[str, Any], name: str) -> float:
    """Return the dev score that runs are chosen by: that of the unseen rows, where there are both kinds."""
    return dev.get("unseen", {}).get(name, dev[name])


def about_class(scores: dict[str, Any], positive: str | None) -> dict[str, Any]:
    """Return a split's scores with `f1`, `precision` and `recall` of this class, if they were of another."""
    if positive is None or scores.get("positive_label", positive) == positive:
        return scores
    own = scores["by_class"].get(positive, {})
    intervals = {name: x for name, x in scores.get("intervals", {}).items() if name not in OF_ONE_CLASS}
    return (
        scores
        | {name: own.get(name, 0.0) for name in OF_ONE_CLASS}
        | {"positive_label": positive, "intervals": intervals}
    )


def means_of(runs: list[Path]) -> tuple[str, dict[str, Any]]:
    """Return the name of the best run on dev, and the metrics of all."""
    criterion = Criterion.stored(read_record(runs[0]).training)
    stored = {run.name: read_json(run / METRICS) for run in runs}
    baselines = [scores.pop("baselines") for scores in stored.values() if "baselines" in scores]
    first: dict[str, Any] = next(iter(stored[runs[0].name].values()), {})
    name, positive = criterion.name, first.get("positive_label")
    metrics = {run: {split: about_class(x, positive) for split, x in scores.items()} for run, scores in stored.items()}
    on_dev = {run: choosing_score(scores["dev"], name) for run, scores in metrics.items() if "dev" in scores}
    best = best_of(on_dev, criterion) if on_dev else runs[0].name  # Test never chooses.
    means: dict[str, Any] = {}
    spreads: dict[str, Any] = {}
    for split in metrics[best]:
        scored = {run: scores[split] for run, scores in metrics.items() if split in scores}
        means[split], spreads[split] = _averaged(scored, by_fold=split == "dev")
        if any("unseen" in scores for scores in scored.values()):
            unseen = {run: scores.get("unseen", scores) for run, scores in scored.items()}
            means[split]["unseen"], spreads[split]["unseen"] = _averaged(unseen, by_fold=split == "dev")
    if baselines:  # Folds each have their own.
        means["baselines"] = {
            split: {
                kind: _averaged({str(at): x[split][kind] for at, x in enumerate(baselines)}, False)[0] for kind in both
            }
            for split, both in baselines[0].items()
        }
    return best, {**means, "std": spreads, "runs": metrics, "best": best, "best_by": name}


def _averaged(runs: dict[str, dict[str, Any]], by_fold: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the means and the standard deviations of one split's scores. With `by_fold`, folds make one whole."""
    first, scored = next(iter(runs.values())), runs.values()
    # A run from an earlier release may lack a score, and a mean of only some runs would mislead.
    numbers = [name for name in first if all(isinstance(scores.get(name), float) for scores in scored)]
    columns = {name: [scores[name] for scores in scored] for name in numbers}
    parts = {run.partition("seed")[0] if by_fold else "": scores["examples"] for run, scores in runs.items()}
    means: dict[str, Any] = {name: fmean(values) for name, values in columns.items()}
    means |= {"examples": sum(parts.values())} | {name: first[name] for name in first.keys() & {"positive_label"}}
    # Seeds share their rows, so more of them make it no narrower. Folds each bring rows of their own.
    intervals = {
        name: [
            means[name] + (fmean(x["intervals"][name][end] for x in scored) - means[name]) / len(parts) ** 0.5
            for end in (0, 1)
        ]
        for name in numbers
        if all(name in scores.get("intervals", ()) for scores in scored)
    }
    means |= {"intervals": intervals} if intervals else {}
    spreads: dict[str, Any] = {name: stdev(values) if len(values) > 1 else None for name, values in columns.items()}
    for name in (name for name in OTHER_RANKINGS if name in first):
        inner = {run: scores[name] | {"examples": scores["examples"]} for run, scores in runs.items()}
        means[name], spreads[name] = _averaged(inner, by_fold)
    return means, spreads


def with_seeds(settings: Any, seeds: list[int]) -> Any:
    """Return the settings that make all these runs, whichever call this is."""
    in_a_row = seeds == list(range(seeds[0], seeds[-1] + 1))
    return settings.model_copy(update={"seed": seeds[0], "seeds": len(seeds)} if in_a_row else {})


def write_summary(
    staging: Path,
    task: type[Task],
    best: str,
    metrics: dict[str, Any],
    sections: list[Section],
    command: str,
    settings: Any,
    left_out: Any = (),
    base: ModelName | None = None,
) -> None:
    """Write a summary's files.

    `best` is the run that the summary opens as. The recipe lacks `left_out`. `base` is the first model.
    """
    folder = staging.parent
    record, name = read_record(folder / best), final_path(folder).name
    record.base_model, record.notes = base or record.base_model, settings.notes or []
    write_record(staging, Record(best=Path(best).parts[0]), metrics)
    values = {key: value for key, value in stored_values(settings, folder).items() if key not in left_out}
    (staging / RECIPE).write_text(recipe_text(command, values), encoding="utf-8")
    lead = f"{origin(record)} This folder opens as {best}, {'the best on dev' if 'dev' in metrics else 'the first'}."
    last = [
        Section("The best run", tables=[fact_rows(record, task.report)]),
        Section("Command", command=command_line(command, settings, left_out)),
    ]
    (staging / "README.md").write_text(
        summary_card(name, lead, sections + last, record, metrics, task.report), encoding="utf-8"
    )
    below = in_natural_order([path.parent for depth in (1, 2) for path in folder.glob("[!.]*/" * depth + REPORT)])
    reports = [path.relative_to(folder).as_posix() for path in below]
    last.append(Section("Each run's report", runs=reports))
    (staging / REPORT).write_text(report_page(name, lead, sections + last), encoding="utf-8")


def collapsed(runs: list[Path], top: Path) -> list[str]:
    names = [run.relative_to(top).as_posix() for run in runs if read_record(run).collapse]
    return [f"These runs collapsed, and count in the means: {', '.join(names)}."] if names else []


def summarise(
    folder: Path, task: type[Task], command: str, settings: Any, more: Any = lambda metrics: {}
) -> dict[str, Any]:
    """Sum up the seeds or folds in `folder`. `more` gives further metrics from those."""
    with summary_folder(folder) as staging:
        runs = runs_in(folder)
        best, metrics = means_of(runs)
        metrics |= more(metrics)
        records = {run.name: read_record(run) for run in runs}
        seconds = {name: record.training.seconds for name, record in records.items()}
        settings = with_seeds(settings, sorted({record.seed for record in records.values()}))
        sections = [
            Section("Scores", collapsed(runs, folder), [mean_rows(metrics)]),
            Section("Runs", tables=[run_rows(metrics, seconds)]),
        ]
        write_summary(staging, task, best, metrics, sections, command, settings)
    return metrics
