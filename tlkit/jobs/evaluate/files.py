"""What `evaluate --out` keeps, so that `compare` can set any checkpoint or prompt beside a run."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tlkit.config.fields import Location
from tlkit.config.prediction import EvaluateSettings
from tlkit.data.examples import Split
from tlkit.data.splits.finding import split_name
from tlkit.metrics.evaluation import Evaluation
from tlkit.prediction.predictor import Predictor
from tlkit.prediction.rows import write_predictions
from tlkit.reports.card import command_line, public_name
from tlkit.reports.record import METRICS, Record, versions, write_record
from tlkit.reports.tables import BREAKDOWNS
from tlkit.tasks.base.task import Task
from tlkit.tasks.table import own_task_entries

EVALUATION_FILES = [METRICS, "predictions/*.jsonl"]


class Scored(NamedTuple):
    gold: Split  # with its labels as the data spells them
    aligned: Split  # and as the model does
    evaluation: Evaluation


def write_evaluation(
    staging: Path, settings: EvaluateSettings, predictor: Predictor, sets: dict[str, Scored], seconds: float
) -> None:
    """Write the scores and the predictions. Several sets have the names that `finetune --test` would give them."""
    task, pretrained, data, metrics = predictor.task, predictor.pretrained, {}, {}
    for name, (gold, aligned, evaluation) in sets.items():
        split = f"test_{name}" if name else split_name(gold.public_name) or split_name(settings.split) or "dev"
        evaluation = _as_in_the_data(task, gold, aligned, evaluation)
        write_predictions(staging, split, gold, evaluation.predictions)
        data[split] = {"name": gold.public_name, "found": gold.description, "examples": evaluation.scores["examples"]}
        metrics[split] = evaluation.scores
    record: dict[str, Any] = {
        "task": task.name,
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


def _as_in_the_data(task: Task, gold: Split, aligned: Split, evaluation: Evaluation) -> Evaluation:
    """Two models may each have names of their own for the data's labels."""
    names: dict[str, str] = {}
    for given, matched in zip(gold, aligned, strict=True):
        names |= zip(task.label_space.names(matched), task.label_space.names(given), strict=False)

    def renamed(row: dict[str, Any]) -> dict[str, Any]:
        if "entities" in row:
            row = row | {"entities": [x | {"label": names.get(x["label"], x["label"])} for x in row["entities"]]}
        return row | {
            key: task.label_space.rename(row[key], names) for key in ("label", "labels", "tags", "gold") if key in row
        }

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
