"""`tlkit select`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.config.selection import SelectSettings
from tlkit.config.settings import ColumnSettings
from tlkit.console import quietly, say, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.class_names import read_class_names
from tlkit.data.examples import Example, Split
from tlkit.data.formats.writers import JSON_LINES, TABLES, write_rows
from tlkit.data.reader import Reader
from tlkit.data.splits.seen import Seen
from tlkit.data.splits.unlabelled import distinct_sample, labelled_part
from tlkit.data.tables import kinds
from tlkit.data.tables.sheets import DEV, PURPOSE, SUGGESTED, TRAIN
from tlkit.errors import TlkitError, listing, quoted
from tlkit.features.few_labels.coverage import covering_rows
from tlkit.jobs.predict.files import input_columns
from tlkit.jobs.select.entities import (
    BRAT,
    LABEL_STUDIO,
    entity_opinions,
    read_pool,
    write_for_brat,
    write_for_label_studio,
)
from tlkit.jobs.select.opinions import open_classifier, opinions
from tlkit.jobs.signatures import with_settings
from tlkit.reports.results import Predictions
from tlkit.runs.commands import settings_class
from tlkit.runs.folder import annotations_folder, result_file
from tlkit.tasks.classify.task import Classify
from tlkit.tasks.multilabel import MultiLabel
from tlkit.training.lineage import lineage_of
from tlkit.training.splits import inspect, read_splits, with_class_names

CANDIDATES, CANDIDATES_FOR_A_ROW = 10_000, 5
MOST_LABELLED = 10_000  # that are embedded
ADDED = ("row", PURPOSE, SUGGESTED, "label")


@with_settings("select")
def select(**flags: Any) -> Predictions:
    """Pick the rows of a pool that are most worth labelling next, the most useful first."""
    settings = SelectSettings.parse(flags)
    out, endings = settings.out, [*TABLES, *JSON_LINES, LABEL_STUDIO]
    if (ending := out and out.suffix.lower()) not in (*endings, BRAT, None):
        raise TlkitError(f"End --out in one of {listing(endings)}, not {quoted(ending)}, or name a folder for BRAT.")
    with quietly(settings.quiet), _claimed(settings) as staging:
        picked, types = _select(settings, for_a_tool=ending in (BRAT, LABEL_STUDIO))
        rows = [row for _, row in picked]
        if staging:
            write_for_brat(staging, picked, types)
            say(f"Correct every file of {out} in BRAT, or remove it. Then add it to --train, or give it as --data.")
        elif out and ending == LABEL_STUDIO:
            write_for_label_studio(out, picked)
            say(f"Import {out} into Label Studio, and correct the tasks from the top. Then give its export as --train.")
        elif out:
            write_rows(out, lambda: rows)
            again = ", with the same flags for its columns" * bool(settings.text_column or settings.pair_column)
            say(f"Fill in the column `label` of {out}, from the top. Then give that file as --train{again}.")
    return Predictions(rows)


@contextmanager
def _claimed(settings: SelectSettings) -> Iterator[Path | None]:
    """Claim any file or, for BRAT, a folder, of which the staging folder is given."""
    if (out := settings.out) is None:
        yield None
    elif out.suffix == BRAT:
        with annotations_folder(out, settings) as staging:
            yield staging
    else:
        with result_file(out, settings, overwrite=settings.overwrite):
            if out.exists():
                _refuse_filled_in(out)
            yield None


def _refuse_filled_in(out: Path) -> None:
    """Labels are someone's work, which not even --overwrite is to destroy."""
    try:
        has_labels = any(example.label for example in Reader(kinds.CLASSES).read(out, labels=None))
    except TlkitError:  # It may have been saved in another encoding, or have other columns.
        has_labels = True
    if has_labels:
        raise TlkitError(f"{out} may hold labels, which would be lost. Choose another --out, or remove that file.")


