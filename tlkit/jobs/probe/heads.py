"""Training one head on stored features. A finished head is kept, so that a killed job goes on after it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tlkit.config.probe import ProbeSettings
from tlkit.config.training import OptimizerSettings, TrainSettings
from tlkit.console import quietly
from tlkit.data.examples import Split, chunks
from tlkit.data.text.windows import Window
from tlkit.engine.checkpoints import Checkpoints
from tlkit.engine.memory import release_trained
from tlkit.engine.progress import Progress, Resumption
from tlkit.engine.training import train
from tlkit.engine.window_store import WindowStore
from tlkit.features.probes.choices import Choice
from tlkit.features.probes.linear_fit import NUMBERS_IN_A_BLOCK
from tlkit.features.probes.probe import WEIGHTS, Design, ProbeHead, StoreNetwork
from tlkit.files import read_json, write_json
from tlkit.jobs.probe.features import SPLITS, Features
from tlkit.jobs.probe.solving import Part, in_parts, solve_head
from tlkit.metrics.evaluation import Evaluation
from tlkit.prediction.scoring import among
from tlkit.runs.identity import digest, fingerprint
from tlkit.runs.resume import resumption
from tlkit.tasks.probed import Stored
from tlkit.training.setup import TrainingSetup

RESULT = "result.json"
ROWS_IN_A_PART = 256
SCORING = {"positive_label", "metric", "class_weights", "strict", "decoding"}


@dataclass(frozen=True)
class Trained:
    folder: Path
    design: dict[str, Any]
    dev: dict[str, Any]
    shares: list[float] | None
    training: dict[str, Any]

    def head(self) -> ProbeHead:
        return ProbeHead.load(self.folder / WEIGHTS, self.design)


class ProbeTrainer:
    """Features with the labels of `splits`, on which any number of heads are trained alike."""

    def __init__(
        self,
        setup: TrainingSetup,
        features: Features,
        splits: dict[str, Split],
        settings: ProbeSettings,
    ) -> None:
        self.setup, self.features, self.settings = setup, features, settings
        self.task = Stored(setup.task)
        self.splits = {name: features.attached(name, splits[name]) for name in SPLITS}
        encoded = (x for chunk in chunks(self.splits["train"]) for x in self.task.encode(chunk, training=True))
        self.windows = WindowStore.of(encoded)
        loop = settings.model_dump(include={*OptimizerSettings.model_fields, "batch_size"})
        self._loop = TrainSettings.parse({**loop, "out": settings.out})
        data = [digest(splits[name]) for name in SPLITS]
        how = [
            loop,
            settings.model_dump(include=SCORING),
            settings.is_solved,
            setup.best_by,
            setup.runtime.precision,
        ]
        self._job = [features.key, data, setup.task.labels, how]

    def _network(self, head: ProbeHead, split: str) -> StoreNetwork:
        columns = list(map(self.features.layers.index, head.design.layers))
        return StoreNetwork(head, self.features.stores[split].features, columns, self.setup.runtime.device)

    def score(self, head: ProbeHead) -> Evaluation:
        """Score the rows of dev that choose, and fit any thresholds to them."""
        scorer = replace(self.setup.scorer, through=self.task, reads_raw_text=False)
        total, rows = self.setup.counts["dev"].examples, self.setup.unseen_dev
        return scorer(self._network(head, "dev"), self.splits["dev"], total, tune=True, rows=rows)

    def trained(self, choice: Choice, work: Path) -> Trained:
        settings, task = self.settings, self.setup.task
        design = Design(
            choice.how,
            list(choice.layers),
            self.features.stores["train"].meta["width"],
            len(task.labels),
            settings.head,
            settings.hidden_size,
            settings.head_dropout,
            getattr(settings, "sentence_pool", None),
            settings.dtype,
        )
        folder = work / f"head-{fingerprint(self._job, design)}"
        if not (folder / RESULT).exists():
            folder.mkdir(exist_ok=True)
            self._train(design, folder)
        return Trained(folder, **read_json(folder / RESULT))

    @cached_property
    def _parts(self) -> list[list[Part]]:
        """Of train, and of dev without the examples that have a label which train lacks."""

        def dev() -> Iterator[Window]:
            for example in among(self.splits["dev"], self.setup.unseen_dev):
                with suppress(KeyError):
                    yield from self.task.encode([example], training=True)[0]

        rows = max(ROWS_IN_A_PART, NUMBERS_IN_A_BLOCK // self.features.stores["train"].meta["width"])
        return [in_parts(x, rows, pooled=self.task.pools) for x in (self.windows, dev())]

    def _solved(self, network: StoreNetwork, folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the dev scores, and the record of training."""
        head, started = network.model.eval(), time.monotonic()

        def merit() -> float:
            return self.setup.criterion.merit(self.score(head).scores[self.setup.best_by])

        with self.setup.runtime.own_randomness(0):
            fit = solve_head([network, self._network(head, "dev")], self._parts, self.task.loss, merit, folder)
        dev, progress = self.score(head).scores, Progress(steps=fit.passes, best_step=fit.passes)
        progress.seconds = time.monotonic() - started
        return dev, progress.summary() | {"penalty": fit.penalty, "penalties": fit.path}

    def _train(self, design: Design, folder: Path) -> None:
        setup, runtime, slow = self.setup, self.setup.runtime, design.head == "bilstm"
        release_trained()
        with runtime.own_randomness(self.settings.seed):
            head = ProbeHead(design)
        network = self._network(head, "train")
        network.standardise()
        self.task.weigh_targets(self.windows)  # A control task has shares of its own.
        if self.settings.is_solved:
            dev, training = self._solved(network, folder)
        else:
            start = resumption(folder, {}, self._loop) if slow else Resumption()
            with quietly(not slow):
                options: dict[str, Any] = {"score": lambda: self.score(head), "criterion": setup.criterion}
                progress = train(network, self.task, self.windows, self._loop, runtime, start, dev_share=0, **options)
            dev, training = progress.best.scores, progress.summary()
        head.save(folder / WEIGHTS)
        result = {
            "design": asdict(design),
            "dev": dev,
            "shares": None if head.shares is None else head.shares.tolist(),
            "training": training,
        }
        write_json(folder / RESULT, result)
        Checkpoints(folder).remove()
