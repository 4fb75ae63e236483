"""OntoNotes as CoNLL-2012 has it: twelve or more columns, with entities in brackets such as (PERSON* and *)."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from tlkit.data.accounting import named_candidates, unread_beside
from tlkit.data.columns import Columns
from tlkit.data.examples import Example, Split
from tlkit.data.formats.lines import read_lines
from tlkit.data.formats.word_lines.conll import sentence
from tlkit.data.label_kind import LabelKind
from tlkit.errors import TlkitError

WORD, PART_OF_SPEECH, ENTITIES, LEAST_COLUMNS = 3, 4, 10, 12
BRACKETS = re.compile(r"(?:\(([^*()\s]+))?\*?(\)?)")


def looks_like_ontonotes(path: Path, encoding: str) -> bool:
    rows = [x.split() for x in islice(read_lines(path, encoding), 50) if x.strip() and not x.startswith("#")]
    return bool(rows) and all(
        len(row) >= LEAST_COLUMNS and row[2].isdecimal() and BRACKETS.fullmatch(row[ENTITIES]) for row in rows
    )


def read_ontonotes(path: Path, encoding: str, columns: Columns, kind: LabelKind | None) -> Split:
    label = ENTITIES if kind and kind.entities else PART_OF_SPEECH
    if kind and columns.label:
        numbers = [str(ENTITIES + 1)] if kind.entities else list(map(str, range(1, LEAST_COLUMNS)))
        label = int(named_candidates(columns.label, numbers, "column", str(path), joins=False)[0]) - 1

    def examples() -> Iterator[Example]:
        document = 0
        for has_words, group in groupby(
            enumerate(read_lines(path, encoding), 1), lambda x: x[1].strip()[:1] not in "#"
        ):
            lines = [(f"{path} line {number}", line.split()) for number, line in group]
            if not has_words:
                document += any(cells[:2] == ["#begin", "document"] for _, cells in lines)
                continue
            if short := [where for where, cells in lines if len(cells) < LEAST_COLUMNS]:
                raise TlkitError(f"{short[0]}: in OntoNotes a word has {LEAST_COLUMNS} columns or more.")
            tags = [(where, cells[label]) for where, cells in lines]
            layers = [list(_tags(tags)) if kind and kind.entities else [tag for _, tag in tags]]
            words = [cells[WORD] for _, cells in lines]
            yield sentence(None, words, layers, kind, document=document or None, where=lines[0][0])

    others = [str(ENTITIES + PART_OF_SPEECH - label + 1), "parses", "senses", "semantic roles", "coreference"]
    left_out = unread_beside([label + 1], others, "column", str(path)) if kind and not columns.label else []
    return Split(str(path), examples, "OntoNotes", left_out=left_out)


def _tags(cells: list[tuple[str, str]]) -> Iterator[str]:
    inside = None
    for where, cell in cells:
        match = BRACKETS.fullmatch(cell)
        if not match or (match[1] and inside) or (match[2] and not (inside or match[1])):
            raise TlkitError(f"{where}: the brackets of an entity do not match. Write (PERSON* and *), or (PERSON).")
        yield f"B-{match[1]}" if match[1] else f"I-{inside}" if inside else "O"
        inside = None if match[2] else match[1] or inside
    if inside:
        raise TlkitError(f"{cells[-1][0]}: the sentence ends inside an entity. Close it with *).")
