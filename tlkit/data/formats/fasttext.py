"""fastText: a text on each line, with each of its labels as a word that begins with __label__."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tlkit.data.examples import Table
from tlkit.data.formats.lines import read_lines

# Some sets put a comma after the labels, and some join the labels by commas.
LABEL = re.compile(r"(?<![^\s,])__label__([^\s,]+(?:,(?!__label__)[^\s,]+)*)(?:\s*,(?=\s|__label__))?\s*")


def read_fasttext(path: Path, encoding: str) -> Table:
    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            if line.strip():
                labels = LABEL.findall(line)
                row = {"text": LABEL.sub("", line).strip(), "label": labels[0] if len(labels) == 1 else labels}
                yield f"{path} line {number}", row

    return Table(str(path), "fastText", ["text", "label"], rows, text="text", label="label")
