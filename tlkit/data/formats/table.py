"""Telling a file's format from its name and its content."""

import re
from pathlib import Path

from tlkit.data.columns import Columns
from tlkit.data.examples import BY_WORD, Shape
from tlkit.data.formats.conll import looks_like_conll
from tlkit.data.formats.conllu import looks_like_conllu
from tlkit.data.formats.delimited import find_separator, first_rows
from tlkit.data.formats.json_files import opening
from tlkit.errors import TlkitError

EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".conll": "conll",
    ".iob": "conll",
    ".bio": "conll",
    ".conllu": "conllu",
}
UNREAD_EXTENSIONS = {".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".bz2", ".xz", ".tar", ".tgz", ".arrow"}
JSON_START = re.compile(r'(\[\s*)?\{\s*"[^"\n]*"\s*:')


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_format(path: Path, encoding: str, shape: Shape, columns: Columns, *, labels: bool | None) -> str:
    suffix = extension(path)
    format = EXTENSIONS.get(suffix, "text")
    if suffix in UNREAD_EXTENSIONS or (format in ("xlsx", "parquet") and path.suffix.lower() == ".gz"):
        ending = suffix if suffix in UNREAD_EXTENSIONS else f"gzipped {suffix}"
        raise TlkitError(f"{path}: tlkit does not read {ending} files. Save it as CSV, XLSX, JSON Lines or text.")
    if format not in ("text", "tsv", "conll"):
        return format
    if format == "text" and JSON_START.match(opening(path, encoding)):
        return "json"
    by_word = shape in BY_WORD and labels is not False
    if shape in (*BY_WORD, "unlabelled") and looks_like_conllu(path, encoding):
        return "conllu"
    if format == "conll":
        return format
    separator = find_separator(path, encoding, "\t", columns)
    rows = first_rows(path, encoding, separator)
    table = "tsv" if separator == "\t" or format == "tsv" else "csv"
    headed = bool(rows) and len(rows[0]) > 1 and columns.known(rows[0]) > (len(rows) < 2)
    if headed and by_word:  # a sentence in each row, or a word?
        return table if any(" " in cell.strip() for row in rows[1:] for cell in row) else "conll"
    if by_word or (shape in (*BY_WORD, "unlabelled") and looks_like_conll(path, encoding)):
        return "conll"
    if format == "tsv" or (headed and len(set(map(len, rows))) == 1):
        return table
    return table if (labels or columns.chosen) and max(map(len, rows), default=0) > 1 else "text"
