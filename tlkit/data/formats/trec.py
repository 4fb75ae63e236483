"""TREC's question classes: on each line, a label such as NUM:dist, a space and the text."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tlkit.data.examples import Table
from tlkit.data.formats.lines import read_lines
from tlkit.errors import TlkitError, quoted

LINE = re.compile(r"(([A-Z]+):[a-z]+) (.*)")
CLASSES = {"ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM"}


def looks_like_trec(path: Path, encoding: str) -> bool:
    """Tell by the first lines, which under another extension must also have TREC's own classes."""
    matches = [LINE.match(line) for line in islice(read_lines(path, encoding), 20) if line.strip()]
    return bool(matches) and all(x and (path.suffix == ".label" or x[2] in CLASSES) for x in matches)


def read_trec(path: Path, encoding: str) -> Table:
    """Read the whole label as `label`, and its first part as `coarse`."""

    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            if match := LINE.match(line.strip()):
                yield f"{path} line {number}", {"text": match[3], "label": match[1], "coarse": match[2]}
            elif line.strip():
                raise TlkitError(f"{path} line {number}: expected a label such as NUM:dist before {quoted(line)}.")

    return Table(str(path), "TREC", ["text", "label", "coarse"], rows, text="text", label="label")
