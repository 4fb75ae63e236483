"""The file formats. Each has a line in `FORMATS`, with its reader and the signs by which it is recognised."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial

from tlkit.data.examples import Example, Split, Table
from tlkit.data.formats.delimited import read_delimited
from tlkit.data.formats.fasttext import looks_like_fasttext, read_fasttext
from tlkit.data.formats.file import File, extension
from tlkit.data.formats.json_files import opening
from tlkit.data.formats.lines import first_line, read_paragraphs, read_text
from tlkit.data.formats.parallel import BARS, read_barred
from tlkit.data.formats.records import read_parquet
from tlkit.data.formats.semeval import looks_like_semeval, read_semeval
from tlkit.data.formats.sgml import looks_like_sgml, read_sgml
from tlkit.data.formats.standoff import pubtator
from tlkit.data.formats.standoff.bioc import looks_like_bioc, read_bioc
from tlkit.data.formats.standoff.brat import annotations_of, read_document
from tlkit.data.formats.trec import looks_like_trec, read_trec
from tlkit.data.formats.word_lines.conll import read_conll
from tlkit.data.formats.word_lines.conllu import looks_like_conllu, read_conllu
from tlkit.data.formats.word_lines.ontonotes import looks_like_ontonotes, read_ontonotes
from tlkit.data.formats.word_lines.webanno import looks_like_webanno, read_webanno
from tlkit.data.formats.workbook import read_workbook
from tlkit.errors import TlkitError, listing

UNREAD_EXTENSIONS = {".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".bz2", ".xz", ".tar", ".tgz", ".arrow"}
JSON_START = re.compile(r'(\[\s*)?\{\s*"[^"\n]*"\s*:|(\[\s*){1,2}"(?:[^"\\]|\\.)*+"\s*,\s*\{')
COLUMN_FILES = (".conll", ".iob", ".iob2", ".bio", ".bmes", ".bioes")
OTHER = ""  # stands for every extension that no format claims


class Sign(Enum):
    """The kinds of evidence, the strongest first. The format with the strongest wins, and a tie is refused."""

    NEIGHBOUR = auto()  # a second file beside it
    MARK = auto()  # content that only this format has
    EXTENSION = auto()
    SYNTAX = auto()  # a notation that several formats are written in
    HEADER = auto()
    WORD_COLUMNS = auto()
    CELLS = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class Format:
    read: Callable[[File], Table | Split]  # A table's rows become examples later, and a split has examples already.
    extensions: tuple[str, ...] = ()
    signs: dict[Sign, Callable[[File], object]] = field(default_factory=dict)
    within: tuple[str, ...] = (OTHER,)  # the extensions under which those signs are looked for
    word_labels: bool = False  # whether the examples of its split can have a label for each word

    def shows(self, sign: Sign, file: File) -> bool:
        ending = extension(file.path)
        if sign is Sign.EXTENSION:
            return ending in self.extensions and ending not in self.within
        is_open = (ending if ending in EXTENSIONS else OTHER) in self.within
        return is_open and sign in self.signs and bool(self.signs[sign](file))


def _columns(read: Callable[..., Split]) -> Callable[[File], Split]:
    return lambda file: read(file.path, file.encoding, file.columns, file.tagged)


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


def _json(file: File) -> Table:
    return file.kind.rows.read_json(file.path, file.encoding)


_ANY_LINES = (OTHER, ".tsv", *COLUMN_FILES)
FORMATS = {
    "csv": Format(
        lambda x: read_delimited(x.path, x.encoding, "csv", x.columns),
        (".csv",),
        {
            Sign.HEADER: lambda x: x.is_table_of_sentences and not x.has_tabs,
            Sign.CELLS: lambda x: x.has_cells and not x.has_tabs,
        },
    ),
    "tsv": Format(
        lambda x: read_delimited(x.path, x.encoding, "tsv", x.columns),
        (".tsv",),
        {
            Sign.HEADER: lambda x: x.is_table_of_sentences and x.has_tabs,
            Sign.CELLS: lambda x: x.has_cells and x.has_tabs,
        },
        (OTHER, ".tsv"),
    ),
    "xlsx": Format(lambda x: read_workbook(x.path, x.sheet, x.columns), (".xlsx", ".xlsm")),
    "json": Format(_json, (".json",), {Sign.SYNTAX: lambda x: JSON_START.match(opening(x.path, x.encoding))}),
    "jsonl": Format(_json, (".jsonl", ".ndjson")),
    "parquet": Format(lambda x: read_parquet([x.path]), (".parquet",)),
    "conll": Format(
        _columns(read_conll),
        COLUMN_FILES,
        {Sign.WORD_COLUMNS: lambda x: x.has_word_columns},
        (OTHER, ".tsv"),
        word_labels=True,
    ),
    "conllu": Format(
        _columns(read_conllu),
        (".conllu",),
        {Sign.MARK: lambda x: x.kind.takes_words and looks_like_conllu(x.path, x.encoding)},
        _ANY_LINES,
        word_labels=True,
    ),
    "ontonotes": Format(
        _columns(read_ontonotes),
        (".gold_conll", ".v4_gold_conll"),
        {Sign.MARK: lambda x: looks_like_ontonotes(x.path, x.encoding)},
        _ANY_LINES,
        word_labels=True,
    ),
    "webanno": Format(
        _columns(read_webanno),
        (),
        {Sign.MARK: lambda x: looks_like_webanno(x.path, x.encoding)},
        _ANY_LINES,
        word_labels=True,
    ),
    "brat": Format(
        partial(_standoff, "BRAT", read_document),
        (".ann",),
        {Sign.NEIGHBOUR: lambda x: annotations_of(x.path) and (x.tagged or x.unit in (None, "file"))},
        word_labels=True,
    ),
    "pubtator": Format(
        partial(_standoff, "PubTator", pubtator.read_pubtator),
        (".pubtator",),
        {Sign.MARK: lambda x: pubtator.TITLE.match(first_line(x.path, x.encoding).lstrip())},
        _ANY_LINES,
        word_labels=True,
    ),
    "bioc": Format(
        partial(_standoff, "BioC", read_bioc),
        (),
        {Sign.MARK: lambda x: looks_like_bioc(x.path, x.encoding)},
        (OTHER, ".json", ".jsonl"),
        word_labels=True,
    ),
    "fasttext": Format(
        lambda x: read_fasttext(x.path, x.encoding),
        (),
        {Sign.MARK: lambda x: looks_like_fasttext(x.path, x.encoding, min(2, x.fewest_lines))},
        _ANY_LINES,
    ),
    "trec": Format(
        lambda x: read_trec(x.path, x.encoding), (), {Sign.MARK: lambda x: looks_like_trec(x.path, x.encoding)}
    ),
    "semeval": Format(
        lambda x: read_semeval(x.path, x.encoding),
        (),
        {Sign.MARK: lambda x: looks_like_semeval(x.path, x.encoding, needs_numbers=not x.kind.links)},
    ),
    "sgml": Format(
        lambda x: read_sgml(x.path, x.encoding), (), {Sign.MARK: lambda x: looks_like_sgml(x.path, x.encoding)}
    ),
    "bars": Format(
        lambda x: read_barred(x.path, x.encoding),
        (),
        {Sign.MARK: lambda x: x.kind.is_text and BARS in first_line(x.path, x.encoding)},
    ),
    "text": Format(_plain_text, (), {Sign.NOTHING: lambda x: True}),
}
EXTENSIONS = {ending: name for name, format in FORMATS.items() for ending in format.extensions}


def file_format(file: File) -> str:
    """Return the name of the format whose sign in the file is the strongest."""
    path, suffix = file.path, extension(file.path)
    if suffix in UNREAD_EXTENSIONS or (EXTENSIONS.get(suffix) in ("xlsx", "parquet") and path.suffix.lower() == ".gz"):
        ending = suffix if suffix in UNREAD_EXTENSIONS else f"gzipped {suffix}"
        raise TlkitError(f"{path}: tlkit does not read {ending} files. Save it as CSV, XLSX, JSON Lines or text.")
    names = next(filter(None, ([name for name, x in FORMATS.items() if x.shows(sign, file)] for sign in Sign)))
    if len(names) > 1:
        raise TlkitError(f"{path} could be read as each of {listing(names)}. Choose one with --format.")
    return names[0]
