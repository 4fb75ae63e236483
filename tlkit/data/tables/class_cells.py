"""The ways in which a cell spells the classes of a text: by name, by position, or with a score for each."""

import re
from collections.abc import Iterable
from typing import Any

from tlkit.data.tables.cells import listed, plain
from tlkit.errors import TlkitError, quoted

BRACKETED = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}|c?\(([^()]*)\)")  # as Python, PostgreSQL and R print a list
MARKS = {"0": False, "0.": False, "0.0": False, "false": False, "1": True, "1.": True, "1.0": True, "true": True}
LEAST_SCORE = 0.5


def unwrapped(cell: Any) -> Any:
    """Return the list or the mapping that a cell spells, without the key that Label Studio puts around choices."""
    cell = listed(plain(cell), mappings=True)
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return cell["choices"] if isinstance(cell, dict) and "choices" in cell else cell


def bare_items(cell: Any, separator: str) -> list[str] | None:
    """Return the items of a list in brackets whose names need no quotes, such as [late, damage]."""
    if not isinstance(cell, str) or not (match := BRACKETED.fullmatch(cell.strip())):
        return None
    items = re.findall(
        rf"""\s*(?:"([^"]*)"|'([^']*)'|((?:(?!{re.escape(separator)}).)+))""", match[match.lastindex or 0]
    )
    return [item for parts in items if (item := "".join(parts).strip())]


def ticks(cell: Any) -> list[bool] | None:
    """Return a cell as a mark for each position, if it is a list of two or more, such as [1, 0, 0]."""
    items = re.split(r"[\s,;|]+", cell.strip("[](){} ")) if isinstance(cell, str) else cell
    if not isinstance(items, list) or len(items) < 2:
        return None
    marks = [str(item).casefold() for item in items]
    return [MARKS[mark] for mark in marks] if MARKS.keys() >= set(marks) else None


def positions(cells: Iterable[Any]) -> int | None:
    """Return the number of positions if every cell has a mark for each. Class numbers are never all 0 and 1 so."""
    sizes = {len(ticks(cell) or ()) for cell in cells if cell not in (None, "", [])}
    return (sizes.pop() or None) if len(sizes) == 1 else None


def scored_classes(scores: dict[str, Any], where: str) -> list[str]:
    """Return the classes that apply, of a mapping such as spaCy's `cats`."""
    try:
        return [name for name, score in scores.items() if score is not None and float(score) >= LEAST_SCORE]
    except (TypeError, ValueError):
        raise TlkitError(f"{where}: expected labels, or a number for each label, not {quoted(scores)}.") from None
