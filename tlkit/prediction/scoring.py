"""Scoring a network on a split: the same code in training, after it, and in `evaluate`."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from tlkit.console import warn
from tlkit.data.examples import Split
from tlkit.data.splits.groups import Units, inseparable
from tlkit.engine.inference import Result, Runner, infer
from tlkit.engine.task import BaseTask
from tlkit.metrics.evaluation import Evaluation
from tlkit.metrics.intervals import score_intervals
from tlkit.metrics.modules import from_module
from tlkit.tasks.base.task import Task

T = TypeVar("T")


def warn_of_caveats(task: Task, predictions: Iterable[Mapping[str, Any]], name: str) -> None:
    """Give one warning for each kind of caveat among the predictions for the data `name`."""
    counts, total = Counter[str](), 0
    for prediction in predictions:
        counts.update(task.predicting.caveats(prediction))
        total += 1
    warn_of_counts(counts, total, name)


def warn_of_counts(counts: Mapping[str, int], total: int, name: str) -> None:
    for caveat, count in counts.items():
        if count:
            warn(f"{count:,} of {total:,} rows of {name} {caveat}")


def among(items: Iterable[T], rows: np.ndarray | None) -> Iterable[T]:
    """Return the items that `rows` marks, or all of them."""
    return items if rows is None else compress(items, rows)


def marked(result: Result) -> Result:
    """Add `truncated` to the prediction for an input that was not read whole."""
    return replace(result, prediction=result.prediction | {"truncated": True}) if result.truncated else result


@dataclass(frozen=True)
class Scorer:
    task: Task
    runtime: Runner
    modules: list[str] | None = None
    batch_size: int | None = None
    through: BaseTask | None = None  # what the network is run with, if not `task` itself
    reads_raw_text: bool = True  # false for stored features, which are of the words that the gold tags are for

    def __call__(
        self, network: Any, split: Split, total: int, *, tune: bool = False, rows: np.ndarray | None = None
    ) -> Evaluation:
        """A split without labels gets predictions and no scores. Rows that are not among `rows` only give context."""
        predictions, gold, truncated = [], [], 0
        options: dict[str, Any] = {"batch_size": self.batch_size, "total": total, "title": "Scoring"}
        inputs = map(self.task.scoring.as_input, split) if self.reads_raw_text else split
        for result in among(infer(network, self.through or self.task, inputs, self.runtime, **options), rows):
            predictions.append(self.task.scoring.beside_gold(marked(result).prediction, result.example))
            gold.append(result.example.label)
            truncated += result.truncated
        labelled = gold[0] is not None or not self.task.label_kind.has_labels
        if tune:
            predictions = self.tuned(predictions, gold)
        counts = {"examples": len(gold), **({"truncated": truncated} if self.task.scoring.truncates else {})}
        return Evaluation({**(self.scores(predictions, gold) if labelled else {}), **counts}, predictions)

    def tuned(self, predictions: list[Any], gold: list[Any]) -> list[Any]:
        """Fit the task's thresholds to these predictions, if it has any, and return them as it then decides."""
        return self.task.calibration.tune(predictions, gold) if self.task.calibration else predictions

    def reported(self, evaluation: Evaluation, split: Split, unseen: np.ndarray | None = None) -> dict[str, Any]:
        """Return a split's scores with their intervals, and those of the `unseen` rows if it has others too."""
        predictions, gold = evaluation.predictions, [example.label for example in split]
        units = np.array(inseparable(split, Units.of(split)))  # Copies of a text count once, as a document does.
        scores = self._with_intervals(evaluation.scores, predictions, gold, units)
        if unseen is None:
            return scores
        predictions, gold = list(among(predictions, unseen)), list(among(gold, unseen))
        own = self._with_intervals(self.scores(predictions, gold), predictions, gold, units[unseen]) if gold else {}
        return scores | {"unseen": own | {"examples": len(gold)}}

    def _with_intervals(
        self, scores: dict[str, Any], predictions: list[Any], gold: list[Any], units: np.ndarray
    ) -> dict[str, Any]:
        """A score gets an interval only if the task's sums give that very score, which its own `score` need not."""
        try:
            tally = self.task.scoring.tallied(predictions, gold)
        except (NotImplementedError, KeyError):
            return scores
        same = {name for name, x in tally.scores().items() if math.isclose(scores.get(name, math.nan), x, abs_tol=1e-6)}
        intervals = {name: interval for name, interval in score_intervals(tally, units).items() if name in same}
        return scores | {"intervals": intervals} if intervals else scores

    def scores(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        scores = self.task.scoring.score(predictions, gold)
        for module in self.modules or []:
            more = from_module(module, *self.task.scoring.metric_inputs(predictions, gold))
            scores |= {f"module_{name}" if name in scores else name: value for name, value in more.items()}
        return scores
