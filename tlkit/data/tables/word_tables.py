"""A table with a word on each row, gathered into one with a sentence on each row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tlkit.data.columns import DOCUMENTS, SENTENCE, TAG, WORD, WORDS, Columns, chosen_column, plain_name, usual_column
from tlkit.data.examples import Table
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import as_class, listed, plain
from tlkit.errors import TlkitError, listing

LONGEST_WORD = 6  # parts between spaces, in a script such as Vietnamese
NEARLY_ALL = 0.95  # Some words hold a space, as "1 000" does.
FEWEST_TO_REFUSE = 3


def by_sentence(table: Table, kind: LabelKind, columns: Columns, *, labels: bool | None) -> Table:
    """Return `table` itself, unless each of its rows is a word."""
    if not kind.takes_words:
        return table
    sample = table.sample
    word = chosen_column(table, columns.text, columns.text_flag) or _first(table, WORD)
    word = word or (_first(table, ["text"]) if kind.within_text or columns.sentence else None)
    label = None
    if kind.within_text and labels is not False:
        names = [*map(plain_name, kind.columns)]
        label = _first(table, [names[0], *TAG, *names] if kind.entities else [*names, *TAG])
        if columns.label and labels:
            first = columns.label if columns.label in table.columns else columns.label.split(",")[0].strip()
            label = chosen_column(table, first, "--label-column")
    sentence = chosen_column(table, columns.sentence, "--sentence-column")
    if not word or not _are_words(sample, word, label, is_said=bool(sentence) or plain_name(word) in WORD):
        if sentence:
            raise TlkitError(
                f"{table.name}: --sentence-column needs a column with one word in each row (--text-column)."
            )
        is_unusual = word and kind.within_text and plain_name(word) not in WORDS
        has_lists = is_unusual and isinstance(listed(plain(table.first.get(word or ""))), list)
        return replace(table, text=table.text or word) if has_lists else table
    document = chosen_column(table, columns.document, "--document-column") or _first(table, DOCUMENTS)
    usual = [name for name in table.columns if plain_name(name) in SENTENCE and name != word]
    # Where each row has a sentence of its own, the word is only a note on it.
    sentence = sentence or next(
        (x for x in usual if _recurs(sample, x) and (kind.within_text or _are_ids(sample, x))), None
    )
    has_blanks = any(getattr(row, "follows_blank", False) for row in sample[1:])
    if not sentence and not (has_blanks and (label or plain_name(word) in WORD)):
        if label and not usual and len(sample) >= FEWEST_TO_REFUSE:
            raise TlkitError(
                f"{table.name} has one word in each row, and nothing says where a sentence ends. Name the column of "
                f"sentence ids with --sentence-column, or put a blank row after each. It has {listing(table.columns)}."
            )
        return table
    keys = [name for name in (document, sentence) if name]
    how = f"sentences by {listing([sentence])}" if sentence else "sentences between blank rows"
    gathered = replace(table, format=f"{table.format}, a word in each row, {how}", text=word, label=label)
    return replace(gathered, rows=lambda: _sentences(table, word, keys, by_blanks=not sentence))


def _first(table: Table, names: list[str]) -> str | None:
    return next(filter(None, (usual_column(table, [name], "--text-column or --label-column") for name in names)), None)


def _are_words(sample: list[dict[str, Any]], word: str, label: str | None, *, is_said: bool) -> bool:
    """Words may hold spaces where each has one tag, or where the user or their column's name says what they are."""
    return _are_short(sample, word, LONGEST_WORD if label or is_said else 1) and (
        not label or _are_short(sample, label)
    )


def _are_short(sample: list[dict[str, Any]], column: str, parts: int = 1) -> bool:
    cells = [listed(plain(row.get(column))) for row in sample]
    short = sum(not isinstance(x, list | dict) and len(str(x).split()) <= parts for x in cells)
    return short > NEARLY_ALL * len(cells)


def _are_ids(sample: list[dict[str, Any]], column: str) -> bool:
    return all(len(str(row.get(column)).split()) <= 2 for row in sample)


def _recurs(sample: list[dict[str, Any]], column: str) -> bool:
    return len({str(row.get(column)) for row in sample} - {"", "None"}) < len(sample)


def _sentences(table: Table, word: str, keys: list[str], *, by_blanks: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """An id that is blank is that of the row above."""
    start, rows, ids = "", list[dict[str, Any]](), dict[str, Any]()

    def sentence() -> tuple[str, dict[str, Any]]:
        return start, {name: ids.get(name) if name in keys else [x.get(name) for x in rows] for name in table.columns}

    for where, row in table.rows():
        own = {name: x for name in keys if (x := as_class(plain(row.get(name)), [], where)) is not None}
        is_blank = not str(row.get(word) if row.get(word) is not None else "").strip(" \t")
        if is_blank and any(str(x).strip() for name, x in row.items() if name not in keys and x is not None):
            raise TlkitError(f"{where}: the word is missing. pandas writes nothing for a word such as NA or null.")
        if rows and (
            is_blank or not own.items() <= ids.items() or (by_blanks and getattr(row, "follows_blank", False))
        ):
            yield sentence()
            rows = []
        ids |= own
        if not is_blank:
            start = start if rows else where
            rows.append(row | {word: row[word].strip(" ")} if isinstance(row[word], str) else row)
    if rows:
        yield sentence()
