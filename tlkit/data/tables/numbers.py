"""Numbers as people write them: 1234.5, 1,234.5, 1234,5 and 1.234,5."""

import math
import re
from collections.abc import Iterable
from typing import Any

from tlkit.errors import TlkitError, quoted

MARKS = {"point": ".", "comma": ","}
_GROUPING = str.maketrans({"\u2212": "-", **dict.fromkeys("\u00a0\u202f\u2009'\u2019", " ")})
_GROUPING |= {0xFEE0 + ord(character): character for character in "0123456789+-.,"}  # their full-width forms
_WRITTEN = {
    mark: re.compile(rf"[+-]?(?:[1-9]\d{{0,2}}(?:[ {other}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?", re.ASCII)
    for mark, other in (".,", ",.")
}


def _readings(cell: str) -> dict[str, float]:
    """Return the value under each decimal mark that the cell can be read with."""
    text, readings = cell.strip().translate(_GROUPING), {}
    for mark, pattern in _WRITTEN.items():
        if pattern.fullmatch(text) and re.match(r"[+-]?[.,]?\d", text):
            readings[mark] = float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(mark, "."))
    return readings


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """Return the marks that cells of a column can only be read with."""
    readings = (_readings(cell) for cell in cells if isinstance(cell, str))
    return {mark for marks in readings if len(marks) == 1 for mark in marks}


def as_number(cell: Any, marks: set[str], where: str) -> float:
    """Read a cell as a number. `marks` decides one such as 1,234; with none, a point is a decimal point."""
    if isinstance(cell, str):
        readings = _readings(cell)
        if len(set(readings.values())) > 1:
            if len(marks) > 1 or (not marks and "," in cell):
                either = " or ".join(f"{value:g}" for value in sorted(readings.values()))
                raise TlkitError(
                    f"{where}: {quoted(cell)} may be {either}. Say which with --decimal comma or --decimal point."
                )
            return readings[next(iter(marks), ".")]
        number = next(iter(readings.values()), math.nan)
    else:
        try:
            number = float(cell)
        except (TypeError, OverflowError):
            number = math.nan
    if not math.isfinite(number):
        raise TlkitError(f"{where}: the label {quoted(cell)} is not a number. Write it like 1234.5.")
    return number
