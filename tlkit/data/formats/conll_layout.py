"""Telling from the first sentences of a column file which column holds the words, and which the tags."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from tlkit.data.columns import Columns, plain_name
from tlkit.data.findings import Remark
from tlkit.data.label_kind import LabelKind
from tlkit.data.tag_spellings import LEAST_OUTSIDE, data_spellings
from tlkit.data.tags import Span, spans
from tlkit.data.text.words import script_of
from tlkit.errors import TlkitError, quoted

NUMBER = re.compile(r"\d{1,12}([-.]\d+)?")
LANGUAGE = re.compile(r"^[a-z][a-z-]{1,11}:(?=.)")  # as in WikiANN
POSITION = re.compile(r"(?<=^.)\d{1,2}$")  # as in Weibo NER, which is Chinese
AFFIXES = {LANGUAGE: "the language before each", POSITION: "the position after each character"}
CHUNKS = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}
MOSTLY = 0.9
FEWEST_WITH_AFFIX = 3

Sample = list[list[list[str]]]  # the cells of each line of each sentence


@dataclass(frozen=True)
class Layout:
    width: int
    word: int
    tags: list[int]  # the layers of tags, the outermost first
    number: int | None = None  # the column that counts the words of a sentence
    sentence: int | None = None  # the column that names the sentence
    affix: re.Pattern[str] | None = None  # that every word has, and that is no part of it
    remarks: tuple[Remark, ...] = ()

    def __str__(self) -> str:
        tags = f", tags in {' and '.join(str(at + 1) for at in self.tags)}" if self.tags else ""
        affix = f" without {AFFIXES[self.affix]}" if self.affix else ""
        return f"words in column {self.word + 1}{affix}{tags}"


def tag_columns(sample: Sample, *, with_outside: bool = False) -> dict[int, set[Span]]:
    """Return the columns that hold entity tags, each with its entities."""
    found = {}
    for at, cells in enumerate(zip(*(row for rows in sample for row in rows), strict=True)):
        spellings = data_spellings(Counter(cells))
        tags = [spellings.get(cell) for cell in cells]
        least = LEAST_OUTSIDE if with_outside or not at else 0  # "I" may begin every line of a text.
        if (
            tags.count(None) <= (1 - MOSTLY) * len(tags)
            and tags.count("O") >= least * len(tags)
            and set(cells) != {"0"}
        ):
            found[at] = set(spans([tag or "O" for tag in tags]))
    return found


def find_layout(sample: Sample, header: list[str], columns: Columns, kind: LabelKind | None, where: str) -> Layout:
    """Without a `kind`, no tags are to be read. All rows of `sample` have the same width."""
    width, tagged = len(sample[0][0]), tag_columns(sample)
    others = [at for at in range(width) if at not in tagged] or [0]
    if kind and not tagged and width > 2:
        others.pop()  # the labels
    counting = {}
    while len(others) > 1 and (role := _counts(sample, others[0])):
        counting[role] = others.pop(0)
    word = _chosen(columns.text, header, width, where)
    word = others[0] if word is None else word
    tags: list[int] = []
    remarks: tuple[Remark, ...] = ()
    if (
        kind
        and (label := _chosen(columns.label, header, width, where) if width > word + 1 or word else None) is not None
    ):
        tags = [label]
    elif kind and kind.entities and (candidates := {at: found for at, found in tagged.items() if at != word}):
        tags, remarks = _layers(candidates, kind)
    elif kind and word < width - 1:
        tags = [width - 1]
    words = [row[word] for rows in sample for row in rows]
    usual = [LANGUAGE, *[POSITION] * any(script_of(word[0]) for word in words)] * (len(words) >= FEWEST_WITH_AFFIX)
    affix = next((pattern for pattern in usual if all(map(pattern.search, words))), None)
    counting = {role: at for role, at in counting.items() if at < word}
    return Layout(width, word, tags, counting.get("number"), counting.get("sentence"), affix, remarks)


def _counts(sample: Sample, at: int) -> str | None:
    """Tell whether a column holds the number of each word, or the name of its sentence."""
    sentences = [[row[at] for row in rows] for rows in sample]
    cells = [cell for own in sentences for cell in own]
    repeats = sum(cell == before for own in sentences for before, cell in pairwise(own))
    if repeats > max(1, len(cells) / 2):
        return "sentence"
    return "number" if len(cells) > 1 and all(map(NUMBER.fullmatch, cells)) else None


def _chosen(column: str | None, header: list[str], width: int, where: str) -> int | None:
    if column is None:
        return None
    if plain_name(column) in (names := list(map(plain_name, header))):
        return names.index(plain_name(column))
    if not column.isdecimal() or not 1 <= int(column) <= width:
        raise TlkitError(f"{where}: CoNLL columns go by number, here from 1 to {width}, not {quoted(column)}.")
    return int(column) - 1


def _layers(candidates: dict[int, set[Span]], kind: LabelKind) -> tuple[list[int], tuple[Remark, ...]]:
    """Choose the last column of tags. Those before it that have other entities of its types are further layers."""
    types = {at: {span.type for span in found} for at, found in candidates.items()}
    named = [at for at in candidates if not types[at] or not types[at] <= CHUNKS] or [max(candidates)]
    last = named[-1]
    layers = [
        at
        for at in named[:-1]
        if not types[last]
        or (types[at] & types[last] and 2 * len(candidates[at] & candidates[last]) < len(candidates[last]))
    ]
    layers = sorted([*layers, last], key=lambda at: -sum(span.end - span.start for span in candidates[at]))
    read = layers[:1] if kind.by_word else layers
    if not (unread := [str(at + 1) for at in named if at not in read and (types[at] or at == last)]):
        return read, ()
    nested = " For all layers of entities, use `tlkit finetune spans`." if len(layers) > len(read) else ""
    message = f"the tags are read from column {read[0] + 1}, not {' or '.join(unread)}. --label-column chooses.{nested}"
    return read, (Remark("other_tags", message),)
