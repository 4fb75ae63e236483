"""CoNLL columns: a word on each line, a blank line after each sentence, -DOCSTART- before each document."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from tlkit.data.columns import Columns
from tlkit.data.examples import Example
from tlkit.data.formats.lines import read_lines
from tlkit.data.label_kind import LabelKind
from tlkit.data.tags import TAG, checked_tag, iob2, spans
from tlkit.errors import TlkitError, quoted

DOCUMENT_MARK = "-DOCSTART-"
COMMENT = re.compile(r"# (newdoc|newpar|[\w.-]+ =)(\s|$)")
HEADER = re.compile(r"(word|token)s?\s(\w+\s)*(tag|label|ner|pos|ner_tag)s?", re.IGNORECASE)


def _cells(line: str) -> list[str]:
    # Not str.split(): a word may be, or hold, a no-break space.
    line = line.strip(" \t\n")
    return [cell.strip(" ") for cell in line.split("\t" if "\t" in line else " ") if cell.strip(" ")]


def looks_like_conll(path: Path, encoding: str) -> bool:
    """Tell whether most of the first lines end in a tag. A few that do not are errors for the reader to name."""
    rows = list(islice(filter(None, map(_cells, read_lines(path, encoding))), 200))
    return sum(len(row) > 1 and bool(TAG.fullmatch(row[-1])) for row in rows) > len(rows) / 2


def _index(column: str | None, default: int, width: int, where: str) -> int:
    if column is None:
        return default
    if not column.isdecimal() or not 1 <= int(column) <= width:
        raise TlkitError(f"{where}: CoNLL columns go by number, here from 1 to {width}, not {quoted(column)}.")
    return int(column) - 1


def sentence(
    lines: list[list[str]], words: list[str], tags: list[str], kind: LabelKind | None, document: int | None, where: str
) -> Example:
    written = tags if tags and kind and kind.entities else None
    label = iob2(spans(tags), len(tags)) if written else tags or None
    return Example(" ".join(words), None, words, label, document, where, written, source=lines)


def read_conll(path: Path, encoding: str, columns: Columns, kind: LabelKind | None) -> Iterator[Example]:
    """Yield the sentences of a CoNLL file.

    Words come from the first column and tags from the last, unless a number says otherwise. Without a `kind`, no tags
    are read.
    """
    lines: list[list[str]] = []
    tags: list[str] = []
    document: int | None = None
    start = ""
    width = word_at = tag_at = 0
    for number, line in enumerate(chain(read_lines(path, encoding), [""]), 1):
        cells = _cells(line)
        comment = not lines and COMMENT.match(line)
        marks_document = line.startswith("# newdoc") if comment else bool(cells) and cells[0].startswith(DOCUMENT_MARK)
        if not cells or marks_document or comment or (number == 1 and HEADER.fullmatch(line.strip())):
            if lines:
                yield sentence(lines, [cells[word_at] for cells in lines], tags, kind, document, start)
                lines, tags = [], []
            if marks_document:
                document = (document or 0) + 1
            continue
        where = f"{path} line {number}"
        if not width:
            width = len(cells)
            word_at, tag_at = _index(columns.text, 0, width, where), _index(columns.label, -1, width, where)
        if len(cells) != width:
            raise TlkitError(
                f"{where}: {quoted(line.strip())} has {len(cells)} columns, but the file's first word has "
                f"{width}. In CoNLL each line holds one word, with the same columns."
            )
        if not lines:
            start = where
        lines.append(cells)
        if kind and width > 1:
            tags.append(checked_tag(cells[tag_at], where) if kind.entities else cells[tag_at])
