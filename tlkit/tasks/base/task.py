"""`tlkit.Task`: all that is particular to a task, as the jobs see it.

A task's module imports torch only inside the methods that need it, so that data can be checked without it.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tlkit.config.fields import Settings
from tlkit.config.settings import FinetuneSettings
from tlkit.data.cache import entry, is_current
from tlkit.data.examples import Example, Split, chunks
from tlkit.engine.task import BaseTask
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.tasks.base.analysis import Analysis
from tlkit.tasks.base.label_names import LabelNames

if TYPE_CHECKING:
    import torch

    from tlkit.data.label_kind import LabelKind
    from tlkit.data.text.tokens import Tokens
    from tlkit.data.text.windows import Window
    from tlkit.models.pretrained import Head, PretrainedModel
    from tlkit.models.stored import StoredModel

ECHOED = ("text", "pair", "question", "context", "choices")  # the keys of a prediction that repeat its input


def ranked_row(prediction: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the best result's `names`, and then the rest of its `top` as NAME_2, NAME_3 and so on."""
    row = {name: prediction[name] for name in names}
    for rank, other in enumerate(prediction.get("top", [])[1:], 2):
        row |= {f"{name}_{rank}": value for name, value in other.items()}
    return row


@dataclass
class TrainingData:
    """What `Task.initialize` may learn from."""

    train: Split
    pretrained: PretrainedModel
    settings: Mapping[str, Any]
    all_train: Split | None = None  # the training data before a held-out set or a fold was taken from it
    _windows: WindowStore | None = field(default=None, init=False)

    def windows(self, task: Task) -> WindowStore:
        """Return the training windows. They are encoded once, so the task must be ready to encode when it asks."""
        if self._windows is None:
            cached = self._cached(task)
            self._windows = WindowStore.of(self._encoded(task)) if cached is None else cached
        if not len(self._windows):
            raise TlkitError(f"{self.train.name} has no token that this model knows.")
        return self._windows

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


