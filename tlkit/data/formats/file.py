"""A file that is about to be read, and the shape of its first lines."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tlkit.data.columns import SENTENCE, Columns, plain_name
from tlkit.data.formats.delimited import find_separator, first_rows
from tlkit.data.formats.word_lines.conll import COMMENT, has_parts_of_speech, looks_like_conll
from tlkit.data.label_kind import LabelKind

LINES_OF_A_DATA_FILE = 3  # Among documents, a shorter file that happens to look like data is a note.


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@dataclass(frozen=True)
class File:
    """A file, with all that the user and the task have said about how to read it."""

    path: Path
    encoding: str
    kind: LabelKind
    labels: bool | None  # True where they are needed, False where they are not read, and None where optional
    columns: Columns
    sheet: str | None = None
    unit: str | None = None
    documents: bool = False  # whether blank lines separate the documents of plain text

    @property
    def tagged(self) -> LabelKind | None:
        """The kind of the labels that are to be read for parts of the text, if any are."""
        return self.kind if self.labels is not False and self.kind.within_text else None

    @property
    def may_be_a_note(self) -> bool:
        """Whether it is one of several documents, of which only the text is wanted."""
        is_plain = extension(self.path) != ".tsv" and not self.columns.chosen
        return self.unit == "file" and self.labels is False and is_plain

    @property
    def fewest_lines(self) -> int:
        return LINES_OF_A_DATA_FILE if self.may_be_a_note else 1

    @cached_property
    def _separator(self) -> str:
        return find_separator(self.path, self.encoding, "\t", self.columns)

    @cached_property
    def _rows(self) -> list[list[str]]:
        return [] if self.may_be_a_note else first_rows(self.path, self.encoding, self._separator)

    @property
    def _has_header(self) -> bool:
        rows = self._rows
        return bool(rows) and len(rows[0]) > 1 and self.columns.known(rows[0]) > (len(rows) < 2)

    @property
    def has_tabs(self) -> bool:
        return extension(self.path) == ".tsv" or self._separator == "\t"

    @property
    def is_table_of_sentences(self) -> bool:
        """Whether it has a header and is no column file, though the task could read one."""
        if not self._has_header or not self.kind.takes_words:
            return False
        header, *rows = self._rows
        has_spaces = any(" " in cell.strip() for row in rows if not COMMENT.match(row[0]) for cell in row)
        is_unlike_columns = self._separator != "\t" or bool(self.columns.sentence) or has_spaces
        return any(plain_name(cell) in SENTENCE for cell in header) or (bool(self.tagged) and is_unlike_columns)

    @property
    def has_word_columns(self) -> bool:
        if self.tagged or not self.kind.takes_words:
            return bool(self.tagged)
        may_be_tagged = not (self.labels or self.may_be_a_note or self.unit or self.columns.chosen)
        return looks_like_conll(self.path, self.encoding, self.fewest_lines) or (
            may_be_tagged and has_parts_of_speech(self.path, self.encoding)
        )

    @property
    def has_cells(self) -> bool:
        widths = set(map(len, self._rows))
        is_wanted = bool(self.labels or self.columns.chosen) and max(widths, default=0) > 1
        return extension(self.path) == ".tsv" or (self._has_header and len(widths) == 1) or is_wanted
