"""Explaining the errors that a report shows, for a small part of what its job costs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tlkit.console import quietly
from tlkit.data.examples import Example
from tlkit.engine.distributed.process_group import ProcessGroup
from tlkit.engine.inference import infer
from tlkit.engine.task import BaseTask
from tlkit.metrics.tallies import Row
from tlkit.prediction.explanation import WORDS_IN_A_PASSAGE, cost, explanations
from tlkit.tasks.base.task import Task
from tlkit.tasks.parts.report import CHARACTERS_SHOWN, ERRORS_SHOWN
from tlkit.tasks.probed import around

LEAST_BUDGET = 2000  # words that are read
SHARE_OF_TRAINING = 0.15  # of the tokens that a run trains on; reading one costs a third as much
PASSAGES = (WORDS_IN_A_PASSAGE, 25, 12, 6)


def explained_errors(
    task: Task, network: Any, runtime: Any, rows: Sequence[Row], budget: float, through: BaseTask | None = None
) -> dict[int, dict[str, Any]]:
    """Return the `explanation` of the worst errors, by their rows' numbers. One process works on it alone.

    If they would cost more words than the budget, passages get shorter, and then fewer errors are explained.
    """
    if not task.predicting.explains or not type(task).__module__.startswith("tlkit.tasks."):
        return {}
    worst = {
        at: rows[at] for at, _ in task.report.worst_errors(rows)[:ERRORS_SHOWN] if rows[at].get("label", "") is not None
    }
    examples = {
        at: Example(row["text"][:CHARACTERS_SHOWN], row["pair"][:CHARACTERS_SHOWN] if "pair" in row else None)
        for at, row in worst.items()
    }
    sizes = PASSAGES[:1] if any("pair" in row for row in worst.values()) else PASSAGES
    size = next((x for x in sizes if sum(cost(one, x) for one in examples.values()) <= budget), sizes[-1])
    chosen = {at: example for at, example in examples.items() if (budget := budget - cost(example, size)) >= 0}
    whole, alone = task.predicting.with_every_label(), replace(runtime, processes=ProcessGroup())

    def predict(asked: Iterable[Example]) -> Iterable[Any]:
        return (x.prediction for x in infer(network, around(through, whole) or whole, asked, alone))

    with quietly():
        found = explanations(task, predict, [(x, task.predicting.answer(rows[at])) for at, x in chosen.items()], size)
    return {at: {"explanation": words} for at, words in zip(chosen, found, strict=True)}
