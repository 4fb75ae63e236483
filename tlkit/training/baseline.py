"""The score that needs no model, and the warning for a run that learned no more than that."""

from collections import Counter
from typing import Any

import numpy as np

from tlkit.engine.window_store import WindowStore
from tlkit.metrics.mistakes import collapse
from tlkit.metrics.tallies import Row
from tlkit.reports.tables import score_title
from tlkit.training.setup import TrainingSetup


def majority_scores(setup: TrainingSetup, windows: WindowStore) -> dict[str, Any]:
    """Of always giving train's commonest label or, for a number, its mean. Answers and outputs have none."""
    task, dev = setup.scorer.task, setup.splits["dev"]
    if task.shape in ("answers", "target"):
        return {}
    if task.shape == "choice":
        ((position, _),) = Counter(example.label for example in setup.splits["train"]).most_common(1)
        gold = [example.label for example in dev]
        return setup.scorer.scores([task.perfect(position)] * len(gold), gold) | {"examples": len(gold)}
    if task.shape == "number":
        output = np.zeros(1)  # the labels are standardised
    elif task.shape == "classes":
        output = np.asarray(sum(np.asarray(window.targets) for window in windows)) / len(windows)
    else:
        counts = task.target_counts(windows)
        output = counts / counts.sum()
    predictions = [task.decode(x, [], [np.tile(output, (len(x.label) if task.head == "token" else 1, 1))]) for x in dev]
    return setup.scorer.scores(predictions, [example.label for example in dev]) | {"examples": len(predictions)}


def collapse_warning(
    setup: TrainingSetup, dev: list[Row], scores: dict[str, Any], baseline: dict[str, Any]
) -> str | None:
    if not (how := collapse(setup.scorer.task.name, dev)):
        return None
    names = dict.fromkeys(name for name in ("accuracy", setup.best_by) if name in scores)
    against = {x: f" against the majority baseline's {baseline[x]:.4f}" if baseline else "" for x in names}
    figures = ", and ".join(f"{score_title(x, scores)} is {scores[x]:.4f}{against[x]}" for x in names)
    return f"The run collapsed {how}. Its dev {figures}. Try a lower --learning-rate, more --epochs or another --seed."
