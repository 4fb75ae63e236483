"""What every training job does once it has its task and its data: train, score, and write the run folder."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tlkit.config.fields import Location
from tlkit.config.settings import TrainSettings
from tlkit.console import say
from tlkit.data.examples import Split
from tlkit.data.windows import Window
from tlkit.engine.checkpoints import Checkpoints
from tlkit.engine.inference import chunks
from tlkit.engine.progress import Evaluation, Progress
from tlkit.engine.team import current_team
from tlkit.engine.tracking import check_trackers
from tlkit.engine.training import train
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.files import output_folder
from tlkit.jobs.census import Census
from tlkit.jobs.identity import check_same_everywhere, digest, identity
from tlkit.jobs.resume import resumption
from tlkit.jobs.run_files import ADAPTER_FILES, RUN_FILES, write_adapter, write_predictions, write_reports
from tlkit.jobs.scoring import Scorer, warn_truncated
from tlkit.jobs.transfer import apply_transfer, check_transfer
from tlkit.jobs.upload import prepare_repository, upload
from tlkit.models.checkpoint import Checkpoint
from tlkit.models.saving import save_model, unused_tensors
from tlkit.reports.card import command_line, public_name
from tlkit.reports.record import RECORD, Run, versions


def fit(settings: TrainSettings, out: Path, prepare: Callable[[], "Fit"]) -> Run:
    """`prepare` reads the data. It is called once the folder is ours, so that a clash there costs no time."""
    check_trackers(settings.log_to)
    if not current_team().writes:
        return prepare().run(None)
    writes = RUN_FILES + (ADAPTER_FILES if settings.lora_rank else [])
    checkpoints = Checkpoints(out)
    with output_folder(
        out, marker=RECORD, writes=writes, overwrite=settings.overwrite, then=checkpoints.remove
    ) as staging:
        job = prepare()
        repository = settings.push_to_hub and prepare_repository(settings.push_to_hub)
        run = job.run(staging)
    if repository:
        upload(out, repository)
    return run


@dataclass(frozen=True)
class Fit:
    command: str
    settings: TrainSettings  # as the recipe and the card give them
    out: Path
    checkpoint: Checkpoint
    scorer: Scorer
    splits: dict[str, Split]  # train, dev, and any others to score at the end
    counts: dict[str, Census]
    best_by: str
    score_before: bool = False
    recorded: dict[str, Any] = field(default_factory=dict)  # more for tlkit.json

    def run(self, staging: Path | None) -> Run:
        """Only the process that writes has a `staging` folder."""
        task, runtime, settings = self.scorer.task, self.scorer.runtime, self.settings
        check_transfer(settings, self.checkpoint)
        for name, split in self.splits.items():
            say(f"{name}: {split.name}: {self.counts[name].examples:,} examples ({split.found})")
        say(f"model: {self.checkpoint.name}, {task.describe()}, on {runtime}")
        job = identity(self.command, settings, self.checkpoint, self.splits)
        check_same_everywhere(job | {"test": [digest(x) for name, x in self.splits.items() if name not in job]})
        start = resumption(self.out, job, settings.overwrite)
        with ExitStack() as cleanup:
            store = WindowStore(self._training_windows(), cleanup)
            if not len(store):
                raise TlkitError(f"{self.splits['train'].name} has no token that this model knows.")
            examples = self.counts["train"].examples
            warn_truncated(store.truncated, examples, "train", task)
            task.observe(store, len(store))
            batch_size = settings.batch_size or task.batch_size(examples, len(store))
            with runtime.own_randomness(settings.seed):
                model = task.load_for_training(self.checkpoint, **self.checkpoint.dropout_changes(settings.dropout))
                lora = apply_transfer(model, settings)
            network = runtime.network(model, task.head)

            def score(name: str = "dev") -> Evaluation:
                return self.scorer(network, self.splits[name], self.counts[name].examples, tune=name == "dev")

            metrics = {}
            if self.score_before:
                metrics["before"] = start.notes["before"] = start.stored["before"] if start.stored else score().scores
            loop = settings.model_copy(update={"batch_size": batch_size, "out": self.out})
            share = self.counts["dev"].examples / examples
            progress = train(
                network, task, store, loop, runtime, start, score=score, best_by=self.best_by, dev_share=share
            )
        task.tune(progress.best.predictions, [example.label for example in self.splits["dev"]])  # as at the best step
        for name in list(self.splits)[1:]:
            evaluation = progress.best if name == "dev" else score(name)
            scores = evaluation.scores
            warn_truncated(scores.get("truncated", 0), scores["examples"], name, task)
            if self.counts[name].labelled or name == "dev":
                metrics[name] = scores
            if staging and task.shape != "unlabelled":
                write_predictions(staging, name, self.splits[name], evaluation.predictions)
        if staging:
            task.finish(model)
            record = self._record(progress, store, batch_size, start.notes["changes"])
            if lora:
                write_adapter(staging, self.out, lora, self.checkpoint, task, record)
                lora.merge()
            extra = unused_tensors(self.checkpoint, model) if task.head == "mlm" else {}
            save_model(staging, model, self.checkpoint.tokenizer, extra)
            write_reports(staging, self.out, self.command, settings, record, metrics)
        return Run(self.out, metrics)

    def _training_windows(self) -> Iterator[list[Window]]:
        for examples in chunks(self.scorer.task.gather(self.splits["train"])):
            yield from self.scorer.task.encode(examples, training=True)

    def _record(self, progress: Progress, store: WindowStore, batch_size: int, changes: list[str]) -> dict[str, Any]:
        task, runtime = self.scorer.task, self.scorer.runtime
        return {
            "task": task.name,
            "pipeline": task.pipeline,
            "labels": task.labels,
            "max_length": task.tokens.max_length,
            "pairs": self.counts["train"].pairs,
            **task.state(),
            **self.recorded,
            "base_model": {
                "name": public_name(self.checkpoint.name, Location(hub=True)),
                "revision": self.checkpoint.revision,
            },
            "data": {
                name: {
                    "name": split.public_name,
                    "found": split.found,
                    "examples": self.counts[name].examples,
                }
                for name, split in self.splits.items()
            },
            "command": command_line(self.command, self.settings),
            "seed": self.settings.seed,
            "training": {
                "examples": self.counts["train"].examples,
                "batch_size": batch_size,
                "windows": len(store),
                "truncated": store.truncated,
                "best_by": self.best_by,
                "changes": changes,
                **{name: getattr(progress, name) for name in ("best_step", "steps", "tokens", "seconds", "history")},
            },
            "hardware": runtime.hardware,
            "precision": runtime.precision,
            "versions": versions(),
        }
