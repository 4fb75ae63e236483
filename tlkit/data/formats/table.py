"""The file formats: a reader and a line of `FORMATS` for each, and telling which one a file has."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tlkit.data.columns import SENTENCE, Columns, plain_name
from tlkit.data.examples import Example, Split, Table
from tlkit.data.formats import fasttext
from tlkit.data.formats.conll import COMMENT, looks_like_conll, read_conll
from tlkit.data.formats.conllu import looks_like_conllu, read_conllu
from tlkit.data.formats.delimited import find_separator, first_rows, read_delimited
from tlkit.data.formats.json_files import opening
from tlkit.data.formats.lines import first_line, read_paragraphs, read_text
from tlkit.data.formats.records import read_parquet
from tlkit.data.formats.standoff import pubtator
from tlkit.data.formats.standoff.brat import annotations_of, read_document
from tlkit.data.formats.workbook import read_workbook
from tlkit.data.label_kind import LabelKind
from tlkit.errors import TlkitError

UNREAD_EXTENSIONS = {".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".bz2", ".xz", ".tar", ".tgz", ".arrow"}
JSON_START = re.compile(r'(\[\s*)?\{\s*"[^"\n]*"\s*:|(\[\s*){1,2}"(?:[^"\\]|\\.)*+"\s*,\s*\{')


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


@dataclass(frozen=True)
class Format:
    read: Callable[[File], Table | Split]  # A table's rows become examples later, and a split has examples already.
    extensions: tuple[str, ...] = ()
    word_labels: bool = False  # whether the examples of its split can have a label for each word


def _conllu(file: File) -> Split:
    return Split(str(file.path), partial(read_conllu, file.path, file.encoding, file.columns, file.tagged), "CoNLL-U")


def _standoff(title: str, read: Callable[..., Iterable[Example]], file: File) -> Split:
    kind = file.tagged if file.kind.entities else None
    return Split(str(file.path), partial(read, file.path, file.encoding, kind, file.columns.offsets), title)


def _plain_text(file: File) -> Split:
    if file.unit == "file":
        return _standoff("plain text, a text in each file", read_document, file)
    if file.unit == "paragraph":
        return Split(
            str(file.path), partial(read_paragraphs, file.path, file.encoding), "plain text, a text in each paragraph"
        )
    return Split(str(file.path), partial(read_text, file.path, file.encoding, documents=file.documents), "plain text")


FORMATS = {
    "csv": Format(lambda file: read_delimited(file.path, file.encoding, "csv", file.columns), (".csv",)),
    "tsv": Format(lambda file: read_delimited(file.path, file.encoding, "tsv", file.columns), (".tsv",)),
    "xlsx": Format(lambda file: read_workbook(file.path, file.sheet, file.columns), (".xlsx", ".xlsm")),
    "json": Format(lambda file: file.kind.rows.read_json(file.path, file.encoding), (".json",)),
    "jsonl": Format(lambda file: file.kind.rows.read_json(file.path, file.encoding), (".jsonl", ".ndjson")),
    "parquet": Format(lambda file: read_parquet([file.path]), (".parquet",)),
    "conll": Format(
        lambda file: read_conll(file.path, file.encoding, file.columns, file.tagged),
        (".conll", ".iob", ".iob2", ".bio", ".bmes", ".bioes"),
        word_labels=True,
    ),
    "conllu": Format(_conllu, (".conllu",), word_labels=True),
    "brat": Format(partial(_standoff, "BRAT", read_document), (".ann",), word_labels=True),
    "pubtator": Format(partial(_standoff, "PubTator", pubtator.read_pubtator), (".pubtator",), word_labels=True),
    "fasttext": Format(lambda file: fasttext.read_fasttext(file.path, file.encoding)),
    "text": Format(_plain_text),
}
EXTENSIONS = {ending: name for name, format in FORMATS.items() for ending in format.extensions}


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_format(file: File) -> str:
    """Tell a file's format from its extension or, where that is used for several, from its content."""
    path, encoding, kind, columns = file.path, file.encoding, file.kind, file.columns
    suffix = extension(path)
    format = EXTENSIONS.get(suffix, "text")
    if suffix in UNREAD_EXTENSIONS or (format in ("xlsx", "parquet") and path.suffix.lower() == ".gz"):
        ending = suffix if suffix in UNREAD_EXTENSIONS else f"gzipped {suffix}"
        raise TlkitError(f"{path}: tlkit does not read {ending} files. Save it as CSV, XLSX, JSON Lines or text.")
    if format not in ("text", "tsv", "conll"):
        return format
    if format == "text" and JSON_START.match(opening(path, encoding)):
        return "json"
    if annotations_of(path) and (file.tagged or file.unit in (None, "file")):
        return "brat"
    line, by_word = first_line(path, encoding).lstrip(), file.tagged is not None
    if pubtator.TITLE.match(line):
        return "pubtator"
    if fasttext.LABEL.search(line) and (format == "text" or fasttext.LABEL.match(line)):
        return "fasttext"
    if kind.takes_words and looks_like_conllu(path, encoding):
        return "conllu"
    if format == "conll":
        return format
    if file.unit == "file" and format == "text" and file.labels is False and not columns.chosen:
        return "conll" if kind.takes_words and looks_like_conll(path, encoding, fewest=3) else "text"
    separator = find_separator(path, encoding, "\t", columns)
    rows = first_rows(path, encoding, separator)
    table = "tsv" if separator == "\t" or format == "tsv" else "csv"
    headed = bool(rows) and len(rows[0]) > 1 and columns.known(rows[0]) > (len(rows) < 2)
    if headed and kind.takes_words and any(plain_name(cell) in SENTENCE for cell in rows[0]):
        return table
    if headed and by_word:  # A row may hold a sentence or a word.
        is_table = (
            separator != "\t"
            or columns.sentence
            or any(" " in cell.strip() for row in rows[1:] if not COMMENT.match(row[0]) for cell in row)
        )
        return table if is_table else "conll"
    if by_word or (kind.takes_words and looks_like_conll(path, encoding)):
        return "conll"
    if format == "tsv" or (headed and len(set(map(len, rows))) == 1):
        return table
    return table if (file.labels or columns.chosen) and max(map(len, rows), default=0) > 1 else "text"
