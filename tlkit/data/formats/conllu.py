"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from tlkit.data.columns import Columns
from tlkit.data.examples import Example
from tlkit.data.formats.conll import sentence
from tlkit.data.formats.lines import read_lines
from tlkit.data.label_kind import LabelKind
from tlkit.data.tags import checked_tag
from tlkit.errors import TlkitError, listing, quoted

FIELDS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
ID = re.compile(r"\d+([-.]\d+)?")
ENTITY = re.compile(r"(?:^|\|)(?:NER?|name)=([^|]+)")


def looks_like_conllu(path: Path, encoding: str) -> bool:
    lines = (line for line in islice(read_lines(path, encoding), 200) if line.strip() and not line.startswith("#"))
    rows = [line.split("\t") for line in lines]
    return bool(rows) and all(
        len(row) == len(FIELDS) and ID.fullmatch(row[0]) and (row[6] == "_" or row[6].isdecimal()) for row in rows
    )


def _field(column: str | None, default: str, flag: str) -> int:
    name = (column or default).lower()
    if name.isdecimal() and 1 <= int(name) <= len(FIELDS):
        return int(name) - 1
    if name not in FIELDS:
        raise TlkitError(f"{flag}: CoNLL-U has the columns {listing(FIELDS)}, not {quoted(name)}.")
    return FIELDS.index(name)


def read_conllu(path: Path, encoding: str, columns: Columns, kind: LabelKind | None) -> Iterator[Example]:
    """Yield sentences of syntactic words, without ranges such as 3-4 and empty nodes such as 8.1.

    Plain labels come from UPOS, and entity tags from NE=, NER= or name= in MISC.
    """
    word_at = _field(columns.text, "form", "--text-column")
    tag_at = _field(columns.label, "misc" if kind and kind.entities else "upos", "--label-column")
    lines: list[list[str]] = []
    tags: list[str] = []
    document: int | None = None
    start = ""
    for number, line in enumerate(chain(read_lines(path, encoding), [""]), 1):
        if not line.strip() or line.startswith("#"):
            if lines:
                hidden = tag_at == FIELDS.index("upos") and set(tags) == {"_"}
                layers = [] if hidden else [tags]
                yield sentence(lines, [x[word_at] for x in lines], layers, kind, document=document, where=start)
                lines, tags = [], []
            if line.lstrip("# ").startswith("newdoc"):
                document = (document or 0) + 1
            continue
        where, cells = f"{path} line {number}", [cell.strip(" ") for cell in line.rstrip(" \t\n").split("\t")]
        if len(cells) != len(FIELDS) or not ID.fullmatch(cells[0]):
            raise TlkitError(f"{where}: in CoNLL-U a line has ten columns between tabs, and the first is a number.")
        if not cells[0].isdecimal():
            continue
        if not lines:
            start = where
        lines.append(cells)
        if kind and kind.entities and tag_at == FIELDS.index("misc"):
            tags.append(checked_tag(match[1], where) if (match := ENTITY.search(cells[tag_at])) else "O")
        elif kind:
            tags.append(checked_tag(cells[tag_at], where) if kind.entities else cells[tag_at])
