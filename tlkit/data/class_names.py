"""--labels: the names of the classes and what they mean, given as a list, a mapping or a file."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from tlkit.data import limits
from tlkit.data.columns import ID, Columns, plain_name
from tlkit.data.examples import Table
from tlkit.data.formats.delimited import read_delimited
from tlkit.data.formats.file import extension
from tlkit.data.formats.lines import no_file, read_lines
from tlkit.data.formats.workbook import read_workbook
from tlkit.data.tables.cells import as_class
from tlkit.errors import TlkitError, first_line, listing, quoted
from tlkit.labels import folded

HEADINGS = {"label", "labels", "class", "classes", "category", "categories", "intent", "intents", "topic", "topics"}
NAME_COLUMNS = {*HEADINGS, "name", "names"}  # In a text file, these two are classes.
DESCRIPTION_COLUMNS = {"description", "descriptions", "meaning", "definition", "words"}
TABLES, TREES = (".csv", ".tsv", ".xlsx"), (".json", ".yaml", ".yml")
LONGEST_WORDS = 2000  # characters
# An embedder sets a text nearer to a sentence about its class than to a bare word. The mean of these was best on dev.
TEMPLATES = ("{}", "This text is about {}.", "A message about {}")

Entry = tuple[Any, Any, str]  # a name, its description and its place


def read_class_names(given: list[str] | dict[str, str], encoding: str = "utf-8", least: int = 2) -> dict[str, str]:
    """Return each class with its description, which is empty where it has none."""
    if isinstance(given, dict):
        entries: Iterable[Entry] = ((name, words, "--labels") for name, words in given.items())
    elif (
        len(given) == 1
        and "=" not in given[0]
        and (least > 1 or extension(Path(given[0])) in (*TABLES, *TREES, ".txt"))
    ):
        entries = _in_file(given[0], encoding)
    else:
        is_prose = all(item.endswith(",") for item in given[:-1])  # as in: --labels a, b, c
        entries = (_parted(item.removesuffix(",") if is_prose else item, "--labels") for item in given)
    classes, spellings = dict[str, str](), dict[str, str]()
    for cell, description, where in entries:
        name, words = as_class(cell, [], where), " ".join((as_class(description, [], where) or "").split())
        if not name:
            raise TlkitError(f"{where}: a class has no name. Write each as NAME or as NAME=DESCRIPTION.")
        for key, what in ((folded(name), "name"), (f"={folded(words or name)}", "words")):
            if key in spellings:
                raise TlkitError(f"{where}: {quoted(name)} has the same {what} as {quoted(spellings[key])}.")
            spellings[key] = name
        if len(name) + len(words) > LONGEST_WORDS:
            raise TlkitError(f"{where}: {quoted(name)} has over {LONGEST_WORDS:,} characters. Describe it in brief.")
        if len(classes) >= limits.CLASSES:
            raise TlkitError(f"{where}: there are more classes than the limit of {limits.CLASSES:,}.")
        classes[name] = words
    if len(classes) < least:
        raise TlkitError(f"--labels needs {least} or more classes, and has {listing(classes)}. A file has one a line.")
    return classes


def _parted(text: str, where: str) -> Entry:
    name, *words = re.split(r"[=\t]", text, maxsplit=1)
    return name, "".join(words), where


def _in_file(name: str, encoding: str) -> Iterable[Entry]:
    path = Path(name).expanduser()
    if len(name) > 255 or not (path.suffix or path.exists()):
        raise TlkitError(f"--labels {quoted(name)} is one class, and no file. Put spaces between two or more classes.")
    if not path.is_file():
        raise no_file(path)
    if (ending := extension(path)) in TREES:
        return _in_tree(path, encoding)
    if ending in TABLES:
        columns = Columns("1")  # A first row is then data, unless it has usual names.
        is_text = ending != ".xlsx"
        return _in_table(
            read_delimited(path, encoding, ending[1:], columns) if is_text else read_workbook(path, None, columns)
        )
    lines = enumerate(islice(read_lines(path, encoding), 10 * limits.CLASSES), 1)
    texts = {f"{path} line {number}": line for number, line in lines if line.strip()}
    # Colons set descriptions apart only where every line has one, after a name of its own.
    names = {line.partition(": ")[0] for line in texts.values() if ": " in line and not re.search(r"[=\t]", line)}
    has_colons = len(names) == len(texts)
    entries = [_parted(line.replace(": ", "=", has_colons), where) for where, line in texts.items()]
    name, words = (plain_name(cell) for cell in entries[0][:2]) if entries else ("", "")
    return entries[name in HEADINGS and words in {"", *DESCRIPTION_COLUMNS} :]


def _in_tree(path: Path, encoding: str) -> list[Entry]:
    try:  # JSON is YAML too. This loader leaves the names yes and no as they are.
        content = yaml.load("".join(read_lines(path, encoding)).expandtabs(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise TlkitError(f"{path} is neither JSON nor YAML: {first_line(error)}.") from error
    if isinstance(content, dict) and all(isinstance(x, str) for x in content.values()):
        return [(name, "" if words in ("null", "~") else words, str(path)) for name, words in content.items()]
    if isinstance(content, list) and all(isinstance(x, str) for x in content):
        return [_parted(item, str(path)) for item in content]
    raise TlkitError(f"{path} should hold a list of names, or a mapping from each name to its description.")


def _in_table(table: Table) -> list[Entry]:
    rows = [(where, [row.get(column) for column in table.columns]) for where, row in table.rows()]
    header = table.columns
    first = {plain_name(str(cell)) for cell in rows[0][1]} if rows and header[0] == "1" else set()
    if first & NAME_COLUMNS:
        header = [str(cell) for cell in rows.pop(0)[1]]
    used = [at for at, column in enumerate(header) if column.isdecimal() or not ID.search(column)]
    names = [at for at in used if plain_name(header[at]) in NAME_COLUMNS] or used
    others = [at for at in used if at not in names[:1]]
    descriptions = [at for at in others if plain_name(header[at]) in DESCRIPTION_COLUMNS] or others
    if not used or len(descriptions) > 1:
        raise TlkitError(
            f"{table.name} has {len(header)} columns. Call two of them label and description, or put each class on a "
            "line of its own, with quotes around a description that holds a comma."
        )
    return [(cells[names[0]], cells[descriptions[0]] if descriptions else "", where) for where, cells in rows]


def in_words(classes: dict[str, str]) -> dict[str, str]:
    """Return the description of each class, or else its name as it would stand in a sentence."""
    return {
        name: words or " ".join(re.sub(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).split())
        for name, words in classes.items()
    }


def wordless(words: dict[str, str]) -> list[str]:
    """List the classes whose words are only a code, such as 3, B, or LABEL 1 beside LABEL 2.

    Where most names are words, the others are taken to mean something too, as W2 and C do.
    """
    letters = {name: " ".join(re.findall(r"[^\W\d_]+", text.casefold())) for name, text in words.items()}
    longer = {name: " ".join(re.sub(r"\b[a-z]\b", "", text).split()) for name, text in letters.items()}
    uses = Counter(longer.values())
    codes = [name for name, text in longer.items() if not text or uses[text] > 1]
    return codes if 2 * len(codes) >= len(words) else []
