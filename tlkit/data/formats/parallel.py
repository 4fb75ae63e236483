"""Texts with their targets or labels: in two line-aligned files, on one line, or in a column of translations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.data.examples import Table
from tlkit.data.formats.lines import no_file, read_lines
from tlkit.data.label_kind import LabelKind
from tlkit.errors import TlkitError

BARS = "|||"
COLUMNS = ["source", "target"]


@dataclass(frozen=True)
class Aligned:
    sources: Path
    targets: Path


def aligned(source: Any, targets: Any) -> Any:
    """Pair a file of sources with its file of targets, or return `source` itself if there is none."""
    if targets is None:
        return source
    if not (is_path(source) and is_path(targets)):
        raise TlkitError(
            "A file of labels or targets goes with one file of texts. Give other data with its own labels."
        )
    for path in map(Path, (source, targets)):
        if not path.is_file():
            raise no_file(path)
    return Aligned(Path(source), Path(targets))


def read_aligned(files: Aligned, encoding: str, kind: LabelKind) -> Table:
    """Read two files with a source and its target on the same line.

    A line that is blank in both files is no example.
    """
    paths, names = (files.sources, files.targets), COLUMNS if kind.is_text else ["text", "label"]
    counts = [max((n for n, line in enumerate(read_lines(x, encoding), 1) if line.strip()), default=0) for x in paths]
    if counts[0] != counts[1]:
        raise TlkitError(
            f"{paths[0]} has {counts[0]:,} lines and {paths[1]} has {counts[1]:,}. Each text needs its label or "
            "target on the line with the same number."
        )

    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for number, lines in enumerate(zip_longest(*(read_lines(x, encoding) for x in paths), fillvalue=""), 1):
            if any(texts := [line.strip() for line in lines]):
                yield f"{paths[0]} line {number}", dict(zip(names, texts, strict=True))

    return Table(", ".join(map(str, paths)), "line-aligned", names, rows, text=names[0], label=names[1])


def read_barred(path: Path, encoding: str) -> Table:
    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for number, line in enumerate(read_lines(path, encoding), 1):
            if line.strip():
                where, texts = f"{path} line {number}", [text.strip() for text in line.split(BARS)]
                if len(texts) != 2:
                    raise TlkitError(f"{where}: expected a source, {BARS} and a target, as on the first line.")
                yield where, dict(zip(COLUMNS, texts, strict=True))

    return Table(str(path), f"source {BARS} target", COLUMNS, rows)


def by_language(table: Table) -> Table:
    """Spread the Hub's column "translation" into a column for each language."""
    languages = table.first.get("translation")
    if not isinstance(languages, dict):
        return table

    def rows() -> Iterator[tuple[str, dict[str, Any]]]:
        for where, row in table.rows():
            texts = row.pop("translation", None)
            yield where, row | (texts if isinstance(texts, dict) else {})

    return replace(table, columns=[*(name for name in table.columns if name != "translation"), *languages], rows=rows)
