"""WebAnno TSV 3, as INCEpTION exports it: a token on each line, and a column for each feature of each layer."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from tlkit.data.accounting import named_candidates, only_candidate, unread_beside
from tlkit.data.columns import Columns
from tlkit.data.entities import from_spans, in_characters
from tlkit.data.examples import Example, Split, joined_places
from tlkit.data.findings import Remark
from tlkit.data.formats.lines import first_line, read_lines
from tlkit.data.label_kind import LabelKind
from tlkit.data.tagging.tags import Span, in_order
from tlkit.errors import TlkitError, quoted

LAYER = re.compile(r"#T_(SP|CH|RL)=(?:[\w.]*\.)?(\w+)\|?(.*)")
TOKEN = re.compile(r"(\d+)-(\d+)(\.\d+)?")
VALUE = re.compile(r"((?:\\.|[^|\[\\])+)(?:\[(\d+)\])?")  # several stand between bars, and a number joins tokens
NO_ENTITIES = re.compile(r"(POS|Lemma|MorphologicalFeatures|Stem|SurfaceForm)\..*|.*\.identifier")
PART_OF_A_WORD = Remark("cut_word", "an entity cuts a word; it is learned as the whole word.")


def looks_like_webanno(path: Path, encoding: str) -> bool:
    return first_line(path, encoding).startswith("#FORMAT=WebAnno TSV 3")


def _features(path: Path, encoding: str) -> dict[str, bool]:
    """Name each column after the token as LAYER.FEATURE, with whether its layer is one of spans."""
    layers = (match for line in read_lines(path, encoding) if (match := LAYER.fullmatch(line.strip())))
    return {f"{x[2]}.{feature}".rstrip("."): x[1] == "SP" for x in layers for feature in x[3].split("|")}


def _tokens(path: Path, encoding: str, features: list[str]) -> Iterator[tuple[str, re.Match[str], str, dict[str, str]]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip() and not line.startswith("#"):
            where, cells = f"{path} line {number}", line.rstrip("\t\n").split("\t")
            if len(cells) < 3 + len(features) or not (name := TOKEN.fullmatch(cells[0])):
                raise TlkitError(f"{where}: expected a token's number, its offsets, its text and each layer's value.")
            yield where, name, _plain(cells[2]), dict(zip(features, cells[3:], strict=False))


def _plain(text: str) -> str:
    return re.sub(r"\\([\\\[\]|_;*]|->)", r"\1", text)


def read_webanno(path: Path, encoding: str, columns: Columns, kind: LabelKind | None) -> Split:
    name, features, labels, others = str(path), _features(path, encoding), list[str](), list[str]()
    if kind:
        tokens = _tokens(path, encoding, list(features))
        used = {x for *_, cells in tokens for x, cell in cells.items() if re.sub(r"\[\d+\]|[|*_]", "", cell)}
        spans = [x for x, is_span in features.items() if is_span]
        if columns.label:
            labels = named_candidates(columns.label, spans, "layer", name, joins=kind.entities)
        else:
            suited = [x for x in spans if x in used and not (kind.entities and NO_ENTITIES.fullmatch(x))]
            labels = [x] if (x := only_candidate(suited, "layer", name, joins=kind.entities)) else []
            others = [x for x in features if x in used and x not in labels]

    def examples() -> Iterator[Example]:
        for _, group in groupby(_tokens(path, encoding, list(features)), lambda token: token[1][1]):
            tokens = list(group)
            words, where = [text for _, name, text, _ in tokens if not name[3]], tokens[0][0]
            fields = _labelled(tokens, words, labels, kind) if kind else {}
            yield Example(" ".join(words), **{"words": words, **fields}, document=1, where=where)

    return Split(name, examples, "WebAnno TSV", left_out=unread_beside(labels, others, "layer", name))


def _labelled(tokens: list[Any], words: list[str], labels: list[str], kind: LabelKind) -> dict[str, Any]:
    found: dict[Any, Span] = {}
    at, remarks = -1, list[Remark]()
    for where, name, word, cells in tokens:
        at += not name[3]
        for layer, (value, number) in ((x, y) for x in labels if cells[x] != "_" for y in VALUE.findall(cells[x])):
            if value == "*":
                raise TlkitError(f"{where}: {quoted(word)} is marked in {layer}, but has no label. Give it one.")
            key = (layer, number) if number else (layer, value, at)
            found[key] = found.get(key, Span(_plain(value), at, 0))._replace(end=at + 1)
            remarks += [PART_OF_A_WORD] * bool(name[3])
    if kind.entities:
        marked = in_order(in_characters(set(found.values()), joined_places(words)))
        return from_spans(kind, " ".join(words), marked, tokens[0][0], words) | {"remarks": tuple(remarks)}
    tags = {at: span.type for span in found.values() for at in range(span.start, span.end)}
    return {"label": [tags.get(at, "_") for at in range(len(words))]} if tags else {}
