"""`tlkit probe embed`: which checkpoint's vectors suit the data best, with no training."""

import shutil
import tempfile
import time
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from tlkit.config.retrieval import PromptSettings
from tlkit.config.settings import ModelSettings
from tlkit.console import quietly, say, warn, warning_once
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Split
from tlkit.data.retrieval.judged import Judged
from tlkit.data.splits.seen import Seen
from tlkit.data.text.language import text_sample
from tlkit.engine.model_choice import Need, with_model
from tlkit.errors import TlkitError
from tlkit.jobs.compare.comparison import comparison
from tlkit.jobs.compare.writers import comparison_section
from tlkit.jobs.evaluate.files import EVALUATION_FILES, Scored, write_evaluation
from tlkit.jobs.evaluate.vectors import with_answers
from tlkit.jobs.probe.ranking import model_names
from tlkit.prediction.predictor import Predictor
from tlkit.prediction.ranking import VectorScorer
from tlkit.reports.card import command_line
from tlkit.reports.pages import REPORT, Section, report_page
from tlkit.reports.record import read_record, write_record
from tlkit.reports.results import Run
from tlkit.reports.summaries import STANDS_IN
from tlkit.reports.tables import embedder_rows
from tlkit.runs.commands import inference_settings
from tlkit.runs.contents import EVALUATION
from tlkit.runs.folder import result_folder
from tlkit.tasks.base.task import Task
from tlkit.training.embedding.splits import distinct_documents, read_sets, with_held_out_sentences
from tlkit.training.lineage import lineage_of


def rank_embedders(task: type[Task], settings: Any, command: str) -> Run:
    claim = result_folder(settings.out, EVALUATION, EVALUATION_FILES, settings)
    with quietly(settings.quiet), warning_once(), claim as staging, tempfile.TemporaryDirectory() as scratch:
        name, split = _ranking_set(task, settings)
        settings = with_model(settings, Need("embedder"), text_sample(split))
        predictors, failed = dict[str, Predictor](), []
        for model, own in zip(model_names(settings), settings.each_model, strict=True):
            flags = {key: getattr(own, key) for key in (*ModelSettings.model_fields, *PromptSettings.model_fields)}
            try:
                predictors[model] = Predictor(inference_settings("evaluate", flags | {"task": task.name, "data": ""}))
            except TlkitError as error:
                warn(f"{model} is left out of the ranking: {error}")
                failed.append({"model": model, "error": str(error).replace(own.model, model)})
        if not predictors:
            raise TlkitError("None of the models can be scored.")
        split = _new_to_all(split, predictors)
        folders = {model: Path(scratch, str(at)) for at, model in enumerate(predictors)}
        rows: list[dict[str, Any]] = [
            {"model": model} | _scored(x, split, folders[model]) for model, x in predictors.items()
        ]
        means = {x["name"]: x["mean"] for x in comparison(folders, None, settings.best_by)["systems"]}
        rows = sorted(({"score": means[row["model"]]} | row for row in rows), key=lambda row: -row["score"])
        compared = comparison({row["model"]: folders[row["model"]] for row in rows}, name, settings.best_by)
        compared["notes"] += [f"Best on {name}: {rows[0]['model']}"]
        compared["notes"] += [STANDS_IN] * (isinstance(split, Judged) and split.stands_in)
        metrics = {name: rows[0]["scores"], "models": rows + failed, "comparison": compared}
        _write(staging, folders[rows[0]["model"]], name, metrics, command_line(command, settings))
    return Run(settings.out, metrics)


def _ranking_set(task: type[Task], settings: Any) -> tuple[str, Split]:
    """Return the set to rank on. Nothing is trained, so train serves as dev, and test only where there is no other."""
    sets, corpus = read_sets(settings, task.label_kind)
    name = next((name for name in ("dev", "train", *sets) if name in sets), None)
    if name is None:
        assert corpus is not None
        return "dev", with_held_out_sentences(distinct_documents(corpus))["dev"]
    if name not in ("dev", "train"):
        warn(f"{sets[name].name} is the only labelled set, so the best model's score on it owes a little to luck.")
    return "dev" if name == "train" else name, with_answers(sets[name])


def _new_to_all(split: Split, predictors: dict[str, Predictor]) -> Split:
    seen = Seen()
    for predictor in predictors.values():
        seen |= lineage_of(predictor.pretrained).labelled
    if (unseen := seen.unseen_rows(split)) is not None:
        if not unseen.any():
            raise TlkitError(f"A model was trained on every row of {split.name}. Give rows that are new as --dev.")
        warn(f"A model was trained on {sum(~unseen):,} rows of {split.name}, so those are left out for all.")
        rows = list(compress(split, unseen))
        split = replace(split, read=lambda: rows)
    say(f"data: {split.name}: {count_examples(split, labels=True).examples:,} examples ({split.description})")
    return split


def _scored(predictor: Predictor, split: Split, folder: Path) -> dict[str, Any]:
    predictor.announce(split)
    scorer, network, started = VectorScorer(predictor.task, predictor.runtime), predictor.network, time.monotonic()
    evaluation = scorer(network, split, sum(1 for _ in split))
    evaluation, seconds = replace(evaluation, scores=scorer.reported(evaluation, split)), time.monotonic() - started
    predictor.unload()
    folder.mkdir()
    write_evaluation(folder, predictor.settings, predictor, {"": Scored(split, split, evaluation, None)}, seconds)
    return {"scores": evaluation.scores, "bytes": predictor.pretrained.size(), "seconds": seconds}


def _write(staging: Path, best: Path, name: str, metrics: dict[str, Any], command: str) -> None:
    """Write the best model's evaluation, with the ranking in its scores and its report."""
    record = read_record(best)
    ((stored, facts),) = record.data.items()
    (staging / "predictions").mkdir()
    shutil.move(best / "predictions" / f"{stored}.jsonl", staging / "predictions" / f"{name}.jsonl")
    record.data, record.command = {name: facts}, command
    write_record(staging, record, metrics)
    sections = [Section("Models", tables=[embedder_rows(metrics["models"])], command=command)]
    sections += [comparison_section(metrics["comparison"])] if metrics["comparison"]["systems"][1:] else []
    (staging / REPORT).write_text(report_page("Embedders", f"Ranked on {facts.name}.", sections), encoding="utf-8")
