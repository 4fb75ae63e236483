"""The nine GLUE tasks, from the Hub or from the official folders."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.config.training import glue_name
from tlkit.data.columns import Columns
from tlkit.data.examples import Example, Split
from tlkit.data.reader import Reader
from tlkit.data.splits.finding import Splits
from tlkit.errors import TlkitError, listing, quoted
from tlkit.tasks.base.task import Task
from tlkit.tasks.classify.task import Classify
from tlkit.tasks.regress import Regress


@dataclass(frozen=True)
class GlueTask:
    metrics: list[str]  # the official ones; the first picks the best checkpoint
    labels: list[str]  # the Hub's names in the Hub's order, which is also that of numbers in the TSV files

    @property
    def task(self) -> type[Task]:
        return Classify if self.labels else Regress


ENTAILMENT = ["entailment", "not_entailment"]
GLUE = {
    "cola": GlueTask(["matthews"], ["unacceptable", "acceptable"]),
    "sst2": GlueTask(["accuracy"], ["negative", "positive"]),
    "mrpc": GlueTask(["f1", "accuracy"], ["not_equivalent", "equivalent"]),
    "stsb": GlueTask(["pearson", "spearman"], []),
    "qqp": GlueTask(["f1", "accuracy"], ["not_duplicate", "duplicate"]),
    "mnli": GlueTask(["accuracy"], ["entailment", "neutral", "contradiction"]),
    "qnli": GlueTask(["accuracy"], ENTAILMENT),
    "rte": GlueTask(["accuracy"], ENTAILMENT),
    "wnli": GlueTask(["accuracy"], ENTAILMENT[::-1]),
}
COLA_COLUMNS = Columns(text="4", label="2")  # its train.tsv and dev.tsv have no header


def read_glue(data: Any, name: str) -> dict[str, Split]:
    """Train, and the dev sets that there are. Test sets have no public labels."""
    task, available = GLUE[name], Splits(task_source(data, name), subset=name)
    sources = {
        "train": available.require("train"),
        **{split: available.get(split) for split in ("dev", "dev_mismatched")},
    }
    numbered = {str(index): label for index, label in enumerate(task.labels)}

    def label(example: Example) -> str:
        if example.label not in task.labels and example.label not in numbered:
            raise TlkitError(
                f"{example.where}: {name} has the labels {listing(task.labels)}, not {quoted(example.label)}."
            )
        return numbered.get(example.label, example.label)

    splits = {}
    for split, source in sources.items():
        if source is not None:
            headless = name == "cola" and is_path(source) and Path(source).suffix == ".tsv"
            reader = Reader(task.task.label_kind, columns=COLA_COLUMNS if headless else Columns())
            read = reader.read(source, labels=True, name=f"{name} {split}")
            splits[split] = replace(read.relabelled(label), class_names=task.labels) if task.labels else read
    return splits


def task_source(data: Any, name: str) -> Any:
    if not is_path(data) or not Path(data).is_dir():
        return data
    folder = Path(data)
    for candidate in [*sorted(folder.iterdir()), folder]:
        if candidate.is_dir() and glue_name(candidate.resolve().name) == name:
            return candidate
    inside = sorted(entry.name for entry in folder.iterdir())
    raise TlkitError(f"{folder} has no folder for {name}; it holds {listing(inside)}. Choose tasks with --tasks.")
