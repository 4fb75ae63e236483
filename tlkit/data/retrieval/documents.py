"""Documents and queries, each with its id."""

import re
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

from tlkit.config.fields import is_path
from tlkit.data.columns import (
    ID,
    LESS_USUAL_TEXTS,
    TEXTS,
    WORDS,
    Columns,
    Roles,
    chosen_column,
    missing_column,
    plain_name,
)
from tlkit.data.content import derived
from tlkit.data.examples import Example, Split, Table
from tlkit.data.formats.delimited import first_rows
from tlkit.data.formats.file import extension
from tlkit.data.label_kind import LabelKind
from tlkit.data.reader import Reader
from tlkit.data.tables.cells import as_class, as_text, plain
from tlkit.data.tables.rows import Rows
from tlkit.errors import TlkitError, quoted

DOCUMENT_IDS = ("docid", "docno", "documentid", "corpusid", "pid", "passageid")
WORDS_OF_A_TEXT, CHARACTERS_OF_A_TEXT = 3, 30
QUERY_IDS = ("queryid", "qid", "topicid")


def text_id(text: str) -> str:
    """Return the id of a text that came with none. Its copies share it, whatever their case and spacing."""
    return blake2b(" ".join(text.casefold().split()).encode(errors="surrogatepass"), digest_size=8).hexdigest()


def first_named(table: Table, names: tuple[str, ...], besides: tuple[str | None, ...] = ()) -> str | None:
    """Return the column that has the earliest of these usual names."""
    columns = {plain_name(column): column for column in reversed(table.columns) if column not in besides}
    return next((columns[name] for name in names if name in columns), None)


def _size(table: Table, column: str) -> int:
    return sum(len(str(row.get(column) or "")) for row in table.sample)


def refuse_lacking_header(table: Table, columns: list[str], flags: str) -> None:
    """A first row that reads as a text would be lost as a header."""
    for name in columns:
        if len(name.split()) >= WORDS_OF_A_TEXT or len(name) > CHARACTERS_OF_A_TEXT or name.endswith(("?", "\u3002")):
            raise TlkitError(
                f"{table.name} begins with {quoted(name)}, which may be a text or a column's name. If the file has no "
                f"header, give {flags}. If it has one, give the columns' names in place of those numbers."
            )


class DocumentRows(Rows):
    """A title is read before its text."""

    texts_named: ClassVar[tuple[str, ...]] = ("text", "contents", "passage", "document", "context", *TEXTS)
    ids_named: ClassVar[tuple[str, ...]] = ("id", *DOCUMENT_IDS)
    titles_named: ClassVar[tuple[str, ...]] = ("title",)

    def find_roles(self, columns: Columns, labels: bool | None) -> Roles:
        table = self.table
        self.id = chosen_column(table, columns.id, "--id-column") or first_named(table, self.ids_named)
        title = chosen_column(table, columns.title, "--title-column") or first_named(table, self.titles_named)
        others = [column for column in table.columns if column not in (self.id, title) and not ID.search(column)]
        text = chosen_column(table, columns.text, columns.text_flag) or table.text
        text = text or first_named(table, (*self.texts_named, *WORDS, *LESS_USUAL_TEXTS), (title,))
        if not text and title and all(_size(table, title) > _size(table, column) for column in others):
            text = title
        if not (text := text or (others[0] if len(others) == 1 else None)):
            raise missing_column(table, "no column of texts was found", columns.text_flag)
        if not columns.text:
            refuse_lacking_header(table, [text], f"{columns.text_flag} {table.columns.index(text) + 1}")
        self.title = None if title == text else title
        return Roles(text)

    def split(self) -> Split:
        split, named = super().split(), {"title": self.title, "id": self.id}
        more = (f", {role} {quoted(column)}" for role, column in named.items() if column)
        return replace(split, description=split.description + "".join(more))

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        title = as_text(row.get(self.title or "") or "", where).strip()
        text = "" if title and row.get(self.roles.text) is None else self.texts(row, where)["text"]
        if (id := as_class(plain(row.get(self.id)), [], where) if self.id else None) is None and self.id:
            id = ""
        id = id and re.sub(r"^(\d+)\.0$", r"\1", id)  # as pandas writes a column of numbers that has a gap
        return {"text": text if text.lstrip().startswith(title) else f"{title} {text}".rstrip(), "id": id}


class QueryRows(DocumentRows):
    texts_named = ("query", "text", "question", "title", *TEXTS)
    ids_named = (*QUERY_IDS, "id", "num")
    titles_named = ()


DOCUMENT, QUERY = LabelKind(DocumentRows, ()), LabelKind(QueryRows, ())


def beir_file(folder: Any, name: str) -> Path | None:
    """Return the corpus or the queries of a folder in BEIR's layout."""
    found = sorted(Path(folder).glob(f"{name}.*")) if is_path(folder) and Path(folder, "qrels").is_dir() else []
    return next((path for path in found if extension(path) == ".jsonl"), next(iter(found), None))


def _is_id_and_text(source: Any, encoding: str) -> bool:
    """Tell whether a file has no header, and an id and a text on each line, as MS MARCO's have."""
    if not is_path(source) or not Path(source).is_file() or extension(Path(source)) not in (".tsv", ".txt"):
        return False
    rows = first_rows(Path(source), encoding, "\t")
    is_even = bool(rows) and all(len(row) == 2 and len(row[0].split()) == 1 for row in rows)
    return is_even and (any(map(str.isdecimal, rows[0][0])) or len(rows[0][1].split()) > 2)


def read_texts(kind: LabelKind, source: Any, settings: Any, columns: Columns, split: str | None = None) -> Split:
    """Read documents or queries, whose `id` is None where the data has none."""
    source = beir_file(source, "corpus" if kind is DOCUMENT else "queries") or source
    if not columns.chosen and _is_id_and_text(source, settings.encoding):
        reader = Reader(kind, "tsv", settings.encoding, replace(columns, id="1", text="2"))
    else:
        reader = replace(Reader.of(kind, settings), columns=columns)
    return reader.read(source, labels=False, name="the corpus" if kind is DOCUMENT else "the queries", split=split)


def with_ids(texts: Split) -> Split:
    """Give a file that is one text its name less the extension, and any other text with no id its number from 1."""

    def read() -> Iterator[Example]:
        for number, example in enumerate(texts, 1):
            is_file = example.file is not None and example.where.endswith(PurePosixPath(example.file).name)
            own = str(PurePosixPath(example.file or "").with_suffix("")) if is_file else str(number)
            yield Example(
                example.text, id=own if example.id is None else example.id, where=example.where, source=example.source
            )

    return replace(texts, read=derived(read, [texts.read], "with ids"))


def places_by_id(texts: Split) -> dict[str, int]:
    places: dict[str, int] = {}
    for at, example in enumerate(texts):
        if example.id == "" and example.text.strip():
            raise TlkitError(f"{example.where} has no id. Give it one, or name another column with --id-column.")
        if example.id and places.setdefault(str(example.id), at) != at:
            raise TlkitError(f"{example.where}: the id {quoted(example.id)} stands twice. Give each text its own.")
    if not places:
        raise TlkitError(f"{texts.name} has no texts.")
    return places
