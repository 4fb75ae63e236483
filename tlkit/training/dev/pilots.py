"""The pilot runs of --refit. They give the dev scores and the calibration of a model that is trained on every row."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from tlkit.config.training import TrainSettings
from tlkit.console import as_share_of_job, quietly, say
from tlkit.data.examples import Example
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.inference import Result
from tlkit.engine.progress import Resumption
from tlkit.metrics.evaluation import Evaluation
from tlkit.prediction.errors import LEAST_BUDGET, SHARE_OF_TRAINING
from tlkit.prediction.scoring import marked
from tlkit.reports.tables import SHARES, score_cell
from tlkit.tasks.base.task import TrainingData
from tlkit.training.dev.review import Review
from tlkit.training.dev.rows import PILOT_SHARE, Pilot
from tlkit.training.setup import TrainingSetup
from tlkit.training.trained_model import TrainedModel

SHARE_OF_MINUTES = 0.45
ERROR_POWER = 0.3  # The error falls about as this power of the rows, by a fifth for twice as many.
# Together, the pilots that score out of fold take at most this share of the model's own steps. They are to cost no more
# than one pilot on four fifths, and all that they do beside training costs about so many epochs.
SHARE_OF_STEPS, EPOCHS_BESIDE_TRAINING = 0.55, 1.8
LEAST_SHARE_OF_STEPS = 0.2


def with_share_of_minutes(settings: TrainSettings, share: float) -> TrainSettings:
    return settings.model_copy(update={"max_minutes": settings.max_minutes and settings.max_minutes * share})


def carried_scale(pilot: dict[str, Any], trained: TrainedModel) -> float | None:
    """Return the pilots' scale of the logits for the model itself, which trains for longer and so is more certain."""
    scale, margins = pilot["logit_scale"], Review(**pilot["review"]).margins
    return scale * float(np.mean(margins)) / trained.reviewer.margin() if scale and margins else scale


def allowing_for_all_rows(scores: dict[str, Any], setup: TrainingSetup) -> dict[str, Any]:
    """Raise the upper ends of dev's intervals by what the rows that a pilot lacked usually add."""
    rows, held = sum(1 for _ in setup.known_by["train"]), setup.counts["dev"].examples / len(setup.pilots)
    left = max(1 - held / rows, 0.5) ** ERROR_POWER
    intervals = scores.get("intervals", {})
    raised = {name: [low, 1 - (1 - high) * left] for name, (low, high) in intervals.items() if name in SHARES}
    return scores | {"intervals": intervals | raised} if raised else scores


def run_pilots(settings: TrainSettings, out: Path, setup: TrainingSetup) -> dict[str, Any]:
    """Return, as a checkpoint stores them, the evaluation on dev, the calibration and what the report adds."""
    say(
        f"Training the pilot{'s' * (len(setup.pilots) > 1)} to estimate the dev score. A pilot is a trial "
        "model that is scored on rows left out of its training."
    )
    settings = with_share_of_minutes(settings, SHARE_OF_MINUTES / len(setup.pilots))
    settings, started = settings.model_copy(update={"callbacks": None, "log_to": None}), time.monotonic()
    dev, scale, review = (_out_of_fold if setup.data.is_out_of_fold else _held_out)(settings, out, setup)
    say(
        f"The held-out rows give a dev {setup.best_by} of {score_cell(dev.scores, setup.best_by)}. Training "
        "the final model on every row."
    )
    found = {"dev": asdict(dev), "logit_scale": scale, "review": asdict(review), "seconds": time.monotonic() - started}
    return current_processes().broadcast(found)


def _loaded(settings: TrainSettings, out: Path, setup: TrainingSetup, pilot: Pilot) -> TrainedModel:
    with quietly():
        return TrainedModel(settings, out, setup, TrainingData(pilot.train, setup.pretrained, {}).windows(setup.task))


