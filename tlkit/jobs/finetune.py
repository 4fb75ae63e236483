"""`tlkit finetune`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tlkit.config.settings import FINETUNE_SETTINGS, FinetuneSettings, TrainSettings
from tlkit.console import quietly, say
from tlkit.data.examples import Split
from tlkit.data.holdout import hold_out
from tlkit.data.sources import Reader, Splits
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.jobs.fit import Fit, run_folder
from tlkit.jobs.scoring import Scorer, census
from tlkit.models.checkpoint import Checkpoint
from tlkit.reports.record import Run
from tlkit.tasks.base import ScoredTask
from tlkit.tasks.table import TASKS


def finetune(task: str, **flags: Any) -> Run:
    """Fine-tune a model for "classify", "regress" or "ner". The keywords are the command's flags."""
    if task not in FINETUNE_SETTINGS:
        hint = suggestion(task, FINETUNE_SETTINGS)
        raise TlkitError(f"There is no task {quoted(task)}; there are {listing(FINETUNE_SETTINGS)}.{hint}")
    settings, kind = FINETUNE_SETTINGS[task].parse(flags), TASKS[task]
    with quietly(settings.quiet), run_folder(settings.out, settings.overwrite) as staging:
        splits = _read(settings, kind)
        if settings.label_map:
            splits = dict(zip(splits, relabel(kind, list(splits.values()), settings.label_map), strict=True))
        options = settings.model_dump(include={"best_by", "positive_label", "metric"})
        return prepare(f"finetune {task}", settings, settings.out, kind, splits, **options).run(staging)


def _read(settings: FinetuneSettings, kind: type[ScoredTask]) -> dict[str, Split]:
    sources = {"train": settings.train, "dev": settings.dev, "test": settings.test}
    if settings.data is not None:
        found = Splits(settings.data)
        sources = {"train": found.require("train"), **{name: found.get(name) for name in ("dev", "test")}}
    reader = Reader.of(kind.shape, settings)
    return {
        name: reader.read(source, labels=None if name == "test" else True, name=name)
        for name, source in sources.items()
        if source is not None
    }


def relabel(kind: type[ScoredTask], splits: list[Split], names: dict[str, str]) -> list[Split]:
    present = {name for split in splits for name in [*kind.label_places(split), *split.class_names]}
    if unused := sorted(names.keys() - present):
        raise TlkitError(
            f"--label-map renames {quoted(unused[0])}, but the data's labels are {listing(sorted(present))}."
            f"{suggestion(unused[0], present)}"
        )
    return [
        replace(
            split.relabelled(lambda example: kind.rename(example.label, names)),
            class_names=list(dict.fromkeys(names.get(name, name) for name in split.class_names)),
        )
        for split in splits
    ]


def prepare(
    command: str,
    settings: TrainSettings,
    out: Path,
    kind: type[ScoredTask],
    splits: dict[str, Split],
    *,
    best_by: str | None = None,
    positive_label: str | None = None,
    metric: list[str] | None = None,
) -> Fit:
    """Everything up to loading the weights, so that a mistake costs seconds."""
    runtime = Runtime.of(settings)
    counts = {name: census(split, labels=None if name.startswith("test") else True) for name, split in splits.items()}
    for name, count in counts.items():
        if count.pairs != counts["train"].pairs:
            raise TlkitError(f"Only one of train and {name} has pairs of texts. Set --text-column and --pair-column.")
    held_out = "dev" not in splits
    if held_out:
        train, dev = hold_out(splits["train"], kind.strata)
        splits = {**splits, "train": train, "dev": dev}
        counts |= {"train": census(train, labels=True), "dev": census(dev, labels=True)}
        say(f"No dev data: holding out {counts['dev'].examples:,} examples of train, about a tenth.")
    checkpoint = Checkpoint(settings.model)
    task = kind.for_training(checkpoint.tokens(settings.max_length, kind.default_length), splits["train"], checkpoint)
    others = sorted(splits.keys() - {"train"})
    splits = {"train": splits["train"]} | {
        name: task.conform(splits[name]) if counts[name].labelled else splits[name] for name in others
    }
    scorer = Scorer(task, runtime, positive_label, metric)
    best_by = best_by or kind.best_by
    if best_by != kind.best_by or positive_label or metric:
        _try_scoring(scorer, splits["dev"], best_by)
    return Fit(command, settings, out, checkpoint, scorer, splits, counts, best_by, recorded={"held_out": held_out})


def _try_scoring(scorer: Scorer, dev: Split, best_by: str) -> None:
    """Score the gold labels against themselves, so that a wrong name does not surface after an epoch."""
    gold = [example.label for example in dev]
    scores = scorer.scores([{"label": label, "score": label, "tags": label} for label in gold], gold)
    names = [name for name, value in scores.items() if isinstance(value, float)]
    if best_by not in names:
        raise TlkitError(f"--best-by {quoted(best_by)} is not one of {listing(names)}.{suggestion(best_by, names)}")
