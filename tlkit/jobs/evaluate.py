"""`tlkit evaluate`."""

from dataclasses import replace
from typing import Any

from tlkit.config.settings import EvaluateSettings
from tlkit.console import say
from tlkit.data.documents import documents
from tlkit.data.sources import Reader
from tlkit.jobs.census import census, check_context
from tlkit.jobs.identity import check_same_input
from tlkit.jobs.labelled import relabel
from tlkit.jobs.launch import launch
from tlkit.jobs.predictor import Predictor
from tlkit.jobs.scoring import Scorer, warn_truncated


def evaluate(**flags: Any) -> dict[str, Any]:
    """Score a run or anyone's checkpoint on labelled data. The keywords are the command's flags."""
    return launch(_evaluate, EvaluateSettings.parse(flags))


def _evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    predictor = Predictor(settings)
    task = predictor.task
    labels = task.shape != "unlabelled"
    reader = replace(Reader.of(task.shape, settings), documents=not labels and settings.unit is None)
    gold = reader.read(settings.data, labels=labels, split=settings.split)
    if not labels:
        gold = documents([gold])
    count = census(gold, labels=labels)
    predictor.check_pairs(count.pairs)
    check_context(settings.context, count, gold.name)
    if predictor.gold_names:
        (gold,) = relabel(type(task), [gold], predictor.gold_names)
    gold = task.conform(gold)
    say(f"data: {gold.name}: {count.examples:,} examples ({gold.found})")
    predictor.announce()
    check_same_input(predictor.checkpoint, gold)
    scorer = Scorer(task, predictor.runtime, settings.positive_label, settings.metric, settings.batch_size)
    scorer = replace(scorer, through=predictor.probed)
    scores = scorer(predictor.network, gold, count.examples).scores
    warn_truncated(scores.get("truncated", 0), count.examples, gold.name, task)
    return scores
