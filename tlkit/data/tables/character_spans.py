"""Raw text with character spans, as labelling tools export it, turned into words with tags."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from tlkit.data.findings import Remark
from tlkit.data.tags import Span
from tlkit.data.text.words import Splitter
from tlkit.errors import TlkitError, quoted

WIDE = re.compile("[\U00010000-\U0010ffff]")  # These take two units in UTF-16.
OUT_OF_RANGE = 10  # edges that a span beyond the end of its text counts for

Places = list[tuple[int, int]]


def marked_spans(text: str, items: list[Any], where: str, counts_utf16: Callable[[], bool]) -> list[Span]:
    """Return the spans in code points, in order, without the spaces at their ends.

    `counts_utf16` is asked only about a span that the two ways of counting read differently.
    """
    marked, in_points = set(), _from_utf16(text)
    for span, shown in (_parsed(item, where) for item in items):
        start, end, other = span.start, span.end, (in_points(span.start), in_points(span.end))
        if shown is None:
            start, end = other if other != (start, end) and counts_utf16() else (start, end)
        elif not _same(text[start:end], shown):
            if not _same(text[slice(*other)], shown):
                raise TlkitError(
                    f"{where}: characters {start} to {end} are {quoted(text[start:end])}, but the span says "
                    f"{quoted(shown)}. Export the data again, with its text unchanged."
                )
            start, end = other
        if not 0 <= start < end <= len(text) or not (inside := text[start:end]).strip():
            raise TlkitError(
                f"{where}: the span from {start} to {end} holds no word of this {len(text)}-character text."
            )
        marked.add(Span(span.type, end - len(inside.lstrip()), start + len(inside.rstrip())))
    return sorted(marked, key=lambda span: (span.start, span.end, span.type))


def utf16_lead(text: str, items: list[Any], where: str) -> int | None:
    """Count how many more edges of spans meet those of words in UTF-16 than in code points. None is no difference."""
    in_points, spans = _from_utf16(text), [_parsed(item, where)[0] for item in items if not isinstance(item, str | int)]
    if all(in_points(span.end) == span.end for span in spans):
        return None
    places = Splitter().word_spans(text)
    starts, ends = {start for start, _ in places}, {end for _, end in places}

    def fit(start: int, end: int) -> int:
        return (start in starts) + (end in ends) if end <= len(text) else -OUT_OF_RANGE

    return sum(fit(in_points(span.start), in_points(span.end)) - fit(span.start, span.end) for span in spans)


def _from_utf16(text: str) -> Callable[[int], int]:
    wide = [match.start() + at for at, match in enumerate(WIDE.finditer(text))]
    return lambda offset: offset - bisect_left(wide, offset)


def divided_words(text: str, edges: Iterable[int]) -> Places:
    """Return the places of the text's words, each divided at any of `edges` that falls inside it."""
    cuts, places = sorted(set(edges)), list[tuple[int, int]]()
    for start, end in Splitter().word_spans(text):
        places += pairwise([start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)], end])
    return places


def in_words(marked: list[Span], places: Places) -> list[Span]:
    """Turn spans of characters into spans of the words that they touch."""
    starts, ends = [start for start, _ in places], [end for _, end in places]
    return [Span(span.type, bisect_right(ends, span.start), bisect_left(starts, span.end)) for span in marked]


def words_and_entities(text: str, marked: list[Span], where: str) -> tuple[list[str], list[Span], tuple[Remark, ...]]:
    """A span that ends at punctuation inside a word divides the word. One that ends among letters takes it all."""
    places = Splitter().word_spans(text)
    starts, ends = [start for start, _ in places], [end for _, end in places]
    remarks, divisions = [], set()
    for span in marked:
        for edge in (span.start, span.end):
            at = bisect_right(starts, edge) - 1
            if at >= 0 and starts[at] < edge < ends[at]:
                divides = any(character in "-&_'\u2019.,:/" for character in text[edge - 1 : edge + 1])
                divisions.update([edge] if divides else [])
                cut = f"the span {quoted(text[span.start : span.end])} cuts the word {quoted(text[slice(*places[at])])}"
                remedy = "the word is divided there" if divides else "it is learned as the whole word"
                remarks.append(Remark("cut_word", f"{cut}; {remedy}."))
    places = divided_words(text, divisions) if divisions else places
    entities = in_words(marked, places)
    for (left, first), (right, second) in pairwise(zip(entities, marked, strict=True)):
        if right.start < left.end:
            both = " and ".join(f"{quoted(text[x.start : x.end])} ({x.type})" for x in (first, second))
            raise TlkitError(f"{where}: the spans {both} share a word, and a word has one tag. Keep one of them.")
    return [text[start:end] for start, end in places], entities, tuple(remarks)


def _parsed(item: Any, where: str) -> tuple[Span, str | None]:
    """Return the span as the file gives it, and its text if the file has that."""
    start = end = label = shown = None
    if isinstance(item, dict):
        start, end = (item.get(name, item.get(f"{name}_offset")) for name in ("start", "end"))
        label, shown = next((item[key] for key in ("label", "labels", "type") if key in item), None), item.get("text")
    elif isinstance(item, list | tuple) and len(item) == 3:
        start, end, label = item
    if isinstance(label, list) and len(label) == 1:
        (label,) = label
    start, end = _offset(start), _offset(end)
    if start is None or end is None or not isinstance(label, str | int) or not str(label).strip():
        raise TlkitError(f'{where}: expected a span with one label, such as [0, 5, "PER"], not {quoted(item, 100)}.')
    return Span(str(label).strip(), start, end), shown if isinstance(shown, str) else None


def _offset(value: Any) -> int | None:
    """pandas writes 8 as 8.0, and a form may send it as a string."""
    digits = re.fullmatch(r"(\d{1,12})(\.0)?", str(value))
    return int(digits[1]) if digits else None


def _same(text: str, shown: str) -> bool:
    """Label Studio writes a line break in a span's text as a backslash and an n."""
    return text.replace("\\n", " ").split() == shown.replace("\\n", " ").split()