class Task(BaseTask, Analysis, LabelNames):
    """A task that can be trained, scored and used. Subclass this or a built-in task, and pass the class to a job.

    A new task states `name`, `label_kind`, `head` and `best_by`, and has `encode`, `decode` and `example_scores`.
    All else has a default.
    """

    name: ClassVar[str]
    label_kind: ClassVar[LabelKind]  # how a row becomes an example
    head: ClassVar[Head]
    pipeline: ClassVar[str] = "feature-extraction"  # the Hub's name for the task
    default_length: ClassVar[int] = 512  # tokens in a window
    foreign_length: ClassVar[int] = 512  # the same for a checkpoint that does not say what it was trained with
    truncates: ClassVar[bool] = False  # whether it may leave out a part of a long input
    card_facts: ClassVar[tuple[str, ...]] = ()  # the entries of `state` that the model card shows
    export_entries: ClassVar[tuple[str, ...]] = ("pairs",)  # the entries of tlkit.json that an export keeps
    baseline_name: ClassVar[str] = "majority class"
    learning_rate: float = 3e-5  # the default for a model of base size, from which that for other sizes follows
    examples_in_a_step: ClassVar[int] = 16
    abstains: ClassVar[bool] = False  # whether `decode` leaves out an answer whose score is below `min_score`
    min_score = 0.0
    can_be_taught: ClassVar[bool] = False  # whether it has `taught`, and so takes --teacher

    # Each field of these classes is a flag, a YAML key and a keyword, and becomes an attribute of the task.
    Options: ClassVar[type[Settings]] = Settings  # for finetune, adapt and search; it may change common defaults
    PredictOptions: ClassVar[type[Settings]] = Settings  # for load, predict and evaluate
    ScoreOptions: ClassVar[type[Settings]] = Settings  # for evaluate alone
    ProbeOptions: ClassVar[type[Settings] | None] = None  # None says that the task can't be probed.
    DataOptions: ClassVar[type[Settings]] = Settings  # how its training data is read; these become no attributes

    score_before = False  # whether the model is also scored before it is trained
    gives_confidence = False  # whether to add a confidence for each word, where a prediction has no score otherwise

    def __init__(self, tokens: Tokens, labels: Sequence[str] = ()) -> None:
        self.tokens, self.labels = tokens, list(labels)
        for name, option in self.option_fields().items():
            if not hasattr(self, name):
                setattr(self, name, option.default)

    # Setting up

    @classmethod
    def option_fields(cls) -> dict[str, Any]:
        fields = cls.Options.model_fields | cls.ScoreOptions.model_fields | cls.PredictOptions.model_fields
        others = FinetuneSettings.model_fields | cls.DataOptions.model_fields
        return {name: option for name, option in fields.items() if name not in others}

    @classmethod
    def option_names(cls) -> list[str]:
        """List the settings that become attributes."""
        return list(cls.option_fields())

    @classmethod
    def for_data(cls, settings: Settings, read_train: Callable[[LabelKind], Split]) -> type[Task]:
        """Return the task that this training data needs, which is usually this one."""
        return cls

    @classmethod
    def training_data(cls, train: Split, settings: Any) -> Split:
        """Return what to train on, once dev has been taken from `train`."""
        return train

    @classmethod
    def open_model(cls, settings: Any, train: Split) -> PretrainedModel:
        """Return the checkpoint that training starts from."""
        from tlkit.models.pretrained import PretrainedModel

        return PretrainedModel.of(settings, seq2seq=True)

    def initialize(self, data: TrainingData) -> None:
        """Get ready to train: find the labels, take the options, and learn whatever else the data has to tell."""
        self.configure(data.settings)

    def configure(self, settings: Mapping[str, Any]) -> None:
        """Take the options that `settings` sets."""
        for name in self.option_names():
            if settings.get(name) is not None:
                setattr(self, name, settings[name])

    def state(self) -> dict[str, Any]:
        """Return what prediction needs beside the labels and the window, as JSON values for tlkit.json."""
        return {}

    def record_entries(self) -> dict[str, Any]:
        """Return more entries for tlkit.json, on which no prediction depends."""
        return {}

    def restore(self, record: dict[str, Any]) -> None:
        """Take back what `state` and `record_entries` gave. `record` is empty for other people's checkpoints."""

    def join_labels(self) -> None:
        """Make one label of the outputs that have one name, as --label-map may give them."""
        names = list(dict.fromkeys(self.labels))
        if len(names) < len(self.labels) and self.activation == "softmax":
            self.joins, self.labels = np.equal.outer(self.labels, names).astype(np.float32), names

    @classmethod
    def from_pretrained(cls, pretrained: StoredModel, settings: Any) -> Self:
        """Return the task of a trained model, ready to predict."""
        record = pretrained.record
        # A model does best on the window that it was trained with.
        task = cls(pretrained.tokens(settings.max_length, record.get("max_length", cls.foreign_length)))
        stored = record.get("labels") if "probe" in record else None
        labels = stored or cls.model_labels(pretrained)
        task.take_labels(labels, settings.label_map or {}, spelled_as=stored or pretrained.labels)
        task.configure(record.get("task_options", {}))
        task.restore(record)
        task.join_labels()
        task.configure(dict(settings))
        return task

    # Training

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        """Return the model to train, with `changes` to its config. By default it has an output for each label."""
        from tlkit.models.heads.output import load_with_labels

        return load_with_labels(pretrained, self.head, self.outputs, kept=self.kept_rows(pretrained), **changes)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return one loss for each row of `outputs`. The engine takes their mean over the whole step."""
        import torch

        return torch.nn.functional.cross_entropy(outputs.float(), targets, reduction="none")

    def weigh_targets(self, windows: WindowStore) -> None:
        """Work out the weights that `loss` gives to classes, for a task that has any."""

    def start_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], torch.Tensor]) -> None:
        """Give new outputs better weights than random ones. `head_inputs` gives what the output layer reads."""

    @classmethod
    def training_size(cls, train: Split) -> int | None:
        """Return how many examples the data is worth, for a task in which one may be a whole document."""
        return None

    @classmethod
    def taught(cls, example: Example, prediction: dict[str, Any], names: Mapping[str, str]) -> Example:
        """Return an example with a teacher's prediction as its label. `names` spells the teacher's labels anew."""
        raise NotImplementedError

    def as_trained(self, gold: Example) -> Example:
        """Return a gold example divided as the model reads it."""
        return gold

    def batch_size(self, examples: int, windows: int, in_a_step: int) -> int:
        """Return the number of windows in a step that is to hold `in_a_step` examples."""
        return in_a_step

    def chosen_settings(self) -> dict[str, Any]:
        """Return the options that `initialize` has decided, for the run's recipe."""
        return {}

    def logit_scale(self, predict_dev: Callable[[BaseTask], Iterable[Any]] | None) -> float | None:
        """Return the factor that calibrates the trained model's logits, or None to leave them as they are."""
        return None

    def tune(self, predictions: list[Any], gold: list[Any]) -> list[Any]:
        """Fit what turns outputs into decisions to the dev set, and decide anew."""
        return predictions

    def finish(self, model: Any) -> None:
        """Make a trained model and its tokenizer stand alone, for users without tlkit."""

    def extra_tensors(self, pretrained: PretrainedModel, model: Any) -> dict[str, torch.Tensor]:
        """Return tensors to save beside the model's own."""
        return {}

    @classmethod
    def strata(cls, example: Example) -> Iterable[Hashable]:
        """Return what a held-out set should have its share of."""
        return cls.label_names(example)

    @classmethod
    def pretraining_texts(cls, train: Iterable[Example]) -> Iterator[Example]:
        """Yield the text of each training example that `adapt` pretrains on."""
        return iter(train)

    # Predicting

    def describe(self, data: Split) -> str:
        """Say in a few words how `data` will be read."""
        return f"windows of {self.tokens.max_length} tokens"

    def for_prediction(self) -> BaseTask:
        """Return what `predict` runs the network with, or refuse a model that can't predict."""
        return self

    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        """Refuse input that has two texts where the model reads one, or the reverse. None is not known."""
        if trained_on_pairs and not has_pairs:
            raise TlkitError("This model was trained on pairs of texts. Give the second with --pair or --pair-column.")
        if has_pairs and not trained_on_pairs:
            raise TlkitError("This model reads single texts, and the input has pairs. Choose one with --text-column.")

    def check_inputs(self, examples: Iterable[Example]) -> None:
        """Refuse inputs that there is nothing to predict for."""

    def sureness(self, prediction: Mapping[str, Any]) -> float | None:
        """Return how sure the model is of a prediction, for --least-sure, or None if the task can't say."""
        return None

    def caveats(self, prediction: Mapping[str, Any]) -> list[str]:
        """Return what is amiss with a prediction, each as the end of the sentence "3 of 9 rows of FILE ..."."""
        return [f"were cut to {self.tokens.max_length} tokens (--max-length)."] if prediction.get("truncated") else []

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        """Return what a table adds to the input's columns: at least one row, of plain values."""
        return [{name: value for name, value in prediction.items() if name not in ECHOED}]

    def tagged_words(self, prediction: dict[str, Any]) -> tuple[list[str], list[str]]:
        """Return the words and the tags of a prediction, for a task with a label for each word."""
        return prediction["words"], prediction["tags"]

    @classmethod
    def example_input(cls, record: dict[str, Any]) -> str:
        """Return an input as Python code, for the model card."""
        return '("A text.", "A second text.")' if record["pairs"] else '"A text."'

    @classmethod
    def usage(cls, record: dict[str, Any]) -> str:
        """Return the model card's call that predicts with the model in FOLDER."""
        own = f", task={json.dumps(record['task_class'], ensure_ascii=False)}" if "task_class" in record else ""
        return f'tlkit.load("FOLDER"{own}).predict([{cls.example_input(record)}])'

    # Scoring

    def as_input(self, gold: Example) -> Example:
        """Return a gold example as `predict` would read it, with its label kept."""
        return gold

    def beside_gold(self, prediction: Any, example: Example) -> Any:
        """Return the prediction for `as_input`'s example in the form that is scored and stored."""
        return prediction

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        """Score exactly what `decode` returned. By default, these are the scores that `compare` resamples."""
        return self.tally([row | {"gold": label} for row, label in zip(predictions, gold, strict=True)]).scores()

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        """Return predictions and references as the modules of --metric take them."""
        raise TlkitError(f"--metric does not apply to the task {self.name}.")

    def perfect(self, label: Any) -> dict[str, Any]:
        """Return a prediction that is right, as far as `score` looks. With it, --best-by is checked before training."""
        return dict.fromkeys(("label", "labels", "score", "tags"), label)

    def baseline(self, train: Split, windows: WindowStore, dev: Split) -> list[Any] | None:
        """Return the predictions for `dev` that need no model, or None if the task has none."""
        return None

    def classic_baseline(self, train: Split) -> Callable[[Split], list[Any]] | None:
        """Fit a cheap model with no pretrained weights and return its `predict`, or None if the task has none."""
        return None

    def variants(self) -> dict[str, Task]:
        """Return other ways to use the trained model, to be scored beside this one, which may be among them."""
        return {}
