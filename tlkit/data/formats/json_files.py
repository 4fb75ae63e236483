"""JSON and JSON Lines, one object at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from tlkit.data import limits
from tlkit.data.accounting import unread
from tlkit.data.columns import TEXT_NAMES, plain_name
from tlkit.data.examples import Table
from tlkit.data.findings import Finding
from tlkit.data.formats.lines import open_text, read_lines
from tlkit.data.formats.records import as_record, record_table
from tlkit.errors import TlkitError, listing, quoted

BLOCK = 65_536
WRAPPED = re.compile(r'\{\s*("\w+"\s*:\s*("[^"]*"|[\w.]+)\s*,\s*){0,20}"data"\s*:\s*\[')
PAIR_ON_A_LINE = re.compile(r'\[ *"(?:[^"\\]|\\.)*+", *[{\[]')  # spaCy's (text, annotations), as JSON Lines
SPACE = re.compile(r"[ \t\n\ufeff]*")


def opening(path: Path, encoding: str) -> str:
    """Return the start of a file, from its first visible character."""
    with open_text(path, encoding) as file:
        return file.read(BLOCK).lstrip(" \t\n\ufeff")


def read_json(path: Path, encoding: str) -> Table:
    """Read an array of rows, an object that holds one, or objects one after another. Any may have either extension."""
    start = opening(path, encoding)
    if start.startswith("[") and not PAIR_ON_A_LINE.match(start):
        return record_table(str(path), "JSON", partial(_array, path, encoding))
    key, others = _keys_of_rows(path, encoding) if start.startswith("{") else (None, [])
    if key:
        rows = partial(read_wrapped, path, encoding, key, "row")
        left_out = [Finding(*unread(f"the list {quoted(other)}"), [str(path)], 1) for other in others]
        return replace(record_table(str(path), f"JSON, rows in {quoted(key)}", rows), left_out=left_out)
    is_indented = re.match(r"\{[^\n]*(?<=[{\[,])[ \t]*\n", start)
    return record_table(str(path), "JSON Lines", partial(read_values if is_indented else _lines, path, encoding))


def _members(stream: "_Stream", path: Path) -> Iterator[tuple[str, int, Any]]:
    """Yield the keys of the object that comes next, each with 0 and its value, or with each numbered item of it."""
    stream.take("{")
    while not stream.take("}"):
        stream.peek()
        key = stream.value(where := f"{path} line {stream.line}")
        if not stream.take(":"):
            raise _invalid(where, "Expecting ':'")
        if stream.peek() == "[":
            yield from ((key, number, item) for number, _, item in _items(stream, path))
        else:
            yield key, 0, stream.value(where)
        stream.take(",")


def _keys_of_rows(path: Path, encoding: str) -> tuple[str | None, list[str]]:
    """Return the key under which one object has its rows, or None if it is itself a row, and its other such keys."""
    holders: dict[str, bool] = {}  # whether their items have a usual column
    keys = []
    with open_text(path, encoding) as file, suppress(TlkitError):  # Reading it as rows names what is wrong.
        stream = _Stream(file, path)
        for key, number, value in _members(stream, path):
            if number and isinstance(row := as_record(value), dict):
                holders[key] = holders.get(key) or any(plain_name(str(name)) in TEXT_NAMES for name in row)
            elif value is not None and plain_name(str(key)) in TEXT_NAMES - {"description", "comment", "source"}:
                return None, []
        keys = [] if stream.peek() else [key for key, is_usual in holders.items() if is_usual] or list(holders)
    if len(keys) > 1:
        raise TlkitError(f"{path} has rows under each of {listing(keys)}. Save each list as a file of its own.")
    return next(iter(keys), None), [key for key in holders if key not in keys]


def read_wrapped(path: Path, encoding: str, key: str = "data", unit: str = "article") -> Iterator[tuple[str, Any]]:
    """Yield the items of one array in a file that is one object, as SQuAD's are. A null holds nothing to read."""
    with open_text(path, encoding) as file:
        stream = _Stream(file, path)
        for name, number, item in _members(stream, path):
            if name == key and number and item is not None:
                yield f"{path} {unit} {number}", item
        if stream.peek():
            raise _invalid(f"{path} line {stream.line}", "There is more after the object")


def read_values(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    """Yield the values that stand one after another in a file, each with its place."""
    with open_text(path, encoding) as file:
        stream = _Stream(file, path)
        while stream.peek():
            yield (where := f"{path} line {stream.line}"), stream.value(where)


def _lines(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            where = f"{path} line {number}"
            try:
                yield where, _decode(line.strip(), 0, where, whole=True)[0]
            except json.JSONDecodeError as error:
                raise _invalid(where, error.msg) from error


def _array(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    with open_text(path, encoding) as file:
        stream = _Stream(file, path)
        yield from ((where, item) for _, where, item in _items(stream, path))
        if stream.peek():
            raise _invalid(f"{path} line {stream.line}", "There is more after the array")


def _items(stream: "_Stream", path: Path) -> Iterator[tuple[int, str, Any]]:
    """Yield the items of the array that comes next, each with its number and its place."""
    number = 0
    stream.take("[")
    while not stream.take("]"):
        if number and not stream.take(","):
            raise _invalid(f"{path} line {stream.line}", "Expecting ',' or ']'")
        number += 1
        stream.peek()
        where = f"{path} row {number} (line {stream.line})"
        yield number, where, stream.value(where)


class _Stream:
    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path, self._text, self._at, self.line = file, path, "", 0, 1

    def _read_more(self) -> bool:
        more = self._file.read(max(BLOCK, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def peek(self) -> str:
        """Return the next visible character, or an empty string at the end."""
        while True:
            self._move_to(SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        is_next = self.peek() == character
        self._at += is_next
        return is_next

    def value(self, where: str) -> Any:
        while True:
            try:
                value, end = _decode(self._text, self._at, where, whole=False)
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if ran_out and len(self._text) - self._at > limits.RECORD_CHARACTERS:
                    raise limits.record_too_long(where) from error
                if not ran_out or not self._read_more():
                    self._move_to(error.pos)
                    raise _invalid(f"{self._path} line {self.line}", error.msg) from error
            else:
                if end - self._at > limits.RECORD_CHARACTERS:
                    raise limits.record_too_long(where)
                self._move_to(end)
                return value


_DECODER = json.JSONDecoder()


def _decode(text: str, start: int, where: str, *, whole: bool) -> tuple[Any, int]:
    """Decode one value, and return it with the place where it ends."""
    try:
        value, end = (_DECODER.decode(text), len(text)) if whole else _DECODER.raw_decode(text, start)
    except RecursionError as error:
        raise _too_deep(where) from error
    except json.JSONDecodeError:
        raise
    except ValueError as error:  # a whole number with more digits than Python converts
        raise _invalid(where, "A number is too long") from error
    if text.count("[", start, end) + text.count("{", start, end) > limits.JSON_DEPTH:
        level = [value]
        for _ in range(limits.JSON_DEPTH):
            inside = (x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list))
            level = [item for items in inside for item in items if isinstance(item, dict | list)]
        if level:
            raise _too_deep(where)
    return value, end


def _too_deep(where: str) -> TlkitError:
    return TlkitError(f"{where}: the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels.")


def _invalid(where: str, reason: str) -> TlkitError:
    return TlkitError(f"{where}: not valid JSON ({reason}). Give one array of objects, or an object on each line.")
