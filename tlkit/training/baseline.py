"""The score that needs no model, and the warning for a run that learned no more than that."""

from typing import Any

from tlkit.engine.window_store import WindowStore
from tlkit.metrics.tallies import Row
from tlkit.reports.tables import score_title
from tlkit.training.setup import TrainingSetup


def majority_scores(setup: TrainingSetup, windows: WindowStore) -> dict[str, Any]:
    """Score the task's predictions for dev that need no model, if it has any."""
    dev = setup.splits["dev"]
    if (predictions := setup.scorer.task.baseline(setup.splits["train"], windows, dev)) is None:
        return {}
    return setup.scorer.scores(predictions, [example.label for example in dev]) | {"examples": len(predictions)}


def collapse_warning(
    setup: TrainingSetup, dev: list[Row], scores: dict[str, Any], baseline: dict[str, Any]
) -> str | None:
    if not (how := setup.scorer.task.collapse(dev)):
        return None
    names = dict.fromkeys(name for name in ("accuracy", setup.best_by) if name in scores)
    against = {x: f" against the majority baseline's {baseline[x]:.4f}" if baseline else "" for x in names}
    figures = ", and ".join(f"{score_title(x, scores)} is {scores[x]:.4f}{against[x]}" for x in names)
    return f"The run collapsed {how}. Its dev {figures}. Try a lower --learning-rate, more --epochs or another --seed."
