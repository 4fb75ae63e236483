"""A task made from labelled data: everything up to loading the weights, so that a mistake costs seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from tlkit.config.settings import ModelSettings
from tlkit.console import silently, warn
from tlkit.data.checks.counts import ExampleCounts, check_context, count_examples
from tlkit.data.checks.lengths import unreadable_text
from tlkit.data.examples import Split
from tlkit.data.splits.seen import Seen
from tlkit.engine.model_choice import warn_of_language
from tlkit.engine.runtime import Runtime
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.metrics.criterion import Criterion
from tlkit.metrics.evaluation import Evaluation
from tlkit.models.pretrained import PretrainedModel
from tlkit.prediction.scoring import Scorer, among
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.training.dev.rows import MOST_OUT_OF_FOLD, Pilot, with_dev
from tlkit.training.lineage import Lineage, lineage_of
from tlkit.training.splits import checked
from tlkit.training.starting_model import sample_texts
from tlkit.training.static_start import starting_model
from tlkit.training.unlabelled.self_tagging import SelfTagging
from tlkit.training.unlabelled.self_training import SelfTraining
from tlkit.training.unlabelled.teacher import Teacher

OPTIONS = {"best_by", "best_is", "metric", "label_separator"}  # the settings that are keywords of `set_up`
LEAST_UNSEEN = 10  # Fewer new rows, in a dev set that has more seen ones, choose nothing.


@dataclass(frozen=True)
class TrainingSetup:
    pretrained: PretrainedModel
    scorer: Scorer
    splits: dict[str, Split]  # train, dev, and any others to score at the end
    counts: dict[str, ExampleCounts]
    criterion: Criterion
    data: TrainingData
    held_out: bool = False  # whether dev was taken from train
    pilots: Sequence[Pilot] = ()  # With --refit, train holds the dev rows too, and these runs score them.
    teacher: Teacher | None = None
    lineage: Lineage = field(default_factory=Lineage)  # of the starting model and the teacher
    unseen_dev: np.ndarray | None = None  # the rows of dev that choose, where the model is trained on the others
    unfit_dev: str = ""  # why dev can choose no checkpoint, threshold or calibration, if it can't
    self_training: SelfTraining | SelfTagging | None = None
    # What a classifier's output layer reads before training, which is the same for the pilots and the model.
    start_inputs: dict[bytes, Any] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return self.scorer.task

    @property
    def windows(self) -> WindowStore:
        return self.data.windows(self.task)

    @property
    def best_by(self) -> str:
        return self.criterion.name

    @property
    def runtime(self) -> Runtime:
        """The scorer's runtime, which in training is always PyTorch's."""
        return cast(Runtime, self.scorer.runtime)

    @property
    def _adding(self) -> Teacher | SelfTraining | SelfTagging | None:
        """What adds model-labelled rows to train."""
        return self.teacher or self.self_training

    @property
    def known_by(self) -> dict[str, Split]:
        """The splits by which a stopped run is recognised. A model's labels may differ between machines."""
        return self.splits | ({"train": self._adding.labelled} if self._adding else {})

    @property
    def other_inputs(self) -> dict[str, str]:
        """A digest of any teacher and unlabelled text."""
        return {"teacher": self._adding.digest} if self._adding and self._adding.digest else {}

    def train_for(self, name: str) -> Split:
        """Return the training data of the model that is scored on the split `name`, unless that is out of fold."""
        return self.pilots[0].train if self.pilots and name == "dev" else self.splits["train"]

    @cached_property
    def trained_lineage(self) -> Lineage:
        """The lineage of the model once it is fine-tuned on train."""
        return self.lineage.after(self.splits["train"], has_labels=True)

    def unseen_rows(self, name: str) -> np.ndarray | None:
        """Return for each row of a split whether it is new to the model and its ancestors, or None if all are."""
        if name == "dev" and self.data.is_out_of_fold:
            return None
        train = self.train_for(name)
        seen = (
            self.trained_lineage.labelled if train is self.splits["train"] else self.lineage.labelled | Seen.of(train)
        )
        return seen.unseen_rows(self.splits[name])

    def reported(self, name: str, evaluation: Evaluation) -> dict[str, Any]:
        return self.scorer.reported(evaluation, self.splits[name], self.unseen_rows(name))

    def check_has_dev(self, job: str, *, chooses: bool = False) -> None:
        """Refuse a job that compares dev scores if there are none or, where it `chooses` by them, they are unfit."""
        if problem := "no row can be held out" if "dev" not in self.splits else self.unfit_dev * chooses:
            raise TlkitError(f"{job} needs dev scores, and {problem}. Give --dev FILE with rows that are new.")


