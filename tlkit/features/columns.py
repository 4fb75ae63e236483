"""The input's other columns, which a store keeps beside each text."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tlkit.data.examples import Example
from tlkit.data.formats.writers import jsonable, write_json_lines
from tlkit.data.tables.cells import plain

COLUMNS = "columns.jsonl"
DESCRIBING = {"text", "offsets", "words", "tokens", "spans", "passages", "features"}
# A column with one of these names gets the prefix, as what a store returns has an entry of its own by that name.
TAKEN = {*DESCRIBING, "word", "token", "span", "passage", "file", "example", "start", "end", "row", "score"}
TAKEN |= {"rank", "cosine", "group", "query", "query_id"}
PREFIX = "source_"
TYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}


def other_columns(example: Example) -> dict[str, Any]:
    """Return a row's cells, less the one that its text came from."""
    row = dict(example.source) if isinstance(example.source, dict) else {}
    cells = {name: plain(cell) for name, cell in row.items()}
    own = [x for x, cell in cells.items() if cell == example.text or (cell is not None and cell == example.words)]
    own = own or [
        x for x, cell in cells.items() if isinstance(cell, str) and example.text.endswith(f" {cell}".rstrip() or "\0")
    ]
    own = own or [
        x for x, cell in cells.items() if isinstance(cell, str) and not cell.strip() and x.casefold() == "text"
    ]
    if own:
        del cells[max(own, key=lambda name: (len(cells[name]), name in DESCRIBING))]

    def free(name: str) -> str:
        return free(PREFIX + name) if PREFIX + name in cells else PREFIX + name

    return {free(name) if name in TAKEN else name: cell for name, cell in cells.items()}


def write_columns(folder: Path, examples: Iterable[Example]) -> list[str]:
    """Write the file, unless no row has other columns, and return their names."""
    names = dict.fromkeys(name for example in examples for name in other_columns(example))
    (folder / COLUMNS).unlink(missing_ok=True)
    if names:
        write_json_lines(folder / COLUMNS, lambda: map(other_columns, examples))
    return list(names)


def own_columns(example: dict[str, Any]) -> dict[str, Any]:
    """Return what `FeatureStore.example` says of where a text is from."""
    return {name: value for name, value in example.items() if name not in DESCRIBING}


def column_types(rows: Iterable[dict[str, Any]]) -> dict[str, str | None]:
    """Return Arrow's type for each column whose cells have one plain type, and None for each other."""
    kinds = defaultdict[str, set[Any]](set)
    for row in rows:
        for name, cell in row.items():
            kinds[name].update(
                [] if cell is None else [object if isinstance(cell, int) and abs(cell) >= 2**63 else type(cell)]
            )
    one = {
        name: float if own == {int, float} else next(iter(own)) if len(own) == 1 else None
        for name, own in kinds.items()
    }
    return {name: TYPES.get(kind) for name, kind in one.items()}  # type: ignore[arg-type]


def as_typed(row: dict[str, Any], types: dict[str, str | None]) -> dict[str, Any]:
    """Spell the cells of the columns that have no type as JSON."""
    cells = {name: row.get(name) for name in types}
    return {
        name: cell if types[name] or cell is None else json.dumps(cell, ensure_ascii=False, default=jsonable)
        for name, cell in cells.items()
    }
