"""The labelled rows of which --explain shows the nearest."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path, PurePath
from typing import Any

from tlkit.console import say, silently
from tlkit.data.examples import Example
from tlkit.data.reader import Reader
from tlkit.data.splits.finding import one_split
from tlkit.data.splits.unlabelled import labelled_part
from tlkit.errors import TlkitError
from tlkit.models.stored import is_export
from tlkit.prediction.predictor import Predictor
from tlkit.training.lineage import lineage_of, training_file

MOST_UNASKED = 5000  # rows; the model has to read them all before its first answer
MOST_ROWS = 200_000


def labelled_rows(predictor: Predictor) -> list[Example]:
    """Return each distinct row once, with its label as the predictions spell it."""
    rename, names = predictor.task.label_space.rename, predictor.settings.label_map or {}
    rows: dict[Any, Example] = {}
    for row in _rows(predictor):
        rows.setdefault((row.text, row.pair, str(row.label)), replace(row, label=rename(row.label, names)))
    return list(rows.values())


def _rows(predictor: Predictor) -> list[Example]:
    """Return the rows of --train, or else those that the run was trained on, if its file still has them."""
    settings, model = predictor.settings, predictor.pretrained
    if settings.train is not None:
        return _given(predictor)
    if not (settings.explain and predictor.gives_vectors and model.record.task) or is_export(model.name):
        return []
    if len(trained_on := lineage_of(model).labelled) > MOST_UNASKED:
        say(
            "To see the nearest labelled rows too, give the training file as --train. The model then embeds "
            "every row of that file first."
        )
        return []
    with suppress(TlkitError, OSError, ValueError, KeyError), silently(True):
        if train := training_file(Path(model.name), type(predictor.task)):
            unseen = trained_on.unseen_rows(train)  # None says that the run knows none of them.
            rows = compress(train, ~unseen) if unseen is not None else []
            return [replace(x, source=None, where=PurePath(x.where).name) for x in rows]
    return []


def _given(predictor: Predictor) -> list[Example]:
    settings = predictor.settings
    if not predictor.gives_vectors:
        raise TlkitError(
            f"--train needs a vector for each text, and {settings.model} gives none here. It is for a fine-tuned "
            "encoder, or a new export of one. Leave it out."
        )
    plain = Reader(predictor.task.label_kind, encoding=getattr(settings, "encoding", "utf-8"))
    readers = [replace(Reader.of(plain.kind, settings), format=None, sheet=None)] if hasattr(settings, "data") else []
    source = one_split(settings.train, "train", None)
    for reader in [*readers, plain]:  # The flags for the columns of --data may not fit this file.
        try:
            train = labelled_part(predictor.read(reader, source, labels=True))
            rows = [example.without_source() for example, _ in zip(train, range(MOST_ROWS + 1), strict=False)]
            break
        except TlkitError:
            if reader is plain:
                raise
    if not 0 < len(rows) <= MOST_ROWS:
        raise TlkitError(f"--train should have from 1 to {MOST_ROWS:,} labelled rows, which {train.name} does not.")
    predictor.check_pairs(rows[0].pair is not None)
    return rows
