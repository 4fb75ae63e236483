"""The occurrences of a word or phrase in each text."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import regex

from tlkit.data.columns import plain_name
from tlkit.data.examples import Example, Split
from tlkit.data.tables.cells import as_text, listed, plain
from tlkit.errors import TlkitError, listing, quoted, suggestion

# Scripts that put no space between words have no edge of a word to look for.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"


@lru_cache(maxsize=256)
def _pattern(target: str, match_case: bool) -> regex.Pattern[str]:
    """Make a pattern for a phrase as whole words. Spaces, apostrophes and accents match however they are typed."""
    forms = {unicodedata.normalize(form, target.strip()) for form in ("NFC", "NFD")} | {target.strip()}
    spelled = (r"\s+".join(map(regex.escape, form.split())) for form in sorted(forms))
    body = regex.sub("['\u2019]", "['\u2019]", "|".join(spelled))
    edges = [bool(regex.match(_LETTER, target.strip()[at], regex.V1)) for at in (0, -1)]
    pattern = f"(?<!{_LETTER})" * edges[0] + f"(?:{body})" + f"(?!{_LETTER})" * edges[1]
    return regex.compile(pattern, regex.V1 | (0 if match_case else regex.IGNORECASE))


def occurrences(text: str, targets: list[str], match_case: bool) -> list[tuple[int, int]]:
    places = (match.span() for x in targets if x.strip() for match in _pattern(x, match_case).finditer(text))
    return sorted(set(places))


def checked_span(span: Any, text: str, where: str) -> tuple[int, int]:
    span = plain(span)
    ends = list(map(plain, span)) if isinstance(span, list) else []
    if len(ends) != 2 or any(type(end) is not int for end in ends):
        raise TlkitError(f"{where}: expected a span as a start and an end, such as [4, 8], not {quoted(span)}.")
    if not 0 <= ends[0] < ends[1] <= len(text):
        raise TlkitError(f"{where}: {ends} is not a span of a text of {len(text):,} characters. Count from 0.")
    return ends[0], ends[1]


def with_targets(split: Split, targets: list[str] | None, column: str | None, match_case: bool) -> Split:
    """Give each example its `spans`: where `targets` occur, or what its cell in `column` names."""

    def read() -> Iterator[Example]:
        for example in split:
            spans = _named(example, column, match_case) if column else None
            yield replace(example, spans=occurrences(example.text, targets, match_case) if targets else spans)

    return replace(split, read=read)


def _named(example: Example, column: str, match_case: bool) -> list[tuple[int, int]]:
    """A cell holds a word or phrase, a span as [start, end], or a list of either."""
    cell = listed(plain(named_cell(example, column, "--target-column")))
    is_span = isinstance(cell, list) and cell and all(isinstance(item, int | float) for item in cell)
    items = [] if cell is None else cell if isinstance(cell, list) and not is_span else [cell]
    spans = {checked_span(item, example.text, example.where) for item in items if isinstance(item, list | tuple)}
    words = [as_text(item, example.where) for item in items if not isinstance(item, list | tuple)]
    return sorted({*spans, *occurrences(example.text, words, match_case)})


def named_cell(example: Example, column: str, flag: str) -> Any:
    row = example.source
    if not isinstance(row, dict):
        raise TlkitError(f"{flag} needs a table, such as CSV or JSON Lines, and {example.where} is not in one.")
    if column in row:
        return row[column]
    if column.isdecimal() and 1 <= int(column) <= len(row):
        return list(row.values())[int(column) - 1]
    matches = [name for name in row if plain_name(name) == plain_name(column)]
    if len(matches) != 1:
        raise TlkitError(
            f"{example.where} has no column {quoted(column)}; it has {listing(row)}.{suggestion(column, row)}"
        )
    return row[matches[0]]
