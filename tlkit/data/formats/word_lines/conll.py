"""CoNLL columns: a word on each line, a blank line after each sentence, -DOCSTART- before each document."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from tlkit.data.columns import Columns
from tlkit.data.entities import from_tags
from tlkit.data.examples import Example, Split
from tlkit.data.formats.lines import read_lines
from tlkit.data.formats.word_lines.conll_layout import MOSTLY, Layout, Sample, find_layout, tag_columns
from tlkit.data.label_kind import LabelKind
from tlkit.data.tagging.spellings import TagReader, data_spellings
from tlkit.data.tagging.tags import TAG
from tlkit.errors import TlkitError, quoted

DOCUMENT_MARK = "-DOCSTART-"
COMMENT = re.compile(r"# (newdoc|newpar|[\w.:-]+ =)(\s|$)|## .*\S \S|###\w+:\S*$")
NEW_DOCUMENT = re.compile(r"# ?(newdoc|begin document|(\w+:)?doc(ument)?[ _]?id)\b|###\w+:")
HEADER = re.compile(
    r"(\w+\s+)*(word|token|form)s?\s+([\w-]+\s+)*(tag|label|ner|pos|entity|misc|(ner|ne|bio)_?tag)s?", re.IGNORECASE
)
PART_OF_SPEECH = re.compile(r"[^a-z\d]{1,6}")
LINES_TO_SEARCH = 2000
LINES_FOR_A_TAG = 3  # and for a sentence, at the least


def _cells(line: str) -> list[str]:
    # Not str.split(): a word may be, or hold, a no-break space.
    line = line.strip(" \t\n")
    return [cell.strip(" ") for cell in line.split("\t" if "\t" in line else " ") if cell.strip(" ")]


def _sample(path: Path, encoding: str) -> tuple[list[str], Sample, int]:
    """Return the header, the first sentences without lines of an unusual width, and the number of lines with those."""
    lines = list(islice(read_lines(path, encoding), LINES_TO_SEARCH))
    header = _cells(lines.pop(0)) if lines and HEADER.fullmatch(lines[0].strip()) else []
    rows = [_cells(line) for line in lines if not line.startswith(DOCUMENT_MARK) and not COMMENT.match(line)]
    rows = [row for row in rows if not row or row[0][0] != "#"] if any(x and x[0][0] != "#" for x in rows) else rows
    width = next(iter(Counter(map(len, filter(None, rows))).most_common(1)), (0, 0))[0]
    sentences = ([row for row in group if len(row) == width] for _, group in groupby(rows, bool))
    return header, [own for own in sentences if own and width], sum(map(bool, rows))


def looks_like_conll(path: Path, encoding: str, fewest: int = 1) -> bool:
    """Tell whether most of the first lines have a tag. A few that do not are errors for the reader to name."""
    _, sample, lines = _sample(path, encoding)
    rows = [row for own in sample for row in own if len(row) > 1]
    if lines < fewest:
        return False
    if sum(bool(TAG.fullmatch(row[-1])) for row in rows) > lines / 2:
        return True
    return len(rows) > MOSTLY * lines and bool(tag_columns(sample, with_outside=True))


def has_parts_of_speech(path: Path, encoding: str) -> bool:
    """Tell whether nearly all of the first lines are a word and a tag such as NOUN or NN, in several sentences."""
    _, sample, lines = _sample(path, encoding)
    tags = [row[-1] for own in sample for row in own if len(row) > 1 and PART_OF_SPEECH.fullmatch(row[-1])]
    is_long = lines >= LINES_FOR_A_TAG * max(len(set(tags)), len(sample))
    return len(sample) > 1 and len(tags) > MOSTLY * lines and is_long and any(map(str.isalpha, tags))


def sentence(
    lines: list[list[str]] | None, words: list[str], layers: list[list[str]], kind: LabelKind | None, **fields: Any
) -> Example:
    if kind and layers:
        fields |= from_tags(kind, words, layers, fields["where"]) if kind.entities else {"label": layers[0]}
    fields["words"] = fields.get("words", words)
    return Example(" ".join(words), source=lines, **fields)


def read_conll(path: Path, encoding: str, columns: Columns, kind: LabelKind | None) -> Split:
    """Read the sentences of a CoNLL file. Without a `kind`, no tags are read."""
    header, sample, _ = _sample(path, encoding)
    if not sample:
        return Split(str(path), list, "CoNLL")
    layout = find_layout(sample, header, columns, kind, str(path))
    is_usual = not layout.word and layout.tags in ([], [layout.width - 1]) and not layout.affix
    file = _File(path, encoding, layout, sample, kind, columns.tag_names)
    return Split(str(path), file.read, "CoNLL" + f", {layout}" * (not is_usual), left_out=list(layout.left_out))


class _File:
    def __init__(
        self, path: Path, encoding: str, layout: Layout, sample: Sample, kind: LabelKind | None, names: dict[str, str]
    ) -> None:
        self.path, self.encoding, self.layout, self.kind = path, encoding, layout, kind
        self._tag_readers = {at: TagReader(partial(self._column, at), names) for at in layout.tags}
        self._known = {at: data_spellings(Counter(x[at] for own in sample for x in own)) for at in tag_columns(sample)}

    def _column(self, at: int) -> Iterator[str]:
        return (cells[at] for _, lines in self._sentences() for _, cells in lines)

    def _is_comment(self, line: str, cells: list[str]) -> bool:
        """A sentence may also begin with the word # or with a hashtag, which then has the columns of any word."""
        if COMMENT.match(line) or self.layout.number is not None:
            return True
        if len(cells) != self.layout.width:
            return len(cells) > 1 or cells == ["#"]
        return cells[0] == "#" and any(
            not (cells[at] in x or TAG.fullmatch(cells[at])) for at, x in self._known.items()
        )

    def _begins_sentence(self, cells: list[str], before: list[str]) -> bool:
        name, number = self.layout.sentence, self.layout.number
        restarts = number is not None and cells[number] in ("0", "1") and (cells[number], before[number]) != ("1", "0")
        return restarts or (name is not None and cells[name] != before[name])

    def _sentences(self) -> Iterator[tuple[int | None, list[tuple[int, list[str]]]]]:
        """Yield each sentence's document, and the number and the cells of each of its lines."""
        lines: list[tuple[int, list[str]]] = []
        document, layout = None, self.layout
        for number, line in enumerate(chain(read_lines(self.path, self.encoding), [""]), 1):
            cells = _cells(line)
            comment = line[:1] == "#" and (not lines or layout.number is not None) and self._is_comment(line, cells)
            is_mark = NEW_DOCUMENT.match(line) if comment else any(x.startswith(DOCUMENT_MARK) for x in cells[:2])
            if line.startswith(" \t") and len(cells) == layout.width - 1 == 1:
                continue  # a space, in a file with a character on each line
            is_word = cells and not (is_mark or comment or (number == 1 and HEADER.fullmatch(line.strip())))
            if is_word and len(cells) != layout.width:
                raise TlkitError(
                    f"{self.path} line {number}: {quoted(line.strip())} has {len(cells)} columns, but the file's other "
                    f"words have {layout.width}. In CoNLL each line holds one word, with the same columns."
                )
            if lines and (not is_word or self._begins_sentence(cells, lines[-1][1])):
                yield document, lines
                lines = []
            if is_word:
                lines.append((number, cells))
            elif is_mark:
                document = (document or 0) + 1

    def read(self) -> Iterator[Example]:
        layout, kind = self.layout, self.kind
        for document, lines in self._sentences():
            rows = [cells for _, cells in lines]
            words = [layout.affix.sub("", x[layout.word], 1) if layout.affix else x[layout.word] for x in rows]
            layers = [
                [
                    tag if (tag := x[at]) == "O" or not (kind and kind.entities) else read(tag, f"{self.path} line {n}")
                    for n, x in lines
                ]
                for at, read in self._tag_readers.items()
            ]
            where = f"{self.path} line {lines[0][0]}"
            yield sentence(rows, words, layers, kind, document=document, where=where)
