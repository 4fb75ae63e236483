"""--names: known names with their types, as people keep them, and finding them among words."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from tlkit.config.fields import are_paths, is_path
from tlkit.console import warn
from tlkit.data.columns import ID, Columns, plain_name
from tlkit.data.examples import Table
from tlkit.data.formats.delimited import read_delimited
from tlkit.data.formats.file import extension
from tlkit.data.formats.json_files import opening, read_json
from tlkit.data.formats.lines import first_line, no_file, read_lines, read_whole
from tlkit.data.formats.records import read_memory
from tlkit.data.formats.workbook import read_workbook
from tlkit.data.tables.cells import as_class, listed, plain
from tlkit.errors import TlkitError, listing, quoted
from tlkit.labels import folded

NAMES = ("name", "names", "term", "entity", "text", "pattern", "phrase", "mention", "entityname", "word")
TYPES = ("type", "label", "category", "class", "tag", "kind", "entitytype")
ALIASES = re.compile(r"(alias|synonym|variant)(e?s)?\d*")
FEWEST_OF_A_COLUMN = 5  # With fewer rows and no header, a column for each type can't be told from a name and a type.
MOST_WORDS = 20  # in a match
FORM = "Give it the columns name and type."

Entry = tuple[Any, Any, str]  # a name, its type and its place


def read_names(given: Any, encoding: str, label_map: Mapping[str, str] | None = None) -> dict[str, list[str]]:
    """Return the distinct names of each type."""
    names, spellings = defaultdict[str, dict[str, None]](dict), dict[str, str]()
    for source in given if are_paths(given) else [given]:
        for cell, type_cell, where in _entries(source, encoding):
            name, kind = (as_class(plain(x), [], where) for x in (cell, type_cell))
            if name and not kind:
                raise TlkitError(f"{where}: {quoted(name)} has no type. Give it one, or remove it.")
            if name and kind and (kind := (label_map or {}).get(kind, kind)) != "O":
                names[spellings.setdefault(folded(kind), kind)][" ".join(name.split())] = None
    if not names:
        raise TlkitError(f"--names holds no names. {FORM}")
    return {kind: list(own) for kind, own in names.items()}


def _entries(source: Any, encoding: str) -> Iterator[Entry]:
    if isinstance(source, Mapping):
        for key, value in source.items():  # Each entry is a type with its names, or a name with its type.
            yield from [(key, value, "--names")] if isinstance(value, str) else ((x, key, "--names") for x in value)
    elif not is_path(source):
        yield from _in_table(read_memory(source, "--names"), "")
    elif (path := Path(source)).is_dir():
        yield from (x for file in sorted(path.glob("[!.]*")) for x in _entries(file, encoding))
    elif not path.is_file():
        raise no_file(path)
    elif (ending := extension(path)) in (".json", ".jsonl"):
        table = read_json(path, encoding) if not _is_one_object(path, encoding) else None
        yield from _in_table(table, "") if table else _entries(_json(path, encoding), encoding)
    elif ending == ".xlsx":
        yield from _in_table(read_workbook(path, None, Columns("1")), path.stem)
    elif ending in (".csv", ".tsv") or "\t" in first_line(path, encoding).strip():
        yield from _in_table(
            read_delimited(path, encoding, "csv" if ending == ".csv" else "tsv", Columns("1")), path.stem
        )
    else:
        yield from ((x, path.stem, f"{path} line {at}") for at, x in enumerate(read_lines(path, encoding), 1))


def _is_one_object(path: Path, encoding: str) -> bool:
    return extension(path) == ".json" and opening(path, encoding).lstrip().startswith("{")


def _json(path: Path, encoding: str) -> Any:
    try:
        given = json.loads(read_whole(path, encoding).removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise TlkitError(f"{path} is not valid JSON: {error}") from None
    if not all(isinstance(value, str | list) for value in given.values()):
        raise TlkitError(f'{path} should have a list of names for each type, as in {{"PER": ["Ada"]}}.')
    return given


def _in_table(table: Table, file_type: str) -> Iterator[Entry]:
    """A table has a column of names and one of types, or a column for each type, or only names of its file's type."""
    rows = [(where, [row.get(column) for column in table.columns]) for where, row in table.rows()]
    is_numbered = all(map(str.isdecimal, table.columns))
    header = [str(x or "").strip() for x in rows[0][1]] if is_numbered and rows else table.columns
    plains, below = list(map(plain_name, header)), rows[is_numbered:]
    name, kind = (next((plains.index(x) for x in usual if x in plains), None) for usual in (NAMES, TYPES))
    filled = [[x for _, row in rows if (x := str(row[at] or "").strip())] for at in range(len(header))]
    distinct = [len(set(map(folded, cells))) for cells in filled]
    if kind is not None:
        name = (
            max(
                (at for at, x in enumerate(header) if at != kind and not ID.search(x)),
                key=distinct.__getitem__,
                default=None,
            )
            if name is None
            else name
        )
    elif len(header) == 1 and file_type:
        yield from ((row[0], file_type, where) for where, row in (rows if name is None else below))
        return
    elif len(header) == 2 and 2 * distinct[fewer := distinct.index(min(distinct))] <= len(filled[fewer]) + 1 > 2:
        name, kind = 1 - fewer, fewer
        below = below if filled[kind].count(header[kind]) == 1 and not header[kind].isupper() else rows
    elif name is None and (len(rows) > FEWEST_OF_A_COLUMN or not is_numbered):
        yield from ((cell, own, where) for where, row in below for cell, own in zip(row, header, strict=True))
        return
    if name is None or kind is None:
        raise TlkitError(f"{table.name} begins with {listing(header)}, which does not say what is a type. {FORM}")
    aliases = [at for at, x in enumerate(plains) if ALIASES.fullmatch(x)]
    if others := [x for at, x in enumerate(header) if at not in (name, kind, *aliases) and not ID.search(x)]:
        warn(f"{table.name}: names are read from {quoted(header[name])}, and {listing(others)} is not read.")
    for where, row in below:
        cells = (x if isinstance(x := listed(row[at]), list) else re.split(r"[;|\n]", str(x or "")) for at in aliases)
        yield from ((cell, row[kind], where) for cell in [row[name], *(x for own in cells for x in own)])


