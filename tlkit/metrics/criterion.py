"""A score with its direction, by which checkpoints, seeds, trials and probes are ranked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from tlkit.reports.record import TrainingFacts

# The scores of well-known `evaluate` modules, which do not state a direction themselves.
LOW_IN_MODULES = {"brier_score", "cer", "cer_score", "charcut_mt", "ece", "log_loss", "mae", "mape", "mase"}
LOW_IN_MODULES |= {"mean_perplexity", "mse", "rmse", "smape", "ter", "wer", "loss", "perplexity"}
HIGH_IN_MODULES = {"accuracy", "bleu", "exact_match", "f1", "google_bleu", "matthews_correlation", "meteor"}
HIGH_IN_MODULES |= {"pearson", "pearsonr", "precision", "r_squared", "recall", "roc_auc", "spearmanr", "sari"}
HIGH_IN_MODULES |= {"rouge1", "rouge2", "rougel", "rougelsum"}


@dataclass(frozen=True)
class Criterion:
    name: str
    lower_is_better: bool

    @classmethod
    def of_module(cls, name: str) -> Self | None:
        """Return the criterion for a score of --metric, or None if its name does not tell its direction."""
        plain = name.casefold().removeprefix("module_").removeprefix("overall_")
        return cls(name, plain in LOW_IN_MODULES) if plain in LOW_IN_MODULES | HIGH_IN_MODULES else None

    @classmethod
    def stored(cls, training: TrainingFacts) -> Self:
        """Return a run's criterion. Where it states no direction, the score's name tells."""
        stated = training.lower_is_better
        return cls(training.best_by, training.best_by in LOW_IN_MODULES if stated is None else stated)

    def merit(self, value: float) -> float:
        """Turn a score into a number that is higher for a better one."""
        return -value if self.lower_is_better else value

    def best(self, values: Iterable[float]) -> float:
        return max(values, key=self.merit)

    def prefers(self, scores: dict[str, Any], others: dict[str, Any]) -> bool:
        """Tell whether `scores` are better than `others`, which may be empty."""
        return not others or self.merit(scores[self.name]) > self.merit(others[self.name])
