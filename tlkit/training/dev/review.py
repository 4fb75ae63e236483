"""Looking a trained model over: how far new texts lie from its training texts, and why it made its worst errors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.features.scope import Scope, out_of_fold_distances
from tlkit.metrics.evaluation import Evaluation
from tlkit.metrics.tallies import Row
from tlkit.models.heads.output import output_layer
from tlkit.models.network import Network
from tlkit.prediction.errors import LEAST_BUDGET, SHARE_OF_TRAINING, explained_errors
from tlkit.prediction.scoring import among
from tlkit.training.dev.head_reader import HeadReader
from tlkit.training.setup import TrainingSetup

MEASURED_EXAMPLES, LEAST_MEASURED = 1000, 20  # of dev, whose distances to the training texts say which are usual
SCOPE_WINDOWS, SCOPE_WINDOWS_OF_A_CLASS = 1000, 16  # that describe the training texts


@dataclass
class Review:
    """What is learned from dev beside its scores."""

    # Each entry of these two is a row's number and its value.
    distances: list[Any] = field(default_factory=list)  # to the training texts
    explanations: list[Any] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)  # of each head that scored a fold

    def add(self, numbers: Sequence[int], other: "Review") -> None:
        """Take the review of the rows that have these numbers."""
        self.distances += [(numbers[at], x) for at, x in other.distances]
        self.explanations += [(numbers[at], x) for at, x in other.explanations]

    def added_to(self, rows: list[Row], scope: Scope | None) -> list[Row]:
        rows = list(rows)
        for at, explanation in self.explanations:
            rows[at] = rows[at] | explanation
        for at, distance in self.distances if scope else ():
            rows[at] = rows[at] | {"confidence": rows[at]["score"] * float(scope.chance(distance))}  # type: ignore[union-attr]
        return rows


class Reviewer:
    """It is for a network whose encoder is no longer trained. `store` has the windows that it was trained on."""

    def __init__(self, setup: TrainingSetup, network: Network, store: WindowStore) -> None:
        self.setup, self.task, self.runtime, self.network, self.store = setup, setup.task, setup.runtime, network, store
        self.reader = HeadReader(network, setup.runtime, keeps_vectors=self._has_scope())
        self.scope: Scope | None = None
        self.most_windows = SCOPE_WINDOWS

    def _classes(self, windows: Any) -> tuple[np.ndarray, np.ndarray] | None:
        runs = windows.values("targets") if isinstance(windows, WindowStore) else (x.targets for x in windows)
        calibration = self.task.calibration
        return calibration.classes(np.concatenate(list(runs)).reshape(len(windows), -1)) if calibration else None

    def _has_scope(self) -> bool:
        """The classes' names alone say nothing of how far from them a real text may lie."""
        setup = self.setup
        has_texts = setup.splits["train"].has_labelled_rows or (setup.self_training and setup.self_training.has_pool)
        is_classifier = self.task.calibration and self.task.label_kind.one_class and self._classes([self.store[0]])
        return bool(has_texts and is_classifier and setup.pretrained.is_plain_encoder)

    def _sample(self, windows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for an even sample of each class its numbers, its classes, and whether a person gave those."""
        classes, is_labelled = self._classes(windows) or ((), ())
        most = max(SCOPE_WINDOWS_OF_A_CLASS, min(SCOPE_WINDOWS, self.most_windows) // len(self.task.labels))
        members = (np.flatnonzero(classes == number) for number in np.unique(classes))
        taken = np.concatenate([own[:: -(-len(own) // most)] for own in members])
        return taken, classes[taken], is_labelled[taken]

    def _described(self, windows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the same with vectors in place of the numbers."""
        taken, classes, is_labelled = self._sample(windows)
        return self.reader.vectors([windows[at] for at in taken]), classes, is_labelled

    def learn_from(self, windows: Any) -> None:
        """Fit the output layer and the scope to these windows, on an encoder that is trained."""
        self.task.training.end_head(self.network.model, windows, self.reader.inputs)
        self.scope = Scope.of(*self._described(windows)[:2])

    @torch.no_grad()
    def logits(self, encoded: list[list[Window]]) -> list[np.ndarray]:
        """Return a row for each window of each example."""
        rows = output_layer(self.network.model)(self.reader.inputs([x for windows in encoded for x in windows]).float())
        return np.split(rows.cpu().numpy(), np.cumsum(list(map(len, encoded)))[:-1])

    def margin(self) -> float:
        """Return by how much the likeliest class leads the next on the training windows, as the median of logits."""
        taken = self._sample(self.store)[0]
        second, first = np.sort(np.concatenate(self.logits([[self.store[at]] for at in taken])))[:, -2:].T
        return max(float(np.median(first - second)), 1e-6)

    def reviewed(self, rows: Sequence[Row], encoded: Iterable[list[Window]], budget: float) -> Review:
        """Explain the worst errors among these rows, and measure the distances of the first, which are `encoded`."""
        encoded, distances = list(encoded), []
        if self.scope and encoded:
            vectors = self.reader.vectors([window for windows in encoded for window in windows])
            means = [own.mean(0) for own in np.split(vectors, np.cumsum(list(map(len, encoded)))[:-1])]
            distances = self.scope.distances(np.array(means)).tolist()
        explained = {}
        if self.runtime.processes.is_main_process:
            explained = explained_errors(self.task, self.network, self.runtime, rows, budget)
        return Review(list(enumerate(distances)), list(explained.items()))

    def of_dev(self, dev: Evaluation, trained_tokens: int) -> Review:
        """Review all of dev, of which a sample of the rows that are new to the model is measured."""
        setup, review = self.setup, Review()
        if not self.task.predicting.explains:
            return review
        rows = [{"gold": x.label} | row for x, row in zip(setup.splits["dev"], dev.predictions, strict=True)]
        review.add(range(len(rows)), self.reviewed(rows, [], LEAST_BUDGET + SHARE_OF_TRAINING * trained_tokens))
        if self._has_scope() and not setup.unfit_dev:
            self.scope = Scope.of(*self._described(self.store)[:2])
            new = list(among(range(len(rows)), setup.unseen_dev))
            taken = new[:: -(-len(new) // MEASURED_EXAMPLES)]
            examples = list(among(setup.splits["dev"], np.isin(np.arange(len(rows)), taken)))
            review.add(taken, self.reviewed([], self.task.encode(examples, training=False), 0))
        return review

    def find_scope(self, review: Review) -> None:
        """Describe the training texts. Without enough new texts, they stand in for those among themselves."""
        if self._has_scope():
            vectors, classes, is_labelled = self._described(self.store)
            distances = np.array([distance for _, distance in review.distances])
            if len(distances) < LEAST_MEASURED:
                counted = is_labelled if is_labelled.sum() >= LEAST_MEASURED else np.ones(len(classes), bool)
                distances = out_of_fold_distances(vectors, classes, counted)
            self.scope = Scope.of(vectors, classes).calibrated(distances) if len(distances) >= LEAST_MEASURED else None
