"""Loading a model, training it, scoring it and calibrating it."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from tlkit.config.training import TrainSettings
from tlkit.engine.inference import infer
from tlkit.engine.memory import release_trained
from tlkit.engine.progress import Progress, Resumption
from tlkit.engine.training import train
from tlkit.engine.window_store import WindowStore
from tlkit.metrics.evaluation import Evaluation
from tlkit.models.heads.output import rescale_output
from tlkit.prediction.scoring import among
from tlkit.tasks.base.task import Task
from tlkit.training.dev.head_reader import HeadReader
from tlkit.training.dev.review import Reviewer
from tlkit.training.setup import TrainingSetup
from tlkit.training.transfer import apply_transfer

CALIBRATION_EXAMPLES = 2000


class TrainedModel:
    """A model that is loaded to be trained on the windows of `store`."""

    def __init__(self, settings: TrainSettings, out: Path, setup: TrainingSetup, store: WindowStore) -> None:
        self.setup, self.store, self.task, self.runtime = setup, store, setup.task, setup.runtime
        loop = settings.sized(store.tokens / len(store), self.task.tokens.max_length)
        sizes = setup.counts["train"].examples, len(setup.data.windows(self.task)), self.task.examples_in_a_step
        self.batch_size = loop.batch_size or self.task.training.batch_size(*sizes)
        self.loop = loop.model_copy(update={"batch_size": self.batch_size, "out": out})
        release_trained()
        with self.runtime.own_randomness(settings.seed):
            self.model = self.task.load_model(setup.pretrained, **setup.pretrained.dropout_changes(settings.dropout))
            self.lora = apply_transfer(self.model, settings, shards=self.runtime.shards)
        self.network = self.runtime.network(self.model, self.task.head)
        known = setup.start_inputs if setup.pilots and self.task.label_kind.one_class else None
        reader = HeadReader(self.network, self.runtime, keeps_vectors=False, known=known)
        self.task.training.start_head(self.model, store, reader.inputs)
        self.reviewer = Reviewer(setup, self.network, store)
        self.summary: dict[str, Any] = {}

    def score(self, name: str = "dev", task: Task | None = None) -> Evaluation:
        scorer = replace(self.setup.scorer, task=task or self.task)
        return scorer(self.network, self.setup.splits[name], self.setup.counts[name].examples)

    def scores_before(self, start: Resumption, names: list[str]) -> dict[str, Any]:
        """Return the scores of the starting weights on these splits. A run that goes on has them in its checkpoint."""
        keys = {name: "before" if name == "dev" else f"{name}_before" for name in names}
        scores = {key: (start.stored or {}).get(key) or self.score(name).scores for name, key in keys.items()}
        start.notes.update(scores)
        return scores

    def judge(self) -> Evaluation:
        """Score the rows of dev that the model is not trained on, and fit its thresholds to them."""
        setup = self.setup
        return setup.scorer(
            self.network, setup.splits["dev"], setup.counts["dev"].examples, tune=True, rows=setup.unseen_dev
        )

    def train(self, start: Resumption, *, chooses: bool, ends_head: bool = True, **options: Any) -> Progress:
        """Train, and keep the weights that are best on dev if this run `chooses`, or else the last."""
        setup = self.setup
        share = setup.counts["dev"].examples / setup.counts["train"].examples if chooses else 0
        options |= {"score": self.judge if chooses else None, "criterion": setup.criterion, "dev_share": share}
        progress = train(self.network, self.task, self.store, self.loop, self.runtime, start, **options)
        if ends_head and not chooses:
            self.task.training.end_head(self.model, self.store, self.reviewer.reader.inputs)
        self.summary = progress.summary()
        return progress

    def calibrate(self) -> float | None:
        """Fit the scale of the logits to dev, for a task that wants it, and return that scale."""
        if not self.task.calibration:
            return None
        every = -(-self.setup.counts["dev"].examples // CALIBRATION_EXAMPLES)
        sample = islice(among(self.setup.splits["dev"], self.setup.unseen_dev), 0, None, every)
        scale = self.task.calibration.logit_scale(
            lambda through: infer(self.network, through, sample, self.runtime, title="Calibrating")
        )
        self.scale_logits(scale)
        return scale

    def calibrate_without_dev(self) -> None:
        self.scale_logits(self.task.calibration.logit_scale(None) if self.task.calibration else None)

    def scale_logits(self, scale: float | None) -> None:
        if scale is not None:
            rescale_output(self.model, scale, 0)
            self.summary["logit_scale"] = scale
