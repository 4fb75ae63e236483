"""Scoring a classifier that abstains, on rows that have a class and on texts that fit none."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.config.fields import is_path
from tlkit.config.prediction import EvaluateSettings
from tlkit.console import say
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Split
from tlkit.data.reader import Reader
from tlkit.data.splits.finding import one_split
from tlkit.errors import TlkitError
from tlkit.metrics.abstention import USUAL_COVERAGE, abstention_scores, sureness, threshold_for_coverage
from tlkit.prediction.predictor import Predictor
from tlkit.prediction.scoring import among


def out_of_scope_sureness(predictor: Predictor, settings: EvaluateSettings) -> np.ndarray | None:
    """Return what --min-score is set against, for each text of --out-of-scope."""
    if settings.out_of_scope is None:
        return None
    task = predictor.task
    if not task.label_kind.one_class:
        raise TlkitError(f"--out-of-scope is for a classifier of one class for each text, not for {task.name}.")
    texts = _read(predictor, settings)
    count = count_examples(texts, labels=False)
    predictor.check_pairs(count.pairs)
    say(f"out of scope: {texts.name}: {count.examples:,} examples ({texts.description})")
    return sureness([x.prediction for x in predictor.with_options(min_score=0.0).results(texts, count.examples)])


def _read(predictor: Predictor, settings: EvaluateSettings) -> Split:
    """Read the texts by the names of --data's columns if they have those, and else by their own."""
    source, kind = one_split(settings.out_of_scope, settings.split, settings.config), predictor.task.label_kind
    is_folder = is_path(settings.out_of_scope) and Path(settings.out_of_scope).is_dir()
    unit = settings.unit or (None if is_folder else "line")  # Named files are lists, however many there are.
    like_data = replace(Reader.of(kind, settings), format=None, sheet=None, unit=unit)
    with suppress(TlkitError):
        next(iter(texts := predictor.read(like_data, source, labels=False)), None)
        return texts
    return predictor.read(Reader(kind, encoding=settings.encoding, unit=unit), source, labels=False)


def with_abstention(
    scores: dict[str, Any],
    predictions: list[Any],
    gold: Split,
    unseen: np.ndarray | None,
    least: float | None,
    outside: np.ndarray | None,
) -> dict[str, Any]:
    """Add the scores of a threshold. With none given, it is the one at which the usual share of rows is answered."""
    rows = [row | {"gold": example.label} for row, example in zip(predictions, gold, strict=True)]
    new = list(among(rows, unseen))
    if least is None:
        least = threshold_for_coverage(sureness(new or rows), USUAL_COVERAGE)
        say(
            f"No --min-score was given, so abstention is scored at the threshold {least:g}, where the model "
            f"answers {USUAL_COVERAGE:.0%} of {gold.name}."
        )

    def added(own: dict[str, Any], rows: list[Any]) -> dict[str, Any]:
        more = abstention_scores(rows, least, outside)
        return own | more | {"intervals": own.get("intervals", {}) | more["intervals"]}

    return added(scores, rows) | ({"unseen": added(scores["unseen"], new)} if unseen is not None and new else {})
