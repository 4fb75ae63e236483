"""`tlkit evaluate`."""

import time
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from tlkit.config.prediction import EvaluateSettings
from tlkit.console import say, warn
from tlkit.data.checks.counts import check_context, count_examples
from tlkit.data.examples import Split
from tlkit.data.formats.parallel import aligned
from tlkit.data.reader import Reader
from tlkit.data.splits.holdout import unfair_sample
from tlkit.data.splits.seen import Seen
from tlkit.data.splits.several import named_sets
from tlkit.data.text.documents import documents
from tlkit.engine.distributed.launch import launch
from tlkit.engine.distributed.process_group import current_processes
from tlkit.errors import TlkitError, listing
from tlkit.jobs.evaluate.abstaining import out_of_scope_sureness, with_abstention
from tlkit.jobs.evaluate.files import EVALUATION_FILES, Scored, write_evaluation, write_report
from tlkit.jobs.evaluate.vectors import asks_for_vectors, vector_sets
from tlkit.jobs.signatures import with_settings
from tlkit.labels import match_names
from tlkit.prediction.predictor import Predictor
from tlkit.prediction.ranking import VectorScorer
from tlkit.prediction.scoring import Scorer, warn_of_caveats
from tlkit.reports.results import Scores
from tlkit.runs.commands import inference_settings
from tlkit.runs.contents import EVALUATION
from tlkit.runs.folder import result_folder
from tlkit.runs.identity import check_same_input
from tlkit.tasks.embed import Embedding
from tlkit.training.lineage import Lineage, lineage_of
from tlkit.training.splits import relabel

FEWEST_TO_DOUBT = 50  # rows that are all right; in CoNLL or BRAT files, nothing else shows a label to be a guess


@with_settings("evaluate")
def evaluate(**flags: Any) -> Scores:
    """Score a run or anyone's checkpoint on labelled data. Several sets give their scores by name."""
    return Scores(launch(_evaluate, inference_settings("evaluate", flags)))


def _evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    if settings.out is None or not current_processes().is_main_process:
        return score(settings, None)
    with result_folder(settings.out, EVALUATION, EVALUATION_FILES, settings) as staging:
        return score(settings, staging)


def score(settings: EvaluateSettings, staging: Path | None, *, to_compare: bool = False) -> dict[str, Any]:
    """Score each set. With `to_compare`, rows that the model was trained on or has no class for are left out."""

    def read_first(reader: Reader) -> Split:
        sets = named_sets(settings.data, settings.split, settings.config, reader.kind, settings.out)
        return reader.read(next(iter(sets.values())), labels=False)

    if settings.task is None and asks_for_vectors(settings):
        settings = settings.model_copy(update={"task": Embedding.name})
    predictor = Predictor(settings, read_first)
    task = predictor.task
    labels = task.label_kind.has_labels
    if settings.out and not labels:
        raise TlkitError("--out keeps predictions, and a language model has none without --prompt. Use --json.")
    is_embedder = task.training.trains_vectors
    if settings.targets is not None and (not labels or task.label_kind.needs_table or is_embedder):
        raise TlkitError(f"--targets does not apply to {predictor.pretrained.name}, whose task is {task.name}.")
    if is_embedder:
        sets: dict[str, Any] = vector_sets(settings, task.label_kind)
    else:
        source = aligned(settings.data, settings.targets)
        sets = named_sets(source, settings.split, settings.config, task.label_kind, settings.out)
    lineage = lineage_of(predictor.pretrained) if labels else Lineage()
    seen = lineage.labelled
    read = {name: _read(predictor, settings, source, seen if to_compare else None) for name, source in sets.items()}
    outside = out_of_scope_sureness(predictor, settings)
    if outside is not None and settings.min_score is None:
        predictor = predictor.with_options(min_score=0.0)
    predictor.task._gives_confidence = settings.out is not None  # The report ranks a tagger's errors by it.
    scorer = (VectorScorer if is_embedder else Scorer)(
        predictor.task, predictor.runtime, settings.metric, settings.batch_size, predictor.through
    )
    scored, network, started = {}, predictor.network, time.monotonic()
    for name, (given, gold, examples) in read.items():
        evaluation = scorer(network, gold, examples)
        task.label_space.check_alignment(evaluation.predictions, gold)
        warn_of_caveats(task, evaluation.predictions if labels else [], gold.name)
        if (unseen := seen.unseen_rows(gold)) is not None:
            warn(
                f"{predictor.pretrained.name} was trained on {sum(~unseen):,} of the {examples:,} rows of "
                f"{gold.name}, which flatters its score: it may do worse on new text. The `unseen` scores leave "
                "those rows out."
            )
        elif examples >= FEWEST_TO_DOUBT and not is_embedder and evaluation.scores.get(task.best_by) == 1:
            warn(
                f"Every label of {gold.name} is the model's own answer. If `predict` wrote these labels, they are "
                "no gold labels, and the score is meaningless. Evaluate on labels that you have checked."
            )
        if (unread := (lineage.unlabelled - seen).unseen_rows(gold)) is not None:
            say(
                f"The model has learned from {sum(~unread):,} texts of {gold.name} as unlabelled text. It was not "
                "trained on their gold labels."
            )
        if unfair := unfair_sample(gold):
            warn(unfair)
        scores = scorer.reported(evaluation, gold, unseen)
        if task.label_kind.one_class and predictor.settings.min_score is not None:
            scores = with_abstention(scores, evaluation.predictions, gold, unseen, settings.min_score, outside)
        scored[name] = Scored(given, gold, replace(evaluation, scores=scores), unseen)
    if staging:
        given_settings = settings.model_copy(update={"model": predictor.settings.model})  # which `auto` has chosen
        record = write_evaluation(staging, given_settings, predictor, scored, time.monotonic() - started)
        if not to_compare:
            write_report(staging, predictor, record, scored, outside)
    scores = {name: one.evaluation.scores for name, one in scored.items()}
    return scores.get("", scores)