class Match(NamedTuple):
    start: int  # in words
    end: int
    types: tuple[str, ...]


def _key(text: str) -> str:
    return "".join(normalize("NFKC", text).replace("\u2019", "'").casefold().split())


class Matcher:
    """Finds the longest names, from left to right, however their words are divided.

    In text that has capitals, a name with a capital does not match words in lower case, as Bush is no bush.
    """

    def __init__(self, names: Mapping[str, list[str]], *, has_capitals: bool) -> None:
        self._types, self._lower = defaultdict[str, dict[str, None]](dict), set[str]()
        for kind, name in ((kind, name) for kind, own in names.items() for name in own):
            self._types[key := _key(name)][kind] = None
            self._lower.update([key] if name == name.lower() or not has_capitals else [])
        self._keys = [*sorted(self._types), ""]

    def __call__(self, words: Sequence[str]) -> list[Match]:
        keys, matches, start = list(map(_key, words)), list[Match](), 0
        while start < len(words):
            key, longest = "", None
            for end in range(start + 1, min(start + MOST_WORDS, len(words)) + 1):
                key += keys[end - 1]
                if not key or not self._keys[bisect_left(self._keys, key, hi=len(self._keys) - 1)].startswith(key):
                    break
                if key in self._types and (key in self._lower or not "".join(words[start:end]).islower()):
                    longest = Match(start, end, tuple(self._types[key]))
            matches += [longest] if longest else []
            start = longest.end if longest else start + 1
        return matches


def has_capitals(texts: Sequence[str]) -> bool:
    return 10 * sum(text != text.lower() for text in texts) > len(texts)
