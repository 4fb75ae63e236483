"""The scores that need no pretrained model, and the warnings for a run that learned no more than those."""

from typing import Any

from tlkit.data.examples import Split
from tlkit.engine.window_store import WindowStore
from tlkit.metrics.tallies import Row
from tlkit.reports.tables import score_title
from tlkit.training.setup import TrainingSetup


def _scores(setup: TrainingSetup, predictions: list[Any], split: Split) -> dict[str, Any]:
    scores = setup.scorer.scores(predictions, [example.label for example in split]) | {"examples": len(predictions)}
    return {name: value for name, value in scores.items() if name != "ece"}  # A baseline is not calibrated.


def majority_scores(setup: TrainingSetup, windows: WindowStore, name: str = "dev") -> dict[str, Any]:
    """Score the task's predictions for a split that need no model, if it has any."""
    baselines = setup.task.baselines
    predictions = baselines.majority(setup.splits["train"], windows, setup.splits[name]) if baselines else None
    return {} if predictions is None else _scores(setup, predictions, setup.splits[name])


def classic_baselines(setup: TrainingSetup, windows: WindowStore, names: list[str]) -> dict[str, Any]:
    """Return the scores of the majority class and of TF-IDF on each of these splits, for a task that has both."""
    task, baselines, fitted = setup.task, {}, {}
    for name in names:
        train = setup.train_for(name)
        if id(train) not in fitted:
            fitted[id(train)] = task.baselines.classic(train) if task.baselines else None
        if (predict := fitted[id(train)]) is None:
            return {}
        classic = _scores(setup, predict(setup.splits[name]), setup.splits[name])
        both = {"majority": majority_scores(setup, windows, name), "tfidf": classic}
        baselines[name] = {
            kind: {x: y for x, y in scores.items() if not isinstance(y, dict)} for kind, scores in both.items()
        }
    return baselines


def unbeaten_warning(setup: TrainingSetup, metrics: dict[str, Any]) -> str | None:
    """Say so if TF-IDF does as well as the model on dev or, where there is none, on the first split."""
    if "baselines" not in metrics:
        return None
    name, scores = next(iter(metrics["baselines"].items()))
    if setup.best_by not in scores["tfidf"] or setup.criterion.prefers(metrics[name], scores["tfidf"]):
        return None
    own, classic = metrics[name][setup.best_by], scores["tfidf"][setup.best_by]
    return (
        f"The fine-tuned model does not beat logistic regression on TF-IDF: its {name} "
        f"{score_title(setup.best_by, metrics[name])} is {own:.4f} against {classic:.4f}."
    )


def collapse_warning(
    setup: TrainingSetup, dev: list[Row], scores: dict[str, Any], baseline: dict[str, Any]
) -> str | None:
    if not (how := setup.task.report.collapse(dev)):
        return None
    names = dict.fromkeys(name for name in ("accuracy", setup.best_by) if name in scores)
    against = {x: f" against the majority baseline's {baseline[x]:.4f}" if baseline else "" for x in names}
    figures = ", and ".join(f"{score_title(x, scores)} is {scores[x]:.4f}{against[x]}" for x in names)
    return f"The run collapsed {how}. Its dev {figures}. Try a lower --learning-rate, more --epochs or another --seed."
