"""The files of a run folder, beside the model's own."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tlkit.config.fields import Location
from tlkit.config.recipes import RECIPE, recipe_text, relative_path, stored_values
from tlkit.features.scope import SCOPE
from tlkit.files import final_path
from tlkit.metrics.tallies import Row
from tlkit.models.files.sentence_modules import SENTENCE_FILES
from tlkit.models.files.tokenizer_files import save_tokenizer
from tlkit.models.heads.head import HEAD_WEIGHTS
from tlkit.models.heads.table import WRAPPED
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.stored import head_name
from tlkit.reports.card import card, command_line, public_name, shown_settings
from tlkit.reports.pages import REPORT
from tlkit.reports.record import METRICS, Record, read_record, versions, write_record
from tlkit.runs.contents import listed_files
from tlkit.tasks.base.task import Task
from tlkit.tasks.table import own_task_entries
from tlkit.training.lineage import TRAINED_ON
from tlkit.training.run_report import run_report
from tlkit.training.setup import TrainingSetup

if TYPE_CHECKING:
    from tlkit.models.lora import Lora

ADAPTER = "adapter"  # a folder of its own: beside the merged model, transformers would apply it a second time
ADAPTER_FILES = [f"{ADAPTER}/*"]
MODEL_FILES = [
    "config.json",
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "*.spm",
    "target_vocab.json",
    "*_tokens*.json",
    "generation_config.json",
    "chat_template.jinja",
]
RUN_FILES = [METRICS, REPORT, "README.md", RECIPE, "model*.safetensors*", "predictions/*.jsonl", *MODEL_FILES]
RUN_FILES += [TRAINED_ON, HEAD_WEIGHTS, SCOPE, *SENTENCE_FILES]


def write_adapter(staging: Path, out: Path, lora: "Lora", base: PretrainedModel, task: Task, record: Record) -> None:
    name = relative_path(base.name, out / ADAPTER) if base.local else base.name
    lora.save(staging / ADAPTER, task.head, name, base.revision)
    save_tokenizer(staging / ADAPTER, base.tokenizer)
    write_record(staging / ADAPTER, record)


def run_record(command: str, settings: Any, setup: TrainingSetup, training: dict[str, Any], **more: Any) -> Record:
    """Return the content of tlkit.json."""
    task, runtime, pretrained = setup.task, setup.runtime, setup.pretrained
    shown = shown_settings(settings)
    entries = {
        "task": task.name,
        "pipeline": task.report.pipeline,
        "labels": task.labels,
        **({} if task.outputs == task.labels else {"outputs": task.outputs}),
        **({} if task.head in WRAPPED else {"head": head_name(task.head)}),
        "max_length": task.tokens.max_length,
        "pairs": setup.counts["train"].pairs,
        "named_columns": {name.removesuffix("_column"): x for name, x in shown.items() if name.endswith("_column")},
        **task.state(),
        **task.training.record_entries(),
        **own_task_entries(task),
        "base_model": {"name": public_name(pretrained.name, Location(hub=True)), "revision": pretrained.revision},
        "data": {
            name: {"name": split.public_name, "found": split.description, "examples": setup.counts[name].examples}
            for name, split in setup.splits.items()
        },
        "command": command_line(command, settings),
        "flags": list(shown),
        "notes": settings.notes or [],
        "seed": settings.seed,
        "training": {
            "examples": setup.counts["train"].examples,
            "best_by": setup.best_by,
            "lower_is_better": setup.criterion.lower_is_better,
            **training,
        },
        "hardware": runtime.training_hardware,
        "precision": runtime.precision,
        "versions": versions(),
    }
    return Record(**entries | more)


def write_reports(
    staging: Path,
    out: Path,
    command: str,
    settings: Any,
    record: Record,
    metrics: dict[str, Any],
    dev: list[Row],
    task: Task,
) -> None:
    write_record(staging, record, metrics)
    (staging / RECIPE).write_text(recipe_text(command, stored_values(settings, out)), encoding="utf-8")
    name = final_path(settings.out).name
    (staging / "README.md").write_text(card(name, record, metrics, task.report), encoding="utf-8")
    (staging / REPORT).write_text(run_report(name, record, metrics, dev, task), encoding="utf-8")


def drop_weights(run: Path) -> None:
    """Remove a run's weights. Its scores, predictions and recipe stay."""
    if record := read_record(run):
        record.weights_removed = True
        write_record(run, record)
        for path in listed_files(run):
            if path.match("*.safetensors*"):
                path.unlink()
