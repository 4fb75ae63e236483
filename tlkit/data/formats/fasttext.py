"""fastText: a text on each line, with each of its labels as a word that begins with __label__."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tlkit.data.examples import Table
from tlkit.data.formats.lines import read_lines

# Some sets put a comma after the labels, and some join the labels by commas.
LABEL = re.compile(r"(?<![^\s,])__label__([^\s,]+(?:,(?!__label__)[^\s,]+)*)(?:\s*,(?=\s|__label__))?\s*")


def looks_like_fasttext(path: Path, encoding: str, fewest: int) -> bool:
    """Tell whether most of the first lines begin or end with a label. A note may mention one."""
    lines = [line.strip() for line in islice(read_lines(path, encoding), 20) if line.strip()]
    labelled = sum(bool(LABEL.match(line) or LABEL.fullmatch(line.split()[-1])) for line in lines)
    return labelled >= fewest and 2 * labelled > len(lines)


def read_fasttext(path: Path, encoding: str) -> Table:
    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            if line.strip():
                labels = LABEL.findall(line)
                row = {"text": LABEL.sub("", line).strip(), "label": labels[0] if len(labels) == 1 else labels}
                yield f"{path} line {number}", row

    return Table(str(path), "fastText", ["text", "label"], rows, text="text", label="label")
