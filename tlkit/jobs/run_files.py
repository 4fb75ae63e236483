"""The files of a run folder, beside the model's own."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tlkit.config.fields import Location
from tlkit.config.recipes import recipe_text, relative_path, stored_values
from tlkit.data.examples import Split
from tlkit.files import json_line
from tlkit.jobs.study import Study
from tlkit.models.checkpoint import Checkpoint
from tlkit.models.saving import save_tokenizer
from tlkit.reports.card import card, command_line, public_name
from tlkit.reports.record import METRICS, versions, write_record
from tlkit.tasks.base import ScoredTask

if TYPE_CHECKING:
    from tlkit.models.lora import Lora

ADAPTER = "adapter"  # a folder of its own: beside the merged model, transformers would apply it a second time
ADAPTER_FILES = [f"{ADAPTER}/*"]
MODEL_FILES = ["config.json", "tokenizer*", "vocab.*", "merges.txt", "*_tokens*.json"]
RUN_FILES = [METRICS, "README.md", "recipe.yaml", "model*.safetensors*", "predictions/*.jsonl", *MODEL_FILES]


def write_predictions(staging: Path, name: str, split: Split, predictions: list[dict[str, Any]]) -> None:
    (staging / "predictions").mkdir(exist_ok=True)
    with (staging / "predictions" / f"{name}.jsonl").open("w", encoding="utf-8") as file:
        for example, prediction in zip(split, predictions, strict=True):
            file.write(json_line(prediction if example.label is None else {**prediction, "gold": example.label}))


def write_adapter(
    staging: Path, out: Path, lora: "Lora", base: Checkpoint, task: ScoredTask, record: dict[str, Any]
) -> None:
    name = relative_path(base.name, out / ADAPTER) if base.local else base.name
    lora.save(staging / ADAPTER, task.head, name, base.revision)
    save_tokenizer(staging / ADAPTER, base.tokenizer)
    write_record(staging / ADAPTER, record)


def run_record(command: str, settings: Any, study: Study, training: dict[str, Any]) -> dict[str, Any]:
    """The content of tlkit.json."""
    task, runtime, checkpoint = study.scorer.task, study.scorer.runtime, study.checkpoint
    return {
        "task": task.name,
        "pipeline": task.pipeline,
        "labels": task.labels,
        "max_length": task.tokens.max_length,
        "pairs": study.counts["train"].pairs,
        **task.state(),
        "base_model": {"name": public_name(checkpoint.name, Location(hub=True)), "revision": checkpoint.revision},
        "data": {
            name: {"name": split.public_name, "found": split.found, "examples": study.counts[name].examples}
            for name, split in study.splits.items()
        },
        "command": command_line(command, settings),
        "seed": settings.seed,
        "training": {"examples": study.counts["train"].examples, "best_by": study.best_by, **training},
        "hardware": runtime.hardware,
        "precision": runtime.precision,
        "versions": versions(),
    }


def write_reports(
    staging: Path, out: Path, command: str, settings: Any, record: dict[str, Any], metrics: dict[str, Any]
) -> None:
    write_record(staging, record, metrics)
    (staging / "recipe.yaml").write_text(recipe_text(command, stored_values(settings, out)), encoding="utf-8")
    (staging / "README.md").write_text(card(settings.out.resolve().name, record, metrics), encoding="utf-8")
