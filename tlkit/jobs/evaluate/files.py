"""What `evaluate --out` keeps: a report, and all that `compare` needs to set any checkpoint or prompt beside a run."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tlkit.config.fields import Location
from tlkit.config.prediction import EvaluateSettings
from tlkit.data.examples import Split
from tlkit.data.splits.finding import split_name
from tlkit.data.splits.holdout import unfair_sample
from tlkit.metrics.abstention import threshold_section
from tlkit.metrics.evaluation import Evaluation
from tlkit.prediction.errors import LEAST_BUDGET, explained_errors
from tlkit.prediction.predictor import Predictor
from tlkit.prediction.rows import stored_rows, write_predictions
from tlkit.prediction.scoring import among
from tlkit.reports.card import command_line, public_name
from tlkit.reports.pages import REPORT, Section, about, report_page
from tlkit.reports.record import METRICS, Record, versions, write_record
from tlkit.reports.tables import BREAKDOWNS, split_tables
from tlkit.tasks.base.task import Task
from tlkit.tasks.table import own_task_entries

EVALUATION_FILES = [METRICS, REPORT, "predictions/*.jsonl"]
EXPLAINED_WORDS = 5 * LEAST_BUDGET  # that the model may read for the report of each set


class Scored(NamedTuple):
    gold: Split  # with its labels as the data spells them
    aligned: Split  # and as the model does
    evaluation: Evaluation
    unseen: np.ndarray | None  # which rows are new to the model, unless all are


def write_evaluation(
    staging: Path, settings: EvaluateSettings, predictor: Predictor, sets: dict[str, Scored], seconds: float
) -> Record:
    """Write the scores and the predictions. Several sets have the names that `finetune --test` would give them."""
    task, pretrained, data, metrics = predictor.task, predictor.pretrained, {}, {}
    spelled: dict[str, str] = {}
    for name, (gold, aligned, evaluation, _) in sets.items():
        split = f"test_{name}" if name else split_name(gold.public_name) or split_name(settings.split) or "dev"
        spelled |= _spellings(task, gold, aligned)
        evaluation = _as_in_the_data(task, spelled, evaluation)
        write_predictions(staging, split, gold, evaluation.predictions)
        data[split] = {"name": gold.public_name, "found": gold.description, "examples": evaluation.scores["examples"]}
        metrics[split] = evaluation.scores
    record: dict[str, Any] = {
        "task": task.name,
        "labels": task.label_space.renamed_outputs(task.labels, spelled),
        **own_task_entries(task),
        "base_model": {"name": public_name(pretrained.name, Location(hub=True)), "revision": pretrained.revision},
        "data": data,
        "command": command_line("evaluate", settings),
        "seed": settings.seed,
        "scoring": {"best_by": task.best_by, "seconds": seconds},
        "hardware": predictor.runtime.hardware,
        "precision": predictor.runtime.precision,
        "versions": versions(),
    }
    write_record(staging, Record(**record), metrics)
    return Record(**record)


def write_report(
    staging: Path, predictor: Predictor, record: Record, sets: dict[str, Scored], outside: np.ndarray | None
) -> None:
    """Write a run's report without its curves. Confusions and errors are of the rows that are new to the model."""
    task, named = predictor.task, dict(zip(record.data, sets.values(), strict=True))
    scores, *others = split_tables({split: one.evaluation.scores for split, one in named.items()})
    sections = [Section("Scores", tables=[scores, *others])]
    for split, (_, aligned, evaluation, unseen) in named.items():
        rows = stored_rows(aligned, evaluation.predictions)
        rows = list(among(rows, unseen)) or rows
        explained = explained_errors(
            task, predictor.network, predictor.runtime, rows, EXPLAINED_WORDS, predictor.probed
        )
        own = task.report.sections([row | explained.get(at, {}) for at, row in enumerate(rows)])
        if outside is not None:
            thresholds = threshold_section(rows, outside)
            own = [thresholds if section.title == thresholds.title else section for section in own]
        sections += about(split, own)
    facts = [["Fact", "Value"], *([f"Data: {split}", f"{x.name} ({x.found})"] for split, x in record.data.items())]
    facts.append(["Hardware", f"{record.hardware}, {record.precision}"])
    sections.append(Section("The evaluation", tables=[facts], command=record.command))
    lead = f"{record.base_model.name}, scored on {', '.join(x.name for x in record.data.values())}."
    warning = " ".join(filter(None, (unfair_sample(one.gold) for one in sets.values())))
    (staging / REPORT).write_text(report_page("Evaluation", lead, sections, warning), encoding="utf-8")


def _spellings(task: Task, gold: Split, aligned: Split) -> dict[str, str]:
    """Two models may each have names of their own for the data's labels."""
    names: dict[str, str] = {}
    for given, matched in zip(gold, aligned, strict=True):
        names |= zip(task.label_space.names(matched), task.label_space.names(given), strict=False)
    return names


def _as_in_the_data(task: Task, names: dict[str, str], evaluation: Evaluation) -> Evaluation:
    def renamed(row: dict[str, Any]) -> dict[str, Any]:
        if (key := "relations" if "relations" in row else "entities") in row:
            row = row | {key: [x | {"label": names.get(x["label"], x["label"])} for x in row[key]]}
        keys = ("label", "labels", "tags", "gold")
        return row | {key: task.label_space.rename(row[key], names) for key in keys if row.get(key) is not None}

    def with_names(stored: dict[str, Any]) -> dict[str, Any]:
        scores: dict[str, Any] = stored | ({"unseen": with_names(stored["unseen"])} if "unseen" in stored else {})
        for key in scores.keys() & BREAKDOWNS.keys():
            scores[key] = {names.get(label, label): row for label, row in scores[key].items()}
        if "positive_label" in scores:
            scores["positive_label"] = names.get(scores["positive_label"], scores["positive_label"])
        return scores

    return replace(
        evaluation, scores=with_names(evaluation.scores), predictions=list(map(renamed, evaluation.predictions))
    )
