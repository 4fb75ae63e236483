"""The scores that need no pretrained model, and the warnings for a run that learned no more than those."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from tlkit.data.examples import Split
from tlkit.engine.window_store import WindowStore
from tlkit.metrics.tallies import Row
from tlkit.reports.tables import score_cell, score_title
from tlkit.tasks.parts.baselines import Baselines
from tlkit.training.setup import TrainingSetup
from tlkit.training.unlabelled.self_tagging import SelfTagging


def _scores(setup: TrainingSetup, predictions: list[Any], split: Split) -> dict[str, Any]:
    scores = setup.scorer.scores(predictions, [example.label for example in split]) | {"examples": len(predictions)}
    return {name: value for name, value in scores.items() if name != "ece"}  # A baseline is not calibrated.


def majority_scores(setup: TrainingSetup, windows: WindowStore, name: str = "dev") -> dict[str, Any]:
    """Score the task's predictions for a split that need no model, if it has any."""
    baselines = setup.task.baselines
    predictions = baselines.majority(setup.splits["train"], windows, setup.splits[name]) if baselines else None
    return {} if predictions is None else _scores(setup, predictions, setup.splits[name])


def _out_of_fold(setup: TrainingSetup, baselines: Baselines, dev: Split) -> list[Any]:
    """Fit the classic baseline to the same rows as each head that scored a fold."""
    examples, predictions = list(dev), dict[int, Any]()
    for pilot in setup.pilots:
        for fold in pilot.folds:
            others = [examples[at] for other in pilot.folds if other is not fold for at in other]
            predict = baselines.classic(replace(pilot.train, read=partial(chain, pilot.train, others)))
            assert predict is not None
            predictions |= zip(fold, predict(replace(dev, read=partial(map, examples.__getitem__, fold))), strict=True)
    return [predictions[at] for at in range(len(examples))]


def classic_baselines(setup: TrainingSetup, windows: WindowStore, names: list[str]) -> dict[str, Any]:
    """Return the scores of the majority class and of TF-IDF on each of these splits or, with --names, of matching."""
    own, baselines, fitted = setup.task.baselines, {}, dict[int, Any]()
    if isinstance(setup.self_training, SelfTagging):
        matched = {name: setup.self_training.matched(setup.splits[name], setup.task) for name in names}
        return {
            x: {"matching": _plain(_scores(setup, y, setup.splits[x]))} for x, y in matched.items() if y is not None
        }
    if own is None:
        return {}
    for name in names:
        train = setup.train_for(name)
        if id(train) not in fitted:
            is_out_of_fold = name == "dev" and setup.data.is_out_of_fold
            fitted[id(train)] = partial(_out_of_fold, setup, own) if is_out_of_fold else own.classic(train)
        if (predict := fitted[id(train)]) is None:
            return {}
        classic = _scores(setup, predict(setup.splits[name]), setup.splits[name])
        both = {"majority": majority_scores(setup, windows, name), "tfidf": classic}
        baselines[name] = {kind: _plain(scores) for kind, scores in both.items()}
    return baselines


def _plain(scores: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in scores.items() if not isinstance(value, dict)}


def unbeaten_warning(setup: TrainingSetup, metrics: dict[str, Any]) -> str | None:
    """Say so if a baseline does as well as the model on dev or, where there is none, on the first split."""
    if "baselines" not in metrics:
        return None
    name, scores = next(iter(metrics["baselines"].items()))
    kind, title = (
        ("tfidf", "logistic regression on TF-IDF") if "tfidf" in scores else ("matching", "matching the names")
    )
    if setup.best_by not in scores[kind] or setup.criterion.prefers(metrics[name], scores[kind]):
        return None
    own, classic = (score_cell(x, setup.best_by) for x in (metrics[name], scores[kind]))
    return (
        f"The fine-tuned model does not beat {title}: its {name} "
        f"{score_title(setup.best_by, metrics[name])} is {own} against {classic}."
    )


def collapse_warning(
    setup: TrainingSetup, dev: list[Row], scores: dict[str, Any], baseline: dict[str, Any]
) -> str | None:
    if not (how := setup.task.report.collapse(dev)):
        return None
    names = dict.fromkeys(name for name in ("accuracy", setup.best_by) if name in scores)
    against = {x: f" against the majority baseline's {score_cell(baseline, x)}" if baseline else "" for x in names}
    figures = ", and ".join(f"{score_title(x, scores)} is {score_cell(scores, x)}{against[x]}" for x in names)
    return f"The run collapsed {how}. Its dev {figures}. Try a lower --learning-rate, more --epochs or another --seed."