def _select(settings: SelectSettings, *, for_a_tool: bool) -> tuple[list[tuple[str, dict[str, Any]]], list[str]]:
    """Return each picked text with its row, and for entities their types."""
    is_marked = for_a_tool or settings.names is not None
    classes = read_class_names(settings.labels, settings.encoding, 1 if is_marked else 2) if settings.labels else {}
    classifier, types = open_classifier(settings, classes), list[str]()
    if classifier and is_marked and not classifier.task.label_kind.entities:
        raise TlkitError(f"BRAT, Label Studio and --names are for entities, and {settings.model} gives classes.")
    is_marked = is_marked or bool(classifier and classifier.task.label_kind.entities)
    pool, labelled = read_pool(settings) if is_marked else _read(settings, classes)
    seen = Seen.of(labelled)
    if classifier and settings.train is None:
        # A student does not know which of its rows a person has labelled, and no run knows its dev rows.
        seen |= Seen() if classifier.pretrained.record.distillation else lineage_of(classifier.pretrained).labelled
        if classifier.pretrained.record.held_out or classifier.pretrained.record.distillation:
            warn(
                "Some rows that you have labelled may be listed again. To leave them out, give all your labelled "
                "files as --train."
            )
    most = max(settings.rows, settings.candidates or max(CANDIDATES, CANDIDATES_FOR_A_ROW * settings.rows))
    drawn = distinct_sample(pool, most, seen, settings.seed)
    if not drawn:
        raise TlkitError(f"Every text of {pool.name} is labelled already, or empty.")
    if len(drawn) < settings.rows:
        warn(f"{pool.name} has only {len(drawn):,} distinct texts that are not labelled yet, so all are listed.")
    elif len(drawn) == most:
        say(f"Choosing among {most:,} unlabelled texts, drawn at random. To consider more, raise --candidates.")
    known = [example for _, example in distinct_sample(labelled, MOST_LABELLED, Seen())]
    if is_marked:
        found, types = entity_opinions(settings, classifier, known, [example for _, example in drawn])
    else:
        found = opinions(settings, classifier, classes, known, [example for _, example in drawn])
    count = min(settings.rows, len(drawn))
    # Dev rows are spread evenly, so that a sheet which is only filled in halfway has its share of them.
    is_dev = np.diff(np.floor(np.arange(count + 1) * settings.dev_share + 1e-9)) > 0
    dev = int(is_dev.sum())  # The candidates are in a random order, so the first ones are a fair sample.
    sureness = None if found.sureness is None else found.sureness[dev:]
    picked = covering_rows(
        found.vectors[dev:], np.concatenate([found.labelled, found.vectors[:dev]]), count - dev, sureness
    )
    order = np.zeros(count, int)
    order[is_dev], order[~is_dev] = np.arange(dev), np.array(picked, int) + dev
    how = "typical" if sureness is None else "unsure"
    say(f"Picked {count - dev:,} {how} and varied rows to train on, and {dev:,} random ones as dev.")
    wanted = {drawn[at][0] for at in order}
    examples = {number: example for number, example in enumerate(pool) if number in wanted}
    rows = [
        _own_columns(examples[drawn[at][0]], settings)
        | dict(zip(ADDED, (drawn[at][0], DEV if marked else TRAIN, found.suggested[at], None), strict=True))
        for at, marked in zip(order, is_dev, strict=True)
    ]
    return [(drawn[at][1].text, row) for at, row in zip(order, rows, strict=True)], [*classes, *types]


def _read(settings: SelectSettings, classes: dict[str, str]) -> tuple[Split, Split]:
    """Return the pool, and the rows of --train and of the pool itself that have a label."""
    task: Any = MultiLabel if settings.multi_label else Classify
    reader, parts = Reader.of(task.label_kind, settings), list[Split]()
    pool = reader.read(settings.data, labels=False, split=settings.split)
    say(f"data: {pool.name}: {count_examples(pool, labels=False).examples:,} examples ({pool.description})")
    if settings.train is not None:
        reading = {name: getattr(settings, name) for name in {*ColumnSettings.model_fields, "train", "multi_label"}}
        own = {"format": None, "sheet": None, "unit": None, "labels": classes or None}  # Those three are the pool's.
        task, splits = read_splits(Classify, settings_class("check", Classify).parse(reading | own))  # type: ignore[arg-type]
        parts += splits.values()
    with suppress(TlkitError):  # Its other columns need not be labels.
        own_rows = labelled_part(reader.read(settings.data, labels=None, split=settings.split))
        if own_rows.unlabelled and (first := next(iter(own_rows), None)):
            say(f"Some rows of {pool.name} have a label, as {first.where} does. They count as labelled already.")
            parts.append(own_rows)
    parts = [with_class_names(task, part, classes) if classes else part for part in parts if part.has_labelled_rows]
    labelled = Split("train", lambda: (example for part in parts for example in part))
    if parts:
        findings = inspect(task, {"train": labelled}, settings.label_separator).findings
        if slips := [str(finding) for finding in findings if finding.kind == "look_alike_labels"]:
            raise TlkitError("\n".join(slips))
    return pool, labelled


def _own_columns(example: Example, settings: SelectSettings) -> dict[str, Any]:
    """Return a row as the pool has it. A column that is named as an added one gets `pool_` before its name."""
    columns = input_columns(example)

    def free(name: str) -> str:
        if name.isdecimal() and name == settings.text_column:  # The pool has no header, and the sheet needs one.
            return "text"
        taken = name.strip().casefold() in ADDED
        while taken:
            taken = (name := f"pool_{name}") in columns
        return name

    return {free(str(name)): value for name, value in columns.items()}
