"""`tlkit glue`."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml

from tlkit.config.fields import flag
from tlkit.config.recipes import MANNER, stored_values
from tlkit.config.settings import GlueSettings
from tlkit.console import say, warn
from tlkit.data.glue import GLUE, read_glue
from tlkit.engine.team import current_team
from tlkit.errors import TlkitError, quoted
from tlkit.files import locked, read_json
from tlkit.jobs.census import census
from tlkit.jobs.finetune import prepare
from tlkit.jobs.fit import fit
from tlkit.jobs.launch import launch
from tlkit.reports.record import METRICS, RECORD, Run, read_record, write_record
from tlkit.tasks.classify import Classify
from tlkit.tasks.regress import Regress

NOT_AVERAGED = "wnli"  # as in the BERT paper: its dev set is adversarial to its training set
# Runs that differ only in these can be summed up together.
MAY_DIFFER = {"seed", *MANNER}


def glue(**flags: Any) -> Run:
    """Fine-tune and score on GLUE tasks, skipping those that are finished. The keywords are the flags."""
    settings = GlueSettings.parse(flags)
    if settings.tasks is None and not isinstance(settings.data, str):
        raise TlkitError("Data in memory is for one task. Name it with `tasks`.")
    if settings.push_to_hub and len(settings.tasks or GLUE) > 1:
        raise TlkitError("--push-to-hub uploads one model. Name one task with --tasks.")
    return launch(_glue, settings)


def _glue(settings: GlueSettings) -> Run:
    team = current_team()
    with locked(settings.out) if team.writes else nullcontext():
        names: list[Any] = settings.tasks or list(GLUE)
        runs = {name: settings.model_copy(update={"tasks": [name]}) for name in names}
        unfinished = team.share(_unfinished(runs, settings.out) if team.writes else [])
        pending = {name: read_glue(settings.data, name) for name in unfinished}
        for splits in pending.values():  # a fault in the last task's files should not wait for the first eight
            for split in splits.values():
                census(split, labels=True, warns=False)
        for name, splits in pending.items():
            say(f"GLUE task {name}")
            if name == "mnli" and "dev_mismatched" not in splits:
                warn("MNLI's mismatched dev set was not found, so only the matched set is scored.")
            folder, task = _folder(settings, name), GLUE[name]
            kind = Classify if task.labels else Regress
            fit(runs[name], folder, partial(prepare, "glue", runs[name], folder, kind, splits, best_by=task.metrics[0]))
            if team.writes:
                _summarise(settings.out)
        return Run(settings.out, team.share(_summarise(settings.out) if team.writes else {}))


def _unfinished(runs: dict[str, GlueSettings], out: Path) -> list[str]:
    for folder in [out, *(out / name for name in runs)]:
        _check_summary_folder(folder)
    return [name for name, settings in runs.items() if not _finished(settings, name)]


def _folder(settings: GlueSettings, name: str) -> Path:
    return settings.out / name / f"seed-{settings.seed}"


def _runs(task_folder: Path) -> list[Path]:
    return sorted(record.parent for record in task_folder.glob(f"seed-*/{RECORD}"))


def _check_summary_folder(folder: Path) -> None:
    record = read_record(folder)
    if not record.keys() & {"tasks", "best"} and (record or (folder / METRICS).exists()):
        raise TlkitError(f"{folder} holds results that are not a GLUE summary. Choose another --out.")


def _finished(settings: GlueSettings, name: str) -> bool:
    own = _folder(settings, name)
    for folder in _runs(own.parent):
        if folder == own and settings.overwrite:
            continue
        stored = yaml.safe_load((folder / "recipe.yaml").read_bytes())
        for key, value in stored_values(settings, folder).items():
            if key not in MAY_DIFFER and stored.get(key, value) != value:
                remedy = "pass --overwrite" if folder == own else "remove that run"
                raise TlkitError(
                    f"{folder} was run with {flag(key)} {quoted(stored[key])}, not {quoted(value)}. "
                    f"Choose another --out, or {remedy}."
                )
    finished = own in _runs(own.parent) and not settings.overwrite
    if finished:
        say(f"GLUE task {name}: finished already")
    return finished


def _summarise(out: Path) -> dict[str, Any]:
    """Write the summaries of all finished runs below `out`, whichever call made them."""
    tasks = {name: _summarise_task(out / name, GLUE[name].metrics) for name in GLUE if _runs(out / name)}
    averaged = [name for name, summary in tasks.items() if name != NOT_AVERAGED and not summary["held_out"]]
    scores = [tasks[name]["score"] for name in averaged]
    metrics = {"dev": {"average": fmean(scores)} if scores else {}, "averaged": averaged, "tasks": tasks}
    write_record(out, {"tasks": list(tasks)}, metrics)
    return metrics


def _summarise_task(folder: Path, official: list[str]) -> dict[str, Any]:
    runs = {run.name: read_json(run / METRICS) for run in _runs(folder)}
    best = max(runs, key=lambda run: runs[run]["dev"][official[0]])
    means: dict[str, Any] = {}
    spreads: dict[str, Any] = {}
    for split, scores in runs[best].items():
        numbers = [name for name, value in scores.items() if isinstance(value, float)]
        columns = {name: [run[split][name] for run in runs.values() if split in run] for name in numbers}
        means[split] = {name: fmean(values) for name, values in columns.items()} | {"examples": scores["examples"]}
        spreads[split] = {name: stdev(values) if len(values) > 1 else None for name, values in columns.items()}
    summary = {
        **means,
        "std": spreads,
        "runs": runs,
        "official": official,
        "score": fmean(means[split][name] for split in means for name in official),
        "held_out": read_record(folder / best)["held_out"],
    }
    write_record(folder, {"best": best}, summary)
    return summary
