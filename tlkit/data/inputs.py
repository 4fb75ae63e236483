"""Inputs that are given directly in Python or with --text."""

from collections.abc import Iterable, Mapping
from typing import Any

from tlkit.data.examples import BY_WORD, Example, Shape
from tlkit.data.reader import Reader
from tlkit.data.tables.cells import as_text
from tlkit.data.tables.choices import checked_choices
from tlkit.errors import TlkitError, quoted


def as_examples(inputs: Any, shape: Shape) -> list[Example]:
    """Each input is a text or a list: of two texts where a task takes pairs, of a text and its choices, or of words."""
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
        raise TlkitError(f"Give a list of inputs, even for one: [{quoted(inputs)}].")
    is_table = hasattr(inputs, "columns") or hasattr(inputs, "features")
    items: Any = inputs if is_table else list(inputs)
    if is_table or (items and isinstance(items[0], dict)):
        return list(Reader(shape).read(items, labels=False, name="the input"))
    return [_example(item, shape, f"input {number}") for number, item in enumerate(items, 1)]


def _example(item: Any, shape: Shape, where: str) -> Example:
    if shape == "choice":
        *texts, choices = item if isinstance(item, list | tuple) and len(item) in (2, 3) else [None]
        if not isinstance(choices, list | tuple):
            raise TlkitError(f"{where} has no choices. Give --choices, or in Python a text and a list of choices.")
        text, *pair = (as_text(part, where) for part in texts)
        return Example(text, next(iter(pair), None), choices=checked_choices(list(choices), where), where=where)
    if isinstance(item, str):
        return Example(as_text(item, where), where=where)
    if isinstance(item, bytes) or not isinstance(item, Iterable):
        raise TlkitError(f"{where} is {quoted(item)}, not a text.")
    parts = [as_text(part, where) for part in item]
    if shape in (*BY_WORD, "unlabelled"):
        return Example(" ".join(parts), words=parts, where=where)
    if len(parts) != 2:
        raise TlkitError(f"{where} is a list of {len(parts)}. Give a text, or a pair of two texts.")
    return Example(parts[0], pair=parts[1], where=where)