def set_up(
    settings: ModelSettings,
    task_class: type[Task],
    splits: dict[str, Split],
    *,
    best_by: str | None = None,
    best_is: str | None = None,
    metric: list[str] | None = None,
    label_separator: str = ",",
    all_train: Split | None = None,
) -> TrainingSetup:
    """Check the data and make the task. `all_train` is the training data before a fold was taken from it."""
    all_train = all_train or splits["train"]
    counts, findings, labels = checked(task_class, splits, label_separator)
    has_rows = splits["train"].has_labelled_rows
    findings = [
        x for x in findings if has_rows or splits["train"].name not in x.message or x.stops
    ]  # A text may be just a name.
    for finding in findings:
        if not finding.stops:
            warn(str(finding))
    if errors := [str(finding) for finding in findings if finding.stops]:
        raise TlkitError("\n".join(errors))
    pretrained = task_class.training.open_model(settings, task_class.training.data(splits["train"], settings))
    pretrained = starting_model(pretrained, settings)
    pretrained.check_suits(task_class.head)
    if pretrained.is_static and counts["train"].pairs:
        raise TlkitError("A static model can't tell how two texts relate. Train a model with layers on pairs.")
    runtime = Runtime.of(settings, pretrained)
    tokens = pretrained.tokens(settings.max_length, task_class.training.default_length)
    teacher = Teacher(settings, task_class, splits) if getattr(settings, "teacher", None) else None
    if teacher and getattr(settings, "names", None) is not None:
        raise TlkitError("--teacher labels the text by itself. Leave out --names, or train the teacher with them.")
    kind: Any = SelfTagging if task_class.label_kind.entities else SelfTraining
    self_training = None if teacher else kind.of(settings, task_class, splits, pretrained)
    warn_of_language(pretrained, sample_texts(settings, task_class, splits))
    lineage = lineage_of(pretrained) | (lineage_of(teacher.predictor.pretrained) if teacher else Lineage())
    if lineage.doubt:
        warn(f"{lineage.doubt} Scores on any row that it was trained on are too high.")
    given, pilots = list(splits.values()), list[Pilot]()
    if held_out := has_rows and "dev" not in splits and not getattr(settings, "has_no_dev", False):
        size = task_class.training.size(splits["train"]) or counts["train"].examples
        by_fold = size <= MOST_OUT_OF_FOLD and task_class.training.scores_out_of_fold(
            dict(settings), pretrained, labels
        )
        splits, pilots = with_dev(settings, task_class, splits, size, labels, lineage.labelled, by_fold=by_fold)
        counts |= {
            name: count_examples(splits[name], labels=True, warns=False) for name in splits.keys() & {"train", "dev"}
        }

    def extended(train: Split) -> Split:
        adding = teacher or self_training
        return task_class.training.data(adding.extended(train) if adding else train, settings)

    def made(splits: dict[str, Split]) -> tuple[Scorer, TrainingData, Criterion, dict[str, Split]]:
        task = task_class(tokens)
        data = TrainingData(splits["train"], pretrained, dict(settings), all_train, self_training is not None)
        data.is_out_of_fold = any(pilot.folds for pilot in pilots)
        task.initialize(data)
        task.objective.check_suits(task)
        others = sorted(splits.keys() - {"train"})
        splits = {"train": splits["train"]} | {
            name: task.label_space.align(splits[name]) if counts[name].labelled else splits[name] for name in others
        }
        scorer, score = Scorer(task, runtime, metric), best_by or task_class.best_by
        if score == task_class.best_by and not metric and not best_is:
            return scorer, data, task.scoring.criterion(score), splits
        return scorer, data, _criterion(scorer, splits.get("dev", splits["train"]), score, best_is), splits

    for split in given:
        if unknown := unreadable_text(split, tokens):
            warn(str(unknown))
    if self_training:  # A mistake in the flags should not wait until the text is embedded.
        with silently(True):
            made(splits)
    if (train := extended(splits["train"])) is not splits["train"] or (self_training and pilots):
        splits, pilots = splits | {"train": train}, [replace(x, train=extended(x.train)) for x in pilots]
        counts |= {"train": count_examples(train, labels=True, warns=False)}
    scorer, data, criterion, splits = made(splits)
    check_context(getattr(settings, "context", None), counts["train"], splits["train"].name)
    setup = TrainingSetup(pretrained, scorer, splits, counts, criterion, data, held_out, pilots, teacher, lineage)
    setup = replace(setup, self_training=self_training)
    return _with_choosing_rows(setup) if "dev" in splits else setup


def _with_choosing_rows(setup: TrainingSetup) -> TrainingSetup:
    """Find the rows of dev that may choose the checkpoint and calibrate it."""
    task, dev, seen = setup.task, setup.splits["dev"], setup.lineage.labelled
    unseen, problem = setup.unseen_rows("dev"), ""
    if unseen is not None and unseen.sum() < min(LEAST_UNSEEN, len(unseen) / 2):
        problem = f"the model is trained on {np.sum(~unseen):,} of the {len(unseen):,} dev rows"
    elif (old := seen.unseen_rows(setup.splits["train"])) is not None:
        in_dev = {name for example in among(dev, unseen) for name in task.label_space.names(example)}
        trained = {name for example in among(setup.splits["train"], ~old) for name in task.label_space.names(example)}
        if 2 * len(trained - in_dev) > len(trained):
            problem = f"dev has no row of {listing(sorted(trained - in_dev), 5)} that is new to the model"
    if problem:
        warn(
            f"The dev data is not used to choose a checkpoint or to calibrate the model, because {problem}. "
            "Give --dev with rows that the model has not seen."
        )
    return replace(setup, unseen_dev=unseen if unseen is not None and unseen.any() else None, unfit_dev=problem)


def _criterion(scorer: Scorer, dev: Split, best_by: str, best_is: str | None) -> Criterion:
    """Score the gold labels against themselves, so that a wrong name does not surface after an epoch."""
    gold = [example.label for example in dev]
    perfect = list(map(scorer.task.scoring.perfect, gold))
    names = [name for name, value in scorer.scores(perfect, gold).items() if isinstance(value, float)]
    if best_by not in names:
        raise TlkitError(f"--best-by {quoted(best_by)} is not one of {listing(names)}.{suggestion(best_by, names)}")
    if best_by in scorer.task.scoring.score(perfect, gold):
        if best_is:
            raise TlkitError(f"--best-is is for a score of --metric, and {best_by} is tlkit's own. Leave it out.")
        return scorer.task.scoring.criterion(best_by)
    if criterion := Criterion(best_by, best_is == "lowest") if best_is else Criterion.of_module(best_by):
        return criterion
    raise TlkitError(
        f"--best-by {quoted(best_by)}: is a low or a high score better? Give --best-is lowest or --best-is highest."
    )
