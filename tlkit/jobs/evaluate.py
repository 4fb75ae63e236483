"""`tlkit evaluate`."""

from typing import Any

from tlkit.config.settings import EvaluateSettings
from tlkit.console import quietly, say
from tlkit.data.documents import documents
from tlkit.data.sources import Reader, one_split
from tlkit.jobs.finetune import relabel
from tlkit.jobs.predict import Predictor
from tlkit.jobs.scoring import Scorer, census, warn_truncated


def evaluate(**flags: Any) -> dict[str, Any]:
    """Score a run or anyone's checkpoint on labelled data. The keywords are the command's flags."""
    settings = EvaluateSettings.parse(flags)
    with quietly(settings.quiet):
        predictor = Predictor(settings)
        task = predictor.task
        labels = task.shape != "unlabelled"
        gold = Reader.of(task.shape, settings).read(one_split(settings.data, settings.split), labels=labels)
        if not labels:
            gold = documents([gold])
        count = census(gold, labels=labels)
        predictor.check_pairs(count.pairs)
        if predictor.gold_names:
            (gold,) = relabel(type(task), [gold], predictor.gold_names)
        say(f"data: {gold.name}: {count.examples:,} examples ({gold.found})")
        gold = task.conform(gold)
        predictor.announce()
        scorer = Scorer(task, predictor.runtime, settings.positive_label, settings.metric, settings.batch_size)
        scores = scorer(predictor.network, gold, count.examples).scores
        warn_truncated(scores.get("truncated", 0), count.examples, gold.name, task.tokens.max_length)
        return scores
