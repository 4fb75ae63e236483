"""CoNLL-U, the format of Universal Dependencies. Further columns may follow its ten, as `predict` writes one."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from tlkit.data.accounting import named_candidates, only_candidate, unread_beside
from tlkit.data.columns import Columns
from tlkit.data.examples import Example, Split
from tlkit.data.formats.lines import read_lines
from tlkit.data.formats.word_lines.conll import DOCUMENT_MARK, sentence
from tlkit.data.label_kind import LabelKind
from tlkit.data.tagging.tags import TAG, checked_tag
from tlkit.errors import TlkitError, listing, quoted

FIELDS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
ID = re.compile(r"\d+([-.]\d+)?")
ENTITY_KEYS = ("ne", "ner", "name")  # in MISC, in any case

Sentence = tuple[int | None, list[tuple[str, list[str]]]]  # its document, and the place and the cells of each word


def looks_like_conllu(path: Path, encoding: str) -> bool:
    lines = (x for x in islice(read_lines(path, encoding), 200) if x.strip() and not x.startswith(("#", DOCUMENT_MARK)))
    rows = [line.split("\t") for line in lines]
    return bool(rows) and all(
        len(row) >= len(FIELDS) and ID.fullmatch(row[0]) and (row[6] == "_" or row[6].isdecimal()) for row in rows
    )


def _sentences(path: Path, encoding: str) -> Iterator[Sentence]:
    """Yield sentences of syntactic words, without ranges such as 3-4 and empty nodes such as 8.1."""
    words: list[tuple[str, list[str]]] = []
    document = None
    for number, line in enumerate(chain(read_lines(path, encoding), [""]), 1):
        if not line.strip() or line.startswith(("#", DOCUMENT_MARK)):
            if words:
                yield document, words
                words = []
            if line.lstrip("# ").startswith(("newdoc", DOCUMENT_MARK)):
                document = (document or 0) + 1
            continue
        where, cells = f"{path} line {number}", [cell.strip(" ") for cell in line.rstrip(" \t\n").split("\t")]
        if len(cells) < len(FIELDS) or not ID.fullmatch(cells[0]):
            raise TlkitError(f"{where}: in CoNLL-U a line has ten columns between tabs, and the first is a number.")
        if cells[0].isdecimal():
            words.append((where, cells))


def _values(cells: list[str]) -> dict[str, str]:
    """Return a word's values by name: its ten fields, any further column by its number, and the keys of MISC."""
    misc = dict(pair.partition("=")[::2] for pair in cells[9].split("|") if "=" in pair) if "=" in cells[9] else {}
    further = {str(number): cell for number, cell in enumerate(cells[10:], 11)}
    return {key.lower(): value for key, value in misc.items()} | dict(zip(FIELDS, cells, strict=False)) | further


def _field(column: str) -> str:
    return FIELDS[int(column) - 1] if column.isdecimal() and 1 <= int(column) <= len(FIELDS) else column.lower()


def read_conllu(path: Path, encoding: str, columns: Columns, kind: LabelKind | None) -> Split:
    """Read the sentences. Plain labels come from UPOS, and entity tags from the key of MISC that has them."""
    name, word = str(path), _field(columns.text or "form")
    if word not in FIELDS:
        raise TlkitError(f"--text-column: CoNLL-U has the columns {listing(FIELDS)}, not {quoted(word)}.")
    layers: dict[str, bool] = {}  # beyond the ten fields, each with whether it has entity tags
    for _, cells in (line for _, lines in _sentences(path, encoding) for line in lines) if kind else ():
        for key, value in _values(cells).items() if len(cells) > len(FIELDS) or "=" in cells[9] else ():
            if key not in FIELDS:
                layers[key] = layers.get(key) or key in ENTITY_KEYS or bool(TAG.fullmatch(value))
    tagged, chosen = [key for key, has_tags in layers.items() if has_tags], _field(columns.label or "")
    if kind and chosen and not (kind.entities and chosen == "misc"):
        labels = named_candidates(chosen, [*FIELDS, *layers], "column", name, joins=kind.entities)
    elif kind and kind.entities:
        in_misc = [key for key in tagged if not key.isdecimal()]
        labels = [only_candidate(in_misc or tagged, "column", name, joins=True) or ENTITY_KEYS[0]]
    else:
        labels = ["upos"] if kind else []
    others = [key for key in layers if (key in tagged or key.isdecimal()) and key not in labels and not chosen]
    read = partial(_examples, path, encoding, word, labels, kind)
    return Split(name, read, "CoNLL-U", left_out=unread_beside(labels, others, "column", name))


def _examples(path: Path, encoding: str, word: str, labels: list[str], kind: LabelKind | None) -> Iterator[Example]:
    for document, lines in _sentences(path, encoding):
        rows = [(where, _values(cells)) for where, cells in lines]
        if kind and kind.entities:
            layers = [[checked_tag(x.get(label, "O"), where) for where, x in rows] for label in labels]
        else:
            layers = [[x.get(label, "_") for _, x in rows] for label in labels]
        is_hidden = labels == ["upos"] and set(layers[0]) == {"_"}
        words, cells = [x[word] for _, x in rows], [cells for _, cells in lines]
        yield sentence(cells, words, [] if is_hidden else layers, kind, document=document, where=lines[0][0])
