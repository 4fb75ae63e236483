"""What every training job does once it has its task and its data: train, score, and write the run folder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tlkit.config.fields import Location
from tlkit.config.recipes import recipe_text, stored_values
from tlkit.config.settings import TrainSettings
from tlkit.console import say
from tlkit.data.examples import Split
from tlkit.data.windows import Window
from tlkit.engine.inference import chunks
from tlkit.engine.training import Outcome, train
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.files import json_line, output_folder
from tlkit.jobs.census import Census
from tlkit.jobs.scoring import Scorer, warn_truncated
from tlkit.models.checkpoint import Checkpoint
from tlkit.models.saving import save_model, unused_tensors
from tlkit.reports.card import card, command_line, public_name
from tlkit.reports.record import METRICS, RECORD, Run, versions, write_record

RUN_FILES = [
    METRICS,
    "README.md",
    "recipe.yaml",
    "config.json",
    "model*.safetensors*",
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "*_tokens*.json",
    "predictions/*.jsonl",
]


def run_folder(folder: Path, overwrite: bool) -> AbstractContextManager[Path]:
    return output_folder(folder, marker=RECORD, writes=RUN_FILES, overwrite=overwrite)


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

    def run(self, staging: Path) -> Run:
        task, runtime, settings = self.scorer.task, self.scorer.runtime, self.settings
        for name, split in self.splits.items():
            say(f"{name}: {split.name}: {self.counts[name].examples:,} examples ({split.found})")
        say(f"model: {self.checkpoint.name}, {task.describe()}, on {runtime}")
        with ExitStack() as cleanup:
            store = WindowStore(self._training_windows(), cleanup)
            if not len(store):
                raise TlkitError(f"{self.splits['train'].name} has no token that this model knows.")
            examples = self.counts["train"].examples
            warn_truncated(store.truncated, examples, "train", task)
            task.observe(store, len(store))
            loop = settings.model_copy(
                update={"batch_size": settings.batch_size or task.batch_size(examples, len(store))}
            )
            with runtime.own_randomness(settings.seed):
                model = task.load_for_training(self.checkpoint, **self.checkpoint.dropout_changes(settings.dropout))
            extra = unused_tensors(self.checkpoint, model) if task.head == "mlm" else {}
            network = runtime.network(model, task.head)

            def score(name: str = "dev") -> Any:
                return self.scorer(network, self.splits[name], self.counts[name].examples, tune=name == "dev")

            metrics = {"before": score().scores} if self.score_before else {}
            outcome = train(network, task, store, loop, runtime, score=score, best_by=self.best_by)
        task.tune(outcome.best.predictions, [example.label for example in self.splits["dev"]])  # as at the best step
        for name in list(self.splits)[1:]:
            evaluation = outcome.best if name == "dev" else score(name)
            scores = evaluation.scores
            warn_truncated(scores.get("truncated", 0), scores["examples"], name, task)
            if self.counts[name].labelled or name == "dev":
                metrics[name] = scores
            if task.shape != "unlabelled":
                _write_predictions(staging / "predictions" / f"{name}.jsonl", self.splits[name], evaluation.predictions)
        task.finish(model)
        save_model(staging, model, self.checkpoint.tokenizer, extra)
        record = self._record(outcome, store, loop.batch_size)
        write_record(staging, record, metrics)
        recipe = recipe_text(self.command, stored_values(settings, self.out))
        (staging / "recipe.yaml").write_text(recipe, encoding="utf-8")
        (staging / "README.md").write_text(card(settings.out.resolve().name, record, metrics), encoding="utf-8")
        return Run(self.out, metrics)

    def _training_windows(self) -> Iterator[list[Window]]:
        for examples in chunks(self.scorer.task.gather(self.splits["train"])):
            yield from self.scorer.task.encode(examples, training=True)

    def _record(self, outcome: Outcome, store: WindowStore, batch_size: int) -> dict[str, Any]:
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
                **{name: getattr(outcome, name) for name in ("best_step", "steps", "tokens", "seconds", "history")},
            },
            "hardware": runtime.hardware,
            "precision": runtime.precision,
            "versions": versions(),
        }


def _write_predictions(path: Path, split: Split, predictions: list[dict[str, Any]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for example, prediction in zip(split, predictions, strict=True):
            file.write(json_line(prediction if example.label is None else {**prediction, "gold": example.label}))
