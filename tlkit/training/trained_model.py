"""Loading a model, training it and calibrating it. With --refit, a pilot run comes first and gives the dev scores."""

from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from tlkit.config.settings import TrainSettings
from tlkit.console import quietly, say
from tlkit.data.text.windows import Window
from tlkit.engine.inference import infer
from tlkit.engine.memory import release_trained
from tlkit.engine.progress import Progress, Resumption
from tlkit.engine.training import train
from tlkit.engine.window_store import WindowStore
from tlkit.metrics.evaluation import Evaluation
from tlkit.models.heads.output import output_layer, rescale_output
from tlkit.prediction.scoring import among
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.training.averaging import average_with_start
from tlkit.training.head_warm_up import warm_up_head
from tlkit.training.setup import TrainingSetup
from tlkit.training.transfer import apply_transfer

PILOT_SHARE_OF_MINUTES = 0.45
WINDOWS_IN_A_PASS = 32
CALIBRATION_EXAMPLES = 2000


class TrainedModel:
    """A model that is loaded to be trained on the windows of `store`."""

    def __init__(self, settings: TrainSettings, out: Path, setup: TrainingSetup, store: WindowStore) -> None:
        self.setup, self.store, self.task, self.runtime = setup, store, setup.scorer.task, setup.runtime
        loop = settings.sized(store.tokens / len(store), self.task.tokens.max_length)
        sizes = setup.counts["train"].examples, len(setup.data.windows(self.task)), self.task.examples_in_a_step
        self.batch_size = loop.batch_size or self.task.batch_size(*sizes)
        self.loop = loop.model_copy(update={"batch_size": self.batch_size, "out": out})
        release_trained()
        with self.runtime.own_randomness(settings.seed):
            self.model = self.task.load_model(setup.pretrained, **setup.pretrained.dropout_changes(settings.dropout))
            self.lora = apply_transfer(self.model, settings, shards=self.runtime.shards)
        self.network = self.runtime.network(self.model, self.task.head)
        self.task.start_head(self.model, store, self._head_inputs)
        self.summary: dict[str, Any] = {}

    @torch.no_grad()
    def _head_inputs(self, windows: list[Window]) -> torch.Tensor:
        inputs: list[torch.Tensor] = []
        with output_layer(self.model).register_forward_pre_hook(
            lambda _, given: inputs.append(given[0].flatten(0, -2))
        ):
            for at in range(0, len(windows), WINDOWS_IN_A_PASS):
                with self.runtime.autocast():
                    self.network(self.network.collate(windows[at : at + WINDOWS_IN_A_PASS]).to(self.runtime.device))
        return torch.cat(inputs)

    def score(self, name: str = "dev", task: Task | None = None) -> Evaluation:
        scorer = replace(self.setup.scorer, task=task or self.task)
        return scorer(self.network, self.setup.splits[name], self.setup.counts[name].examples)

    def judge(self) -> Evaluation:
        """Score the rows of dev that the model is not trained on, and fit its thresholds to them."""
        setup = self.setup
        return setup.scorer(
            self.network, setup.splits["dev"], setup.counts["dev"].examples, tune=True, rows=setup.unseen_dev
        )

    def train(self, start: Resumption, *, chooses: bool, **options: Any) -> Progress:
        """Train, and keep the weights that are best on dev if this run `chooses`, or else the last."""
        setup = self.setup
        share = setup.counts["dev"].examples / setup.counts["train"].examples if chooses else 0
        options |= {"score": self.judge if chooses else None, "criterion": setup.criterion, "dev_share": share}
        progress = train(self.network, self.task, self.store, self.loop, self.runtime, start, **options)
        self.summary = progress.summary()
        return progress

    def calibrate(self) -> float | None:
        """Fit the scale of the logits to dev, for a task that wants it, and return that scale."""
        every = -(-self.setup.counts["dev"].examples // CALIBRATION_EXAMPLES)
        sample = islice(among(self.setup.splits["dev"], self.setup.unseen_dev), 0, None, every)
        scale = self.task.logit_scale(
            lambda through: infer(self.network, through, sample, self.runtime, title="Calibrating")
        )
        self.scale_logits(scale)
        return scale

    def scale_logits(self, scale: float | None) -> None:
        if scale is not None:
            rescale_output(self.model, scale, 0)
            self.summary["logit_scale"] = scale


def train_model(
    settings: TrainSettings,
    out: Path,
    setup: TrainingSetup,
    start: Resumption,
    scored: list[str],
    should_prune: Callable[[list[dict[str, Any]]], bool] | None,
) -> tuple[TrainedModel, Evaluation | None, dict[str, Any]]:
    """Return the trained model, its evaluation on all of dev if that is known, and any scores from before training."""
    task, stored, pilot = setup.scorer.task, start.stored or {}, None
    # A stopped run goes on choosing by the rows that gave its best score so far.
    start.notes["chooses_by_unseen"] = stored.get("chooses_by_unseen", not stored)
    setup = setup if start.notes["chooses_by_unseen"] else replace(setup, unseen_dev=None, unfit_dev="")
    if setup.pilot_train is not None:
        pilot = start.notes["pilot"] = stored.get("pilot") or _pilot(settings, out, setup)
        settings = _with_share_of_minutes(settings, 1 - PILOT_SHARE_OF_MINUTES)
    trained, before = TrainedModel(settings, out, setup, setup.data.windows(task)), {}
    is_language_model, chooses = (
        not task.label_kind.has_labels,
        "dev" in setup.splits and not (pilot or setup.unfit_dev),
    )
    if is_language_model and setup.pretrained.new_weights:
        trained.loop = warm_up_head(trained.network, setup, trained.store, trained.loop, is_done=bool(stored))
    for name in scored if task.score_before else []:
        key = "before" if name == "dev" else f"{name}_before"
        before[key] = start.notes[key] = stored.get(key) or trained.score(name).scores
    to_beat = Evaluation(before["before"], []) if is_language_model else None
    progress = trained.train(start, chooses=chooses, start_scores=to_beat, should_prune=should_prune)
    dev = progress.best if chooses else None
    if dev and progress.best_step and (share := getattr(settings, "start_share", None)):
        dev = average_with_start(trained.model, setup, share, before["before"]["loss"], dev, trained.score)
        trained.summary["averaged"] = dev is not progress.best
    if pilot:
        dev = Evaluation(**pilot["dev"])
        trained.scale_logits(pilot["logit_scale"])
        trained.summary |= {"pilot_seconds": pilot["seconds"], "seconds": progress.seconds + pilot["seconds"]}
    elif chooses and trained.calibrate() is not None:
        dev = trained.judge()
    elif not chooses:
        trained.scale_logits(task.logit_scale(None))
    if dev and not setup.unfit_dev:  # The thresholds become those of these scores.
        predictions = among(dev.predictions, setup.unseen_dev if pilot else None)
        task.tune(list(predictions), [example.label for example in among(setup.splits["dev"], setup.unseen_dev)])
    return trained, dev if pilot or setup.unseen_dev is None else None, before


def _pilot(settings: TrainSettings, out: Path, setup: TrainingSetup) -> dict[str, Any]:
    """Train without the dev rows, and return the scores and the calibration that they give."""
    assert setup.pilot_train is not None
    say("Training the pilot, without the dev rows.")
    settings = _with_share_of_minutes(settings, PILOT_SHARE_OF_MINUTES).model_copy(
        update={"callbacks": None, "log_to": None}
    )
    store = TrainingData(setup.pilot_train, setup.pretrained, {}).windows(setup.scorer.task)
    with quietly():
        trained = TrainedModel(settings, out, setup, store)
    seconds = trained.train(Resumption(), chooses=False).seconds
    scale = None if setup.unfit_dev else trained.calibrate()
    dev = None if setup.unfit_dev else trained.judge()
    dev = dev if dev and setup.unseen_dev is None else trained.score()
    say(f"The pilot's dev {setup.best_by} is {dev.scores[setup.best_by]:.4f}. Training on every row.")
    return {"dev": asdict(dev), "logit_scale": scale, "seconds": seconds}


def _with_share_of_minutes(settings: TrainSettings, share: float) -> TrainSettings:
    return settings.model_copy(update={"max_minutes": settings.max_minutes and settings.max_minutes * share})
