"""Cells as texts, lists and classes."""

import ast
import json
import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from tlkit.errors import TlkitError, listing, quoted

_ITEM = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|-?\d{1,18}\b""")
_ARRAY = re.compile(r"(?<=': )array\((\[.{0,10000}?\])(?:,\s+dtype=\w+)?\)", re.DOTALL)  # NumPy's, inside a dict
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER_OR_SIGNS = re.compile(r"[+-]?(\d+([.,]\d+)*\.?|[.,]\d+)([eE][+-]?\d+)?%?|[-+/ ]*|[=@]")


class SeveralLabels(TlkitError):
    """A row has several classes, and one was expected."""


def as_text(cell: Any, where: str) -> str:
    if type(cell) is str and cell.isascii():
        return cell
    if isinstance(cell, datetime) and cell.time() == time():  # how a workbook holds a date
        cell = cell.date()
    if not isinstance(cell, str | int | float | Decimal | date | time | timedelta):
        raise TlkitError(f"{where}: expected a text, not {quoted(cell)}.")
    text = str(cell)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise TlkitError(
            f"{where}: the text holds half of a surrogate pair, such as a cut emoji. Remove it."
        ) from error
    return text


def is_formula(text: str) -> bool:
    """Tell whether a spreadsheet would run a CSV cell with this text."""
    return bool(_FORMULA.match(text)) and not _NUMBER_OR_SIGNS.fullmatch(text.strip())


def unescaped(text: str) -> str:
    """Return a text without the apostrophe that `predict` puts before one that a spreadsheet would run."""
    return text[1:] if text.startswith("'") and is_formula(text[1:]) else text


def plain(cell: Any) -> Any:
    """Turn NumPy's arrays and numbers, and tuples, into Python's lists and numbers."""
    return cell.tolist() if hasattr(cell, "tolist") else list(cell) if isinstance(cell, tuple) else cell


def listed(cell: Any, *, mappings: bool = False) -> Any:
    """Return the list that a cell spells as JSON, Python or NumPy prints one. Any other cell stays as it is."""
    if mappings and isinstance(cell, str) and re.match(r"\s*(\[\s*)?\{", cell):
        for parse in (json.loads, lambda text: ast.literal_eval(_ARRAY.sub(r"\1", text.strip()))):
            with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
                return parse(cell)
    if not isinstance(cell, str) or not (text := cell.strip()).startswith("[") or not text.endswith("]"):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if re.fullmatch(r"\[[\s,]*\]", _ITEM.sub("", text)):
        with suppress(SyntaxError, ValueError):
            return [ast.literal_eval(item) for item in _ITEM.findall(text)]
    return cell


def as_class(cell: Any, names: list[str], where: str) -> str | None:
    """Read a cell as a class, or as None if it is blank. `names` are those of a column of ClassLabel ids."""
    if isinstance(cell, list):
        if len(cell) > 1:
            raise SeveralLabels(f"{where}: expected one label, not {quoted(cell)}. Train with --multi-label.")
        cell = cell[0] if cell else None
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    if names and isinstance(cell, int):
        if cell >= len(names):
            raise TlkitError(f"{where}: class {cell} has no name; the data names {listing(names)}.")
        return names[cell] if cell >= 0 else None  # the Hub hides test labels as -1
    if isinstance(cell, list | dict):
        raise TlkitError(f"{where}: expected a label, not {quoted(cell)}.")
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return unescaped(as_text(cell, where).strip()) or None


def as_classes(cell: Any, names: list[str], separator: str, where: str) -> list[str]:
    """Read a cell as a list of classes. A blank cell is a row with none of the classes."""
    items = cell.split(separator) if isinstance(cell, str) else cell if isinstance(cell, list) else [cell]
    return list(dict.fromkeys(filter(None, (as_class(item, names, where) for item in items))))


def is_ticked(cell: Any, column: str, where: str) -> bool:
    """Tell whether a cell is ticked, in a column that stands for one class."""
    mark = (as_class(cell, [], where) or "0").casefold()
    if mark not in ("1", "1.0", "true", "yes", "x", "0", "0.0", "false", "no"):
        raise TlkitError(f"{where}: {quoted(column)} should be 1 or 0, not {quoted(cell)}.")
    return mark in ("1", "1.0", "true", "yes", "x")
