"""Choosing the rows that are most worth labelling next: those that the model is least sure of, without near copies."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from tlkit.console import say
from tlkit.data.examples import Example, Split
from tlkit.data.text.decontamination import WORD
from tlkit.errors import TlkitError
from tlkit.jobs.predict.predictor import Predictor

NEAR_COPY = 0.7  # Two texts that share this much of their runs of four characters are near copies.
RUN = 4
CANDIDATES_AT_A_TIME = 10_000


def _runs(example: Example) -> set[str]:
    text = " ".join(WORD.findall(" ".join([example.text, example.pair or "", *(example.choices or ())]).casefold()))
    return {text[at : at + RUN] for at in range(max(1, len(text) - RUN + 1))}


class _Distinct:
    def __init__(self) -> None:
        self.examples: list[Example] = []
        self._sizes: list[int] = []
        self._holders: dict[str, list[int]] = defaultdict(list)

    def offer(self, example: Example) -> None:
        runs = _runs(example)
        shared = Counter(at for run in runs for at in self._holders.get(run, ()))
        if all(count < NEAR_COPY * (len(runs) + self._sizes[at] - count) for at, count in shared.items()):
            for run in runs:
                self._holders[run].append(len(self.examples))
            self.examples.append(replace(example, document=None))  # Its neighbours are now other rows.
            self._sizes.append(len(runs))


def least_sure(predictor: Predictor, source: Split, total: int, count: int) -> Split:
    """Return up to `count` rows of `source`, the least sure first. Memory holds one number for each other row."""
    task, sureness = predictor.task, np.empty(total)
    task.gives_confidence = True
    for at, result in enumerate(predictor.results(source, total)):
        if (value := task.sureness(result.prediction)) is None:
            raise TlkitError(f"--least-sure does not apply to the task {task.name}, which gives no probabilities.")
        sureness[at] = value if result.example.text.strip() else np.inf
    task.gives_confidence = False
    order, chosen = np.argsort(sureness, kind="stable")[: np.isfinite(sureness).sum()], _Distinct()
    step = max(CANDIDATES_AT_A_TIME, len(order) // 10)
    for candidates in (order[at : at + step].tolist() for at in range(0, len(order), step)):
        if len(chosen.examples) < count:
            wanted = set(candidates)
            examples = {at: example for at, example in enumerate(source) if at in wanted}
            for at in candidates:
                if len(chosen.examples) < count:
                    chosen.offer(examples[at])
    say(f"Keeping the {len(chosen.examples):,} least sure of {total:,} rows, without near copies.")
    return replace(source, read=lambda: chosen.examples)