def _read(predictor: Predictor, settings: EvaluateSettings, source: Any, seen: Seen | None) -> tuple[Split, Split, int]:
    """Return a set with its labels as it spells them, the same as the model does, and its size.

    With `seen`, it has only the rows that are a fair test of this model beside another.
    """
    task, labels = predictor.task, predictor.task.label_kind.has_labels
    reader = replace(Reader.of(task.label_kind, settings), documents=not labels and settings.unit is None)
    gold = source if isinstance(source, Split) else predictor.read(reader, source, labels=labels)
    if not labels:
        gold = documents([gold])
    count = count_examples(gold, labels=labels)
    predictor.check_pairs(count.pairs)
    task.predicting.check_inputs(gold if task.label_kind.relations else ())
    check_context(getattr(settings, "context", None), count, gold.name)
    if task.label_space.gold_names:
        (gold,) = relabel(type(task), [gold], task.label_space.gold_names)
    say(f"data: {gold.name}: {count.examples:,} examples ({gold.description})")
    if seen is not None:
        gold = _fair_rows(predictor, gold, seen)
        count = count_examples(gold, labels=labels, warns=False)
    given, gold = gold, task.label_space.align(gold)
    predictor.announce(gold)
    check_same_input(predictor.pretrained, gold)
    return given, gold, count.examples


def _fair_rows(predictor: Predictor, gold: Split, seen: Seen) -> Split:
    task, name, unseen = predictor.task, predictor.pretrained.name, seen.unseen_rows(gold)
    kept = [True] * sum(1 for _ in gold) if unseen is None else unseen.tolist()
    if not any(kept):
        raise TlkitError(f"{name} was trained on every row of {gold.name}. Give rows that are new to each model.")
    if not all(kept):
        warn(f"{name} was trained on {kept.count(False):,} rows of {gold.name}, so those are left out.")
    places = task.label_space.places(gold) if task.label_kind.one_class else {}
    if (known := match_names(places, task.labels)) and (lacking := sorted(places.keys() - known.keys())):
        warn(f"{name} lacks the classes {listing(lacking)}, so their rows are left out.")
        kept = [is_kept and example.label in known for is_kept, example in zip(kept, gold, strict=True)]
    return replace(gold, read=lambda: compress(gold, kept))
