"""`tlkit.Task`: all that is particular to a task, as the jobs see it.

A task's module imports torch only inside the methods that need it, so that data can be checked without it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from tlkit.config.fields import Settings
from tlkit.config.training import FinetuneSettings
from tlkit.data.cache import entry, is_current
from tlkit.data.examples import Split, chunks
from tlkit.engine.task import BaseTask
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.metrics.tallies import Row, Tally, mean_tally
from tlkit.tasks.parts.baselines import Baselines
from tlkit.tasks.parts.calibration import Calibration
from tlkit.tasks.parts.label_space import LabelSpace
from tlkit.tasks.parts.moved import refuse_misplaced
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import Report
from tlkit.tasks.parts.scoring import Scoring
from tlkit.tasks.parts.training import Training

if TYPE_CHECKING:
    import torch

    from tlkit.data.label_kind import LabelKind
    from tlkit.data.text.tokens import Tokens
    from tlkit.data.text.windows import Window
    from tlkit.models.pretrained import HeadSpec, PretrainedModel
    from tlkit.models.stored import StoredModel


@dataclass
class TrainingData:
    """What `Task.initialize` may learn from."""

    train: Split
    pretrained: PretrainedModel
    settings: Mapping[str, Any]
    all_train: Split | None = None  # the training data before a held-out set or a fold was taken from it
    has_weights: bool = False  # whether some rows have a `WeightedLabel`
    is_out_of_fold: bool = False  # whether pilots score every row
    store: WindowStore | None = None  # the windows, once they are encoded

    def windows(self, task: Task) -> WindowStore:
        """Return the training windows. They are encoded once, so the task must be ready to encode when it asks."""
        if self.store is None:
            cached = self._cached(task)
            self.store = WindowStore.of(self._encoded(task)) if cached is None else cached
        if not len(self.store):
            raise TlkitError(f"{self.train.name} has no token that this model knows.")
        return self.store

    def _encoded(self, task: Task) -> Iterator[list[Window]]:
        for examples in chunks(task.gather(self.train)):
            yield from task.encode(examples, training=True)

    def _cached(self, task: Task) -> WindowStore | None:
        from datasets.fingerprint import Hasher

        def how() -> Any:
            return type(task), task.tokens, {x: Hasher.hash(y) for x, y in sorted(vars(task).items()) if x != "tokens"}

        if path := entry([self.train], how, ".arrow"):
            with suppress(OSError):  # A cache that is full only costs time.
                return WindowStore.cached(path, self._encoded(task), lambda: is_current([self.train]))
        return None


class Task(BaseTask):
    """A task that can be trained, scored and used. Subclass this or a built-in task, and pass the class to a job.

    A new task states `name`, `label_kind`, `head` and `best_by`, and has `encode`, `decode` and `example_scores`.
    All else has a default. `BaseTask` has the members that the engine calls.
    """

    name: ClassVar[str]
    label_kind: ClassVar[LabelKind]  # how a row becomes an example
    head: ClassVar[HeadSpec]
    best_by: ClassVar[str]  # the score that picks the best checkpoint, by default
    lower_is_better: ClassVar[Collection[str]] = ("loss",)  # All other scores should be high.
    learning_rate: float = 3e-5  # the default for a model of base size, from which that for other sizes follows
    examples_in_a_step: ClassVar[int] = 16

    # Each field of these classes is a flag, a YAML key and a keyword, and becomes an attribute of the task.
    Options: ClassVar[type[Settings]] = Settings  # for finetune, adapt and search; it may change common defaults
    PredictOptions: ClassVar[type[Settings]] = Settings  # for load, predict and evaluate

    # The parts that every task holds, and then those that it may lack.
    label_space = LabelSpace()
    training = Training()
    scoring = Scoring()
    predicting = Predicting()
    report = Report()
    baselines: Baselines | None = None
    calibration: Calibration | None = None
    # With `taught(example, prediction, names)` it takes --teacher. That returns the example with a teacher's
    # prediction as its label, whose names it spells anew by `names`.
    taught: Any = None

    _gold_names: Mapping[str, str] = {}  # --label-map, where it renames the gold data's labels and not the model's
    _min_score = 0.0
    _gives_confidence = False  # whether to add a confidence for each word, where a prediction has no score otherwise

    def __init_subclass__(cls) -> None:
        refuse_misplaced(cls)

    def __init__(self, tokens: Tokens, labels: Sequence[str] = ()) -> None:
        self.tokens, self.labels = tokens, list(labels)
        for name, option in self._option_fields().items():
            if not hasattr(self, name):
                setattr(self, name, option.default)

    @property
    def labels(self) -> list[str]:
        """The names of the classes, tags or types."""
        return self._labels

    @labels.setter
    def labels(self, labels: list[str]) -> None:
        self._labels, self._index = labels, {label: index for index, label in enumerate(labels)}

    @property
    def outputs(self) -> list[str]:
        """The name of each of the head's outputs. Most tasks have one for each label."""
        return self.labels

    def initialize(self, data: TrainingData) -> None:
        """Get ready to train: find the labels, take the options, and learn whatever else the data has to tell."""
        self._configure(data.settings)
        self._gives_confidence = True  # A run's report ranks errors by it.

    def state(self) -> dict[str, Any]:
        """Return what prediction needs beside the labels and the window, as JSON values for tlkit.json."""
        return {}

    def restore(self, record: dict[str, Any]) -> None:
        """Take back what `state` gave. `record` is empty for other people's checkpoints."""

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        """Return the model to train, with `changes` to its config. By default it has an output for each label."""
        from tlkit.models.heads.output import load_with_labels

        kept = self.label_space.kept_rows(pretrained)
        return load_with_labels(pretrained, self.head, self.outputs, kept=kept, **changes)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return one loss for each row of `outputs`. The `objective` weighs them over the whole step."""
        import torch

        return torch.nn.functional.cross_entropy(outputs.float(), targets, reduction="none")

    @classmethod
    def example_scores(cls, row: Row) -> dict[str, float]:
        """Score one prediction, which has the label as `gold`. A split's scores are the means of these."""
        raise NotImplementedError

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        """Return the scores as sums over examples. `positive` is the class that F1 is of, for a task that has one."""
        return mean_tally([cls.example_scores(row) for row in rows])

    @classmethod
    def _option_fields(cls) -> dict[str, Any]:
        fields = cls.Options.model_fields | cls.scoring.Options.model_fields | cls.PredictOptions.model_fields
        others = FinetuneSettings.model_fields | cls.training.DataOptions.model_fields
        return {name: option for name, option in fields.items() if name not in others}

    @classmethod
    def _option_names(cls) -> list[str]:
        """List the settings that become attributes."""
        return list(cls._option_fields())

    def _configure(self, settings: Mapping[str, Any]) -> None:
        """Take the options that `settings` sets."""
        for name in self._option_names():
            if settings.get(name) is not None:
                setattr(self, name, settings[name])


def open_task(task_class: type[Task], model: StoredModel, settings: Any) -> Task:
    """Return the task of a trained model, ready to predict with the window that it was trained with."""
    task = task_class(
        model.tokens(settings.max_length, model.record.max_length or task_class.predicting.foreign_length)
    )
    task.predicting.open(model, settings)
    return task
