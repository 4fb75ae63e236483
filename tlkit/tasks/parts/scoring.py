"""How predictions are set against gold labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tlkit.config.fields import Settings
from tlkit.data.examples import Example
from tlkit.errors import TlkitError
from tlkit.metrics.criterion import Criterion
from tlkit.metrics.tallies import Row, Tally
from tlkit.tasks.parts.part import Part

if TYPE_CHECKING:
    from tlkit.tasks.base.task import Task

ASKED = ("text", "pair", "words", "question", "context", "choices", "gold")  # what makes two rows the same example


class Scoring(Part):
    answers: str | None = None  # Runs of tasks that give this the same name can be compared.
    truncates: bool = False  # whether it may leave out a part of a long input
    Options: type[Settings] = Settings  # for evaluate alone

    def criterion(self, score: str) -> Criterion:
        return Criterion(score, score in self.task.lower_is_better)

    def example_key(self, row: Row) -> list[Any]:
        """Return what two runs' rows share if they are for the same example with the same label."""
        return [row.get(name) for name in ASKED]

    def as_input(self, gold: Example) -> Example:
        """Return a gold example as `predict` would read it, with its label kept."""
        return gold

    def beside_gold(self, prediction: Any, example: Example) -> Any:
        """Return the prediction for `as_input`'s example in the form that is scored and stored."""
        return prediction

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        """Score exactly what `decode` returned. By default, these are the scores that `compare` resamples."""
        return self.task.tally([row | {"gold": label} for row, label in zip(predictions, gold, strict=True)]).scores()

    def tallied(self, predictions: list[Any], gold: list[Any]) -> Tally:
        """Return the sums from which the intervals of `score` are resampled."""
        rows = [{"gold": label} | row for row, label in zip(predictions, gold, strict=True)]
        return self.task.tally(rows, getattr(self.task, "positive_label", None))

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        """Return predictions and references as the modules of --metric take them."""
        raise TlkitError(f"--metric does not apply to the task {self.task.name}.")

    def perfect(self, label: Any) -> dict[str, Any]:
        """Return a prediction that is right, as far as `score` looks. With it, --best-by is checked before training."""
        return dict.fromkeys(("label", "labels", "score", "tags"), label)

    def variants(self) -> dict[str, Task]:
        """Return other ways to use the trained model, to be scored beside this one, which may be among them."""
        return {}
