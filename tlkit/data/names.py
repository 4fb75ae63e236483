"""--names: known names with their types, as people keep them, and finding them among words."""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from tlkit.config.fields import are_paths, is_path
from tlkit.data.columns import Columns, plain_name
from tlkit.data.formats.delimited import read_delimited
from tlkit.data.formats.file import extension
from tlkit.data.formats.json_files import opening, read_json
from tlkit.data.formats.lines import first_line, no_file, read_lines, read_whole
from tlkit.data.formats.records import read_memory
from tlkit.data.formats.workbook import filled_sheets, read_workbook
from tlkit.data.splits.folders import data_files
from tlkit.data.tables.cells import as_class, plain
from tlkit.data.tables.name_lists import FORM, Entry, in_table
from tlkit.errors import TlkitError, listing, quoted
from tlkit.labels import folded

USUAL_TYPES = {"per", "loc", "org", "misc", "person", "people", "location", "place", "city", "country", "company"}
USUAL_TYPES |= {"organization", "organisation", "product", "brand", "drug", "disease", "chemical", "gene"}
WORDS = ("lower", "text", "orth")
MOST_WORDS = 20  # in a match


def read_names(
    given: Any, encoding: str, label_map: Mapping[str, str] | None = None, types: Iterable[str] = ()
) -> dict[str, list[str]]:
    """Return the distinct names of each type. Any `types` that are expected help to tell a table's layout."""
    names, spellings = defaultdict[str, dict[str, None]](dict), dict[str, str]()
    known = {*USUAL_TYPES, *map(plain_name, [*types, *(label_map or ())])}
    for source in given if are_paths(given) else [given]:
        for cell, type_cell, where in _entries(source, encoding, known):
            name, kind = (as_class(plain(x), [], where) for x in (_spelled(cell), type_cell))
            if name and not kind:
                raise TlkitError(f"{where}: {quoted(name)} has no type. Give it one, or remove it.")
            if name and kind and (kind := (label_map or {}).get(kind, kind)) != "O":
                names[spellings.setdefault(folded(kind), kind)][" ".join(name.split())] = None
    if not names:
        raise TlkitError(f"--names holds no names. {FORM}")
    return {kind: list(own) for kind, own in names.items()}


def described(names: Mapping[str, list[str]]) -> str:
    """Say what was read, so that a list which was misread shows at once."""
    sizes = listing(f"{kind} {len(own):,}" for kind, own in names.items())
    shared = sum(count > 1 for count in Counter(name for own in names.values() for name in own).values())
    return f"Names of each type: {sizes}." + f" {shared:,} stand under several types." * bool(shared)


def _spelled(cell: Any) -> Any:
    """spaCy's patterns may give a name word by word."""
    if isinstance(cell, list) and all(isinstance(x, dict) and len(x) == 1 for x in cell):
        words = [word for x in cell for key, word in x.items() if key.lower() in WORDS and isinstance(word, str)]
        return " ".join(words) if len(words) == len(cell) else cell
    return cell


def _entries(source: Any, encoding: str, known: set[str]) -> Iterator[Entry]:
    if isinstance(source, Mapping):
        for key, value in source.items():  # Each entry is a type with its names, or a name with its type.
            yield from [(key, value, "--names")] if isinstance(value, str) else ((x, key, "--names") for x in value)
    elif not is_path(source):
        yield from in_table(read_memory(source, "--names"), "", known)
    elif (path := Path(source)).is_dir():
        yield from (x for file in data_files(path)[0] for x in _entries(path / file, encoding, known))
    elif not path.is_file():
        raise no_file(path)
    elif (ending := extension(path)) in (".json", ".jsonl"):
        table = read_json(path, encoding) if not _is_one_object(path, encoding) else None
        yield from in_table(table, "", known) if table else _entries(_json(path, encoding), encoding, known)
    elif ending == ".xlsx":
        for sheet in (sheets := filled_sheets(path)):
            yield from in_table(read_workbook(path, sheet, Columns("1")), sheet if sheets[1:] else path.stem, known)
    elif ending in (".csv", ".tsv") or "\t" in first_line(path, encoding).strip():
        table = read_delimited(path, encoding, "csv" if ending == ".csv" else "tsv", Columns("1"))
        yield from in_table(table, path.stem, known)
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
