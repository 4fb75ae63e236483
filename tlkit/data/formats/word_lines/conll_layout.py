"""Telling from the first sentences of a column file which column holds the words, and which the tags."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import combinations, pairwise

from tlkit.data.accounting import only_candidate, unread_beside
from tlkit.data.columns import Columns, plain_name
from tlkit.data.findings import Finding
from tlkit.data.label_kind import LabelKind
from tlkit.data.tagging.spellings import LEAST_OUTSIDE, data_spellings
from tlkit.data.tagging.tags import Span, spans
from tlkit.data.text.words import script_of
from tlkit.errors import TlkitError, quoted

NUMBER = re.compile(r"\d{1,12}([-.]\d+)?")
LANGUAGE = re.compile(r"^[a-z][a-z-]{1,11}:(?=.)")  # as in WikiANN
POSITION = re.compile(r"(?<=^.)\d{1,2}$")  # as in Weibo NER, which is Chinese
AFFIXES = {LANGUAGE: "the language before each", POSITION: "the position after each character"}
CHUNKS = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}
MOSTLY, NESTED = 0.9, 0.75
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
    left_out: tuple[Finding, ...] = ()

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
    left_out: list[Finding] = []
    if kind and columns.label and (width > word + 1 or word):
        names = columns.label.split(",") if kind.entities else [columns.label]
        tags = [_chosen(name.strip(), header, width, where) or 0 for name in names]
    elif kind:
        filled = [
            at for at in range(width) if at != word and at not in counting.values() and _annotates(sample, at, word)
        ]
        entities = {at: found for at, found in tagged.items() if at != word} if kind.entities else {}
        tags = (
            _layers(entities, kind, where)
            if entities
            else _only_column(filled, where) or [width - 1] * (word < width - 1)
        )
        left_out = unread_beside((at + 1 for at in tags), (at + 1 for at in filled if at not in tags), "column", where)
    words = [row[word] for rows in sample for row in rows]
    usual = [LANGUAGE, *[POSITION] * any(script_of(word[0]) for word in words)] * (len(words) >= FEWEST_WITH_AFFIX)
    affix = next((pattern for pattern in usual if all(map(pattern.search, words))), None)
    counting = {role: at for role, at in counting.items() if at < word}
    return Layout(width, word, tags, counting.get("number"), counting.get("sentence"), affix, tuple(left_out))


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


def _annotates(sample: Sample, at: int, word: int) -> bool:
    """Tell whether a column says something of the words. One of dashes does not, nor one that repeats them."""
    rows = [row for own in sample for row in own]
    repeats = sum(row[at].casefold() == row[word].casefold() for row in rows)
    return any(row[at] not in ("_", "-", "O", "-X-") for row in rows) and 2 * repeats <= len(rows)


def _only_column(candidates: list[int], where: str, *, joins: bool = False) -> list[int]:
    only_candidate([str(at + 1) for at in candidates], "column", where, joins=joins)
    return candidates


def _layers(candidates: dict[int, set[Span]], kind: LabelKind, where: str) -> list[int]:
    """Choose among the columns of entity tags, unless they may be two opinions, as gold beside predicted tags are."""
    named = [at for at, found in candidates.items() if not found or not {x.type for x in found} <= CHUNKS]
    named = named or list(candidates)
    pairs = [(candidates[outer], candidates[inner]) for outer, inner in combinations(named, 2)]
    if all(_is_inside(inner, outer) for outer, inner in pairs):
        return named[:1] if kind.by_word else named
    if not kind.by_word and all(_are_apart(*pair) for pair in pairs):
        return named
    return _only_column(named, where, joins=True)


def _is_inside(inner: set[Span], outer: set[Span]) -> bool:
    """Tell whether a layer only has parts of another's entities. In GermEval a few have the same bounds."""
    parts = sum(any(x.start <= y.start and y.end <= x.end and x[1:] != y[1:] for x in outer) for y in inner)
    return parts >= NESTED * len(inner) and not inner & outer


def _are_apart(first: set[Span], second: set[Span]) -> bool:
    """Tell whether two layers share no type, and few enough bounds not to be the same entities by other names."""
    same = {span[1:] for span in first} & {span[1:] for span in second}
    shares_types = {span.type for span in first} & {span.type for span in second}
    return bool(first) and not shares_types and len(same) <= (1 - MOSTLY) * min(len(first), len(second))
