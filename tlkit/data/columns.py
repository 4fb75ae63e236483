"""Finding the columns that a task needs, and turning their cells into examples."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tlkit.data.examples import Example, Shape, Split, Table
from tlkit.data.tags import checked_tag, iob2, spans
from tlkit.errors import TlkitError, listing, quoted, suggestion

# Usual names, as `_plain` spells them. Where a table has several, the first of a list wins, and a tie
# among the others is for the user to break.
TEXTS = [
    "text",
    "sentence",
    "review",
    "tweet",
    "message",
    "content",
    "comment",
    "body",
    "abstract",
    "question",
]
WORDS = ["tokens", "words"]
PAIRS = [
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("1string", "2string"),
    ("text", "textpair"),
    ("text", "pair"),
    ("text1", "text2"),
    ("texta", "textb"),
]
LABELS: dict[str, list[str]] = {
    "class": [
        "label",
        "labels",
        "goldlabel",
        "class",
        "category",
        "target",
        "sentiment",
        "quality",
        "isduplicate",
    ],
    "number": ["label", "labels", "score", "target", "rating", "similarity"],
    "tags": ["nertags", "tags", "ner", "labels", "label"],
}
_USUAL = {*TEXTS, *WORDS, *(name for names in [*PAIRS, *LABELS.values()] for name in names)}


@dataclass(frozen=True)
class Columns:
    """The user's choices: names, or numbers from 1."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None

    def is_header(self, row: list[str]) -> bool:
        """A first row is data only where columns are chosen by number and none of its cells is a usual name."""
        chosen = [name for name in (self.text, self.pair, self.label) if name is not None]
        by_number = bool(chosen) and all(name.isdecimal() for name in chosen)
        return (
            not by_number
            or all(name in row for name in chosen)
            or sum(_plain(cell) in _USUAL for cell in row) >= min(2, len(row))
        )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _missing(table: Table, what: str, flag: str, hint: str = "") -> TlkitError:
    return TlkitError(
        f"{table.name}: {what}; its columns are {listing(table.columns)}.{hint} Name the column with {flag}, "
        "or give its number if the file has no header."
    )


def _chosen(table: Table, name: str | None, flag: str) -> str | None:
    if name is None or name in table.columns:
        return name
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return table.columns[int(name) - 1]
    matches = [column for column in table.columns if _plain(column) == _plain(name)]
    if len(matches) != 1:
        raise _missing(table, f"there is no column {quoted(name)}", flag, suggestion(name, table.columns))
    return matches[0]


def _usual(table: Table, names: list[str], flag: str) -> str | None:
    found = [column for column in table.columns if _plain(column) == names[0]]
    found = found or [column for column in table.columns if _plain(column) in names]
    if len(found) > 1:
        raise TlkitError(f"{table.name}: {listing(found)} could each be meant. Choose one with {flag}.")
    return found[0] if found else None


def _text_columns(table: Table, shape: Shape, columns: Columns) -> tuple[str, str | None]:
    text, pair = _chosen(table, columns.text, "--text-column"), _chosen(table, columns.pair, "--pair-column")
    if text is None and shape == "tags":
        text = _usual(table, WORDS, "--text-column")
    if text is None and pair is None:
        by_plain = {_plain(column): column for column in table.columns}
        for first, second in PAIRS:
            if first in by_plain and second in by_plain:
                return by_plain[first], by_plain[second]
    text = text or _usual(table, TEXTS, "--text-column") or _usual(table, WORDS, "--text-column")
    if text is None:
        raise _missing(table, "no column of texts was found", "--text-column")
    return text, pair


def table_split(table: Table, shape: Shape, columns: Columns, *, labels: bool | None) -> Split:
    """`labels` is True where they are needed, False where they are not read, and None where they may be absent."""
    text, pair = _text_columns(table, shape, columns)
    label = None
    if labels is not False:
        # The file of a split without labels lacks the column even where the user named it for the others.
        absent = labels is None and _plain(columns.label or "") not in map(_plain, table.columns)
        named = None if absent and not (columns.label or "").isdecimal() else columns.label
        label = _chosen(table, named, "--label-column")
        if label is None and columns.label is None:
            label = _usual(table, LABELS[shape], "--label-column")
        if label is None and labels:
            raise _missing(table, "no column of labels was found", "--label-column")
    if label is not None and label in (text, pair):
        raise TlkitError(f"{table.name}: {quoted(label)} is both the text and the label. Check --label-column.")
    names = table.class_names.get(label or "", [])

    def read() -> Iterator[Example]:
        for where, row in table.rows():
            cell, words = _cell(row, text, where), None
            if isinstance(cell, list):
                words = [as_text(word, where) for word in cell]
            elif shape == "tags" and label:
                raise TlkitError(f"{where}: {quoted(text)} should be a list of words, as the tags are for words.")
            yield Example(
                as_text(cell, where) if words is None else " ".join(words),
                as_text(_cell(row, pair, where), where) if pair else None,
                words,
                _label(_listed(row.get(label)), shape, names, words or [], where) if label else None,
                where=where,
            )

    used = {"text": text, "pair": pair, "label": label}
    found = ", ".join([table.format, *(f"{role} {quoted(name)}" for role, name in used.items() if name)])
    return Split(table.name, read, found, names)


def _listed(cell: Any) -> Any:
    return cell.tolist() if hasattr(cell, "tolist") else list(cell) if isinstance(cell, tuple) else cell


def _cell(row: dict[str, Any], column: str, where: str) -> Any:
    if row.get(column) is None:
        raise TlkitError(f"{where}: {quoted(column)} is missing. Give it a text, even an empty one.")
    return _listed(row[column])


def as_text(cell: Any, where: str) -> str:
    if not isinstance(cell, str | int | float):
        raise TlkitError(f"{where}: expected a text, not {quoted(cell)}.")
    text = str(cell)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise TlkitError(
            f"{where}: the text holds half of a surrogate pair, such as a cut emoji. Remove it."
        ) from error
    return text


def _label(cell: Any, shape: Shape, names: list[str], words: list[str], where: str) -> Any:
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return None
    if shape == "number":
        return _number(cell, where)
    if shape == "class":
        return _class(cell, names, where)
    if not isinstance(cell, list) or len(cell) != len(words):
        raise TlkitError(f"{where}: expected a list of {len(words)} tags, one for each word, not {quoted(cell)}.")
    return iob2(spans([checked_tag(_class(tag, names, where) or "", where) for tag in cell]), len(cell))


def _class(cell: Any, names: list[str], where: str) -> str | None:
    if names and isinstance(cell, int):
        if cell >= len(names):
            raise TlkitError(f"{where}: class {cell} has no name; the data names {listing(names)}.")
        return names[cell] if cell >= 0 else None  # the Hub hides test labels as -1
    if isinstance(cell, list | dict):
        raise TlkitError(f"{where}: expected one label, not {quoted(cell)}.")
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return as_text(cell, where).strip()


def _number(cell: Any, where: str) -> float:
    try:
        number = float(cell)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise TlkitError(f"{where}: the label {quoted(cell)} is not a number. Write it like 1234.5.")
    return number
