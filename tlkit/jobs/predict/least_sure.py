"""Choosing the rows that are most worth labelling next: those that the model is least sure of, without near copies."""

from dataclasses import replace

import numpy as np

from tlkit.console import say
from tlkit.data.examples import Example, Split
from tlkit.data.text.near_copies import DistinctTexts, character_runs
from tlkit.errors import TlkitError
from tlkit.prediction.predictor import Predictor

CANDIDATES_AT_A_TIME = 10_000


def _runs(example: Example) -> set[int]:
    return character_runs(" ".join([example.text, example.pair or "", *(example.choices or ())]))


def least_sure(predictor: Predictor, source: Split, total: int, count: int) -> Split:
    """Return up to `count` rows of `source`, the least sure first. Memory holds one number for each other row."""
    task, sureness = predictor.task, np.empty(total)
    for at, result in enumerate(predictor.results(source, total, to_rank=True)):
        if (value := task.predicting.sureness(result.prediction)) is None:
            raise TlkitError(f"--least-sure does not apply to the task {task.name}, which gives no probabilities.")
        sureness[at] = value if result.example.text.strip() else np.inf
    order, chosen = np.argsort(sureness, kind="stable")[: np.isfinite(sureness).sum()], list[Example]()
    distinct = DistinctTexts()
    step = max(CANDIDATES_AT_A_TIME, len(order) // 10)
    for candidates in (order[at : at + step].tolist() for at in range(0, len(order), step)):
        if len(chosen) < count:
            wanted = set(candidates)
            examples = {at: example for at, example in enumerate(source) if at in wanted}
            for at in candidates:
                if len(chosen) < count and distinct.add(_runs(examples[at])):
                    chosen.append(replace(examples[at], document=None))  # Its neighbours are now other rows.
    say(f"Keeping the {len(chosen):,} least sure of {total:,} rows, without near copies.")
    return replace(source, read=lambda: chosen)
