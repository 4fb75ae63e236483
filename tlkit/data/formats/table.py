"""The file formats: a reader and a line of `FORMATS` for each, and telling which one a file has."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tlkit.data.columns import Columns
from tlkit.data.examples import Example, Split, Table
from tlkit.data.formats.conll import looks_like_conll, read_conll
from tlkit.data.formats.conllu import looks_like_conllu, read_conllu
from tlkit.data.formats.delimited import find_separator, first_rows, read_delimited
from tlkit.data.formats.json_files import opening
from tlkit.data.formats.lines import read_paragraphs, read_text
from tlkit.data.formats.records import read_parquet
from tlkit.data.formats.workbook import read_workbook
from tlkit.data.label_kind import LabelKind
from tlkit.errors import TlkitError

UNREAD_EXTENSIONS = {".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".bz2", ".xz", ".tar", ".tgz", ".arrow"}
JSON_START = re.compile(r'(\[\s*)?\{\s*"[^"\n]*"\s*:')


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


@dataclass(frozen=True)
class Format:
    read: Callable[[File], Table | Split]  # A table's rows become examples later, and a split has examples already.
    extensions: tuple[str, ...] = ()
    word_labels: bool = False  # whether the examples of its split can have a label for each word


def _tagged_words(
    title: str, read: Callable[[Path, str, Columns, LabelKind | None], Iterator[Example]], file: File
) -> Split:
    kind = file.kind if file.labels is not False and file.kind.by_word else None
    return Split(str(file.path), partial(read, file.path, file.encoding, file.columns, kind), title)


def _plain_text(file: File) -> Split:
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
    "conll": Format(partial(_tagged_words, "CoNLL", read_conll), (".conll", ".iob", ".bio"), word_labels=True),
    "conllu": Format(partial(_tagged_words, "CoNLL-U", read_conllu), (".conllu",), word_labels=True),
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
    by_word = kind.by_word and file.labels is not False
    if kind.takes_words and looks_like_conllu(path, encoding):
        return "conllu"
    if format == "conll":
        return format
    separator = find_separator(path, encoding, "\t", columns)
    rows = first_rows(path, encoding, separator)
    table = "tsv" if separator == "\t" or format == "tsv" else "csv"
    headed = bool(rows) and len(rows[0]) > 1 and columns.known(rows[0]) > (len(rows) < 2)
    if headed and by_word:  # A row may hold a sentence or a word.
        return table if any(" " in cell.strip() for row in rows[1:] for cell in row) else "conll"
    if by_word or (kind.takes_words and looks_like_conll(path, encoding)):
        return "conll"
    if format == "tsv" or (headed and len(set(map(len, rows))) == 1):
        return table
    return table if (file.labels or columns.chosen) and max(map(len, rows), default=0) > 1 else "text"
