"""Inputs that are given directly in Python or with --text."""

from collections.abc import Iterable, Mapping
from typing import Any

from tlkit.data.examples import Example
from tlkit.data.label_kind import LabelKind
from tlkit.data.reader import Reader
from tlkit.errors import TlkitError, quoted


def as_examples(inputs: Any, kind: LabelKind) -> list[Example]:
    """Make examples of inputs that were given directly, or as a table in memory."""
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
        raise TlkitError(f"Give a list of inputs, even for one: [{quoted(inputs)}].")
    is_table = hasattr(inputs, "columns") or hasattr(inputs, "features")
    items: Any = inputs if is_table else list(inputs)
    if not is_table and len({isinstance(item, Mapping) for item in items}) > 1:
        raise TlkitError("Some inputs are rows with named columns and some are not. Give all in one form.")
    if is_table or (items and isinstance(items[0], dict)):
        return list(Reader(kind).read(items, labels=False, name="the input"))
    return [kind.rows.from_input(item, kind, f"input {number}") for number, item in enumerate(items, 1)]