def _held_out(settings: TrainSettings, out: Path, setup: TrainingSetup) -> tuple[Evaluation, float | None, Review]:
    trained = _loaded(settings, out, setup, setup.pilots[0])
    with as_share_of_job(SHARE_OF_MINUTES):
        trained.train(Resumption(), chooses=False, is_pilot=True)
    scale = None if setup.unfit_dev else trained.calibrate()
    dev = None if setup.unfit_dev else trained.judge()
    dev = dev if dev and setup.unseen_dev is None else trained.score()
    return dev, scale, trained.reviewer.of_dev(dev, trained.summary["tokens"])


def _out_of_fold(settings: TrainSettings, out: Path, setup: TrainingSetup) -> tuple[Evaluation, float | None, Review]:
    """Each row is scored by an encoder that was fine-tuned on other rows, under a head that has seen most others."""
    task, examples, review = setup.task, list(setup.splits["dev"]), Review()
    logits: dict[int, np.ndarray] = {}
    for pilot in setup.pilots:
        _score_folds(_loaded(settings, out, setup, pilot), pilot, examples, logits, review)
    encoded = task.encode(examples, training=False)

    def results(through: Any, scale: float = 1.0) -> list[Result]:
        outputs = (list(softmax(scale * logits[at], 1)[:, None]) for at in range(len(examples)))
        return [
            Result(example, through.decode(example, windows, own), any(x.truncated for x in windows))
            for example, windows, own in zip(examples, encoded, outputs, strict=True)
        ]

    scale = task.calibration.logit_scale(results) if task.calibration else None
    predictions = [marked(result).prediction for result in results(task, scale or 1.0)]
    counts = {"examples": len(examples), "truncated": sum("truncated" in x for x in predictions)}
    return (
        Evaluation(setup.scorer.scores(predictions, [x.label for x in examples]) | counts, predictions),
        scale,
        review,
    )


def _score_folds(
    trained: TrainedModel, pilot: Pilot, examples: list[Example], logits: dict[int, np.ndarray], review: Review
) -> None:
    """Train a pilot, and add what it makes of its rows of dev to `logits` and `review`."""
    setup, task, loop = trained.setup, trained.task, trained.loop
    in_an_epoch = -(-len(setup.windows) // trained.batch_size)
    own_steps = loop.max_steps or loop.epochs * in_an_epoch
    share = 1 - PILOT_SHARE - EPOCHS_BESIDE_TRAINING * in_an_epoch / own_steps
    share = float(np.clip(share, LEAST_SHARE_OF_STEPS, SHARE_OF_STEPS))
    steps = max(1, round(share * own_steps / len(setup.pilots)))
    trained.loop = loop.model_copy(update={"max_steps": steps, "eval_every": steps})
    with as_share_of_job(steps / (steps * len(setup.pilots) + own_steps)):
        tokens = trained.train(Resumption(), chooses=False, ends_head=False, is_pilot=True).tokens
    rows = np.sort(np.concatenate(pilot.folds)).tolist()
    encoded = dict(zip(rows, task.encode([examples[at] for at in rows], training=True), strict=True))
    own = list(trained.store)
    for fold in (fold.tolist() for fold in pilot.folds):
        others = sorted(set(rows) - set(fold))
        trained.reviewer.learn_from([*own, *(window for at in others for window in encoded[at])])
        logits |= dict(zip(fold, trained.reviewer.logits([encoded[at] for at in fold]), strict=True))
        answers = [
            task.decode(examples[at], encoded[at], list(softmax(logits[at], 1)[:, None])) | {"gold": examples[at].label}
            for at in fold
        ]
        budget = (LEAST_BUDGET / len(setup.pilots) + tokens / share * SHARE_OF_TRAINING) / len(pilot.folds)
        review.margins.append(trained.reviewer.margin())
        review.add(fold, trained.reviewer.reviewed(answers, [encoded[at] for at in fold], budget))
