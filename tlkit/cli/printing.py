"""Results on standard output."""

import json
import shutil
import sys
import textwrap
from itertools import groupby
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from tlkit.data.formats.writers import jsonable
from tlkit.errors import printable
from tlkit.features.columns import TAKEN
from tlkit.files import json_line
from tlkit.reports.results import Shown
from tlkit.reports.tables import Rows


def print_json(value: Any) -> None:
    print(json_line(value), end="")


def _print(*lines: object) -> None:
    print(printable("\n".join(map(str, lines))))


def print_tables(tables: list[Rows], *, numbers: bool = True) -> None:
    """Print aligned columns, which are never wrapped or shortened to fit a terminal."""
    blocks = []
    for rows in tables:
        rows = [["".join(c if c.isprintable() else " " for c in text) for text in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
            cells = [gaps[at] + text if at and numbers else text + gaps[at] for at, text in enumerate(row)]
            lines.append("  ".join(cells).rstrip())
        blocks.append("\n".join(lines))
    print("\n\n".join(blocks))


def print_result(command: str, result: Any, as_json: bool) -> None:
    if command == "extract":
        print_json(result.meta) if as_json else _print(f"{result.path}: {result.sizes()}")
    elif command == "predict":
        whole = {"out": str(result)} if isinstance(result, Path) else {"predictions": result}
        print_json(whole) if as_json else _print(result)
    elif command == "select" and not isinstance(result, Path):
        rows = json.loads(json.dumps(result, default=jsonable))  # A workbook's cells may be dates.
        print_json({"rows": rows}) if as_json else print("".join(map(json_line, rows)), end="")
    elif command == "find" and not isinstance(result, Path):
        _print_found(result, as_json)
    elif command in ("attention", "select", "find"):
        print_json({"out": str(result)}) if as_json else _print(result)
    elif as_json:
        print_json(result if isinstance(result, dict) else result.metrics)
    elif command == "demo":
        _print_demo(result)
    else:
        if command == "check":
            _print(*(f"{name}: {x['name']} ({x['found']})" for name, x in result["splits"].items()), "")
        _print_shown(result, numbers=command != "export")


def _print_found(rows: list[dict[str, Any]], as_json: bool) -> None:
    """A terminal gets each query or group with its texts below it, and a pipe gets JSON Lines."""
    if as_json or not sys.stdout.isatty():
        sys.stdout.writelines(map(json_line, [{"results": rows}] if as_json else rows))
        return
    width = max(40, shutil.get_terminal_size().columns - 8)
    for title, own in groupby(rows, lambda row: row["query"] if "query" in row else f"Group {row['group']}"):
        _print(title)
        for row in own:
            columns = "  ".join(f"{name} {x}" for name, x in row.items() if name not in TAKEN or name == "file")
            lines = textwrap.wrap(row.get("passage", row["text"]), width, max_lines=3, placeholder=" ...")
            _print(f"{row['score']:6.2f}  " + textwrap.shorten(columns or f"example {row['example']}", width))
            _print(*(" " * 8 + line for line in lines))
        print()


def _print_shown(result: Shown, *, numbers: bool) -> None:
    if tables := result.tables():
        print_tables(tables, numbers=numbers)
    if notes := result.notes():
        _print(*[""] * bool(tables), *notes)


def _print_demo(result: dict[str, Any]) -> None:
    before, after = (result["pretrain"][name]["perplexity"] for name in ("before", "dev"))
    entities = ", ".join(f"{entity['text']} ({entity['label']})" for entity in result["predict"]["entities"])
    scores, store = result["evaluate"], result["extract"]
    rows = [
        ["pretrain", f"held-out perplexity {before:.1f} -> {after:.1f}"],
        ["finetune", f"dev F1 {result['finetune']['dev']['f1']:.3f}"],
        ["evaluate", f"test F1 {scores['f1']:.3f} on {scores['entities']} entities with unseen names"],
        ["predict", result["predict"]["text"]],
        ["", entities or "no entities"],
        ["extract", f"{store['rows']} word vectors of {store['width']} numbers"],
    ]
    print_tables([rows], numbers=False)
