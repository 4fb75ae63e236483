"""Raw text with character spans, as labelling tools export it, turned into words with tags."""

import re
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Any

from tlkit.data.findings import Remark
from tlkit.data.tags import Span
from tlkit.data.words import Splitter
from tlkit.errors import TlkitError, quoted


def words_and_entities(text: str, items: list[Any], where: str) -> tuple[list[str], list[Span], tuple[Remark, ...]]:
    """A span that ends at punctuation inside a word divides the word. One that ends among letters takes it all."""
    marked = sorted({_span(text, item, where) for item in items}, key=lambda span: (span.start, span.end))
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
                remedy = "the word is divided there" if divides else "it is widened to the whole word"
                remarks.append(Remark("cut_word", f"{cut}; {remedy}."))
    starts, ends = sorted([*starts, *divisions]), sorted([*ends, *divisions])
    entities = [Span(span.type, bisect_right(ends, span.start), bisect_left(starts, span.end)) for span in marked]
    for (left, first), (right, second) in pairwise(zip(entities, marked, strict=True)):
        if right.start < left.end:
            both = " and ".join(f"{quoted(text[x.start : x.end])} ({x.type})" for x in (first, second))
            raise TlkitError(f"{where}: the spans {both} share a word, and a word has one tag. Keep one of them.")
    return [text[start:end] for start, end in zip(starts, ends, strict=True)], entities, tuple(remarks)


def _span(text: str, item: Any, where: str) -> Span:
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
    if isinstance(shown, str) and not _same(text[start:end], shown):
        # A browser counts an emoji as two characters.
        units = text.encode("utf-16-le")
        first, last = (len(units[: 2 * edge].decode("utf-16-le", "replace")) for edge in (start, end))
        if not _same(text[first:last], shown):
            raise TlkitError(
                f"{where}: characters {start} to {end} are {quoted(text[start:end])}, but the span says "
                f"{quoted(shown)}. Export the data again, with its text unchanged."
            )
        start, end = first, last
    if not 0 <= start < end <= len(text) or not text[start:end].strip():
        raise TlkitError(f"{where}: the span from {start} to {end} holds no word of this {len(text)}-character text.")
    return Span(str(label).strip(), start, end)


def _offset(value: Any) -> int | None:
    """pandas writes 8 as 8.0, and a form may send it as a string."""
    digits = re.fullmatch(r"(\d{1,12})(\.0)?", str(value))
    return int(digits[1]) if digits else None


def _same(text: str, shown: str) -> bool:
    """Label Studio writes a line break in a span's text as a backslash and an n."""
    return text.replace("\\n", " ").split() == shown.replace("\\n", " ").split()
