"""The unlabelled text of a run: that of --unlabelled, and the rows of train that have no label."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tlkit.data.columns import Columns
from tlkit.data.content import derived
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.reader import Reader
from tlkit.data.splits.seen import Seen, row_hash
from tlkit.errors import TlkitError


def unlabelled_text(settings: Any, kind: LabelKind, train: Split) -> Split | None:
    if getattr(settings, "unlabelled", None) is None:
        return train.unlabelled
    text, blank = _read(settings, kind), train.unlabelled
    if blank is None:
        return text

    def joined() -> Iterator[Example]:
        """A sheet's empty rows are usually in the pool too."""
        lacking = set(Seen.of(blank).hashes.tolist())
        for example in text:
            lacking.discard(row_hash(example))
            yield example
        yield from (example for example in blank if row_hash(example) in lacking)

    return replace(text, name=f"{text.name}, {blank.name}", read=derived(joined, [text.read, blank.read], "joined"))


def _read(settings: Any, kind: LabelKind) -> Split:
    """Read the text by the names of train's columns where it has them, and else by its own."""
    options = dict[str, Any](labels=False, name="unlabelled", split="train")
    like_train = replace(Reader.of(kind, settings), format=None)
    if not (settings.unlabelled_column or like_train.columns.by_number):  # A number would fit almost any file.
        with suppress(TlkitError):
            next(iter(text := like_train.read(settings.unlabelled, **options)), None)
            return text
    columns = Columns(settings.unlabelled_column, text_flag="--unlabelled-column")
    return replace(like_train, columns=columns, sheet=None).read(settings.unlabelled, **options)
