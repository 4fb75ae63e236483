"""Scoring a network on a split: the same code in training, after it, and in `evaluate`."""

from dataclasses import dataclass, replace
from typing import Any

from tlkit.console import warn
from tlkit.data.examples import Split
from tlkit.engine.inference import Result, infer
from tlkit.engine.progress import Evaluation
from tlkit.engine.runtime import Runtime
from tlkit.engine.task import BaseTask
from tlkit.metrics.scoring import from_module
from tlkit.models.network import Network
from tlkit.tasks.task import Task


def warn_truncated(cut: int, examples: int, name: str, task: Task) -> None:
    if cut:
        remedy = " --long-text windows reads them whole."
        warn(
            f"{cut:,} of {examples:,} rows of {name} were cut to {task.tokens.max_length} tokens (--max-length)."
            + remedy * ("long_text" in task.options)
        )


def marked(result: Result) -> Result:
    """Add `truncated` to the prediction for an input that was not read whole."""
    return replace(result, prediction=result.prediction | {"truncated": True}) if result.truncated else result


def warn_unfinished(count: int, examples: int, name: str) -> None:
    if count:
        warn(f"{count:,} of {examples:,} outputs for {name} reached --max-new-tokens, and may be incomplete.")


@dataclass(frozen=True)
class Scorer:
    task: Task
    runtime: Runtime
    modules: list[str] | None = None
    batch_size: int | None = None
    through: BaseTask | None = None  # what the network is run with, if not `task` itself
    reads_raw_text: bool = True  # false for stored features, which are of the words that the gold tags are for

    def __call__(self, network: Network, split: Split, total: int, *, tune: bool = False) -> Evaluation:
        """A split without labels gets predictions and no scores."""
        predictions, gold, truncated = [], [], 0
        options: dict[str, Any] = {"batch_size": self.batch_size, "total": total, "title": "Scoring"}
        inputs = map(self.task.as_input, split) if self.reads_raw_text else split
        for result in infer(network, self.through or self.task, inputs, self.runtime, **options):
            predictions.append(self.task.beside_gold(marked(result).prediction, result.example))
            gold.append(result.example.label)
            truncated += result.truncated
        labelled = gold[0] is not None or self.task.shape == "unlabelled"
        if tune:
            predictions = self.task.tune(predictions, gold)
        counts = {"examples": len(gold), **({"truncated": truncated} if self.task.cuts else {})}
        return Evaluation({**(self.scores(predictions, gold) if labelled else {}), **counts}, predictions)

    def scores(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        scores = self.task.score(predictions, gold)
        for module in self.modules or []:
            more = from_module(module, *self.task.metric_inputs(predictions, gold))
            scores |= {f"module_{name}" if name in scores else name: value for name, value in more.items()}
        return scores
