"""Reading the spans that labelling tools export, however they count characters."""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from tlkit.data.examples import joined_places
from tlkit.data.tagging.tags import Span, in_order
from tlkit.data.text.words import Splitter
from tlkit.errors import TlkitError, quoted

WIDE = re.compile("[\U00010000-\U0010ffff]")  # These take two units in UTF-16.
LABEL_KEYS = ("label", "labels", "type", "entity")
OUT_OF_RANGE = 10  # edges that a span beyond the end of its text counts for


def marked_spans(
    text: str, items: list[Any], where: str, counts_utf16: Callable[[], bool], inclusive: bool
) -> list[Span]:
    """Return the spans in code points, in order, without the spaces at their ends.

    `counts_utf16` is asked only about a span that the two ways of counting read differently.
    """
    marked, in_points = set(), _from_utf16(text)
    for span, shown in (parsed_span(item, where) for item in items):
        start, end = span.start, span.end + inclusive
        other = in_points(start), in_points(end)
        if shown is None:
            start, end = other if other != (start, end) and counts_utf16() else (start, end)
        elif not _same(text[start:end], shown):
            if not _same(text[slice(*other)], shown):
                remedy = "Export the data again, with its text unchanged."
                remedy = "Give --span-end inclusive." if _same(text[start : end + 1], shown) else remedy
                raise TlkitError(
                    f"{where}: characters {start} to {end} are {quoted(text[start:end])}, but the span says "
                    f"{quoted(shown)}. {remedy}"
                )
            start, end = other
        if not 0 <= start < end <= len(text) or not (inside := text[start:end]).strip():
            raise TlkitError(
                f"{where}: the span from {start} to {end} holds no word of this {len(text)}-character text."
            )
        marked.add(Span(span.type, end - len(inside.lstrip()), start + len(inside.rstrip())))
    return in_order(marked)


def utf16_lead(text: str, items: list[Any], where: str) -> int | None:
    """Count how many more edges of spans meet those of words in UTF-16 than in code points. None is no difference."""
    in_points, spans = (
        _from_utf16(text),
        [parsed_span(item, where)[0] for item in items if not isinstance(item, str | int)],
    )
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


def word_spans(words: list[str], items: list[Any], where: str, inclusive: bool) -> list[Span]:
    """Return spans that count words from 0 as spans of the words joined by spaces."""
    places, marked = joined_places(words), set()
    for (label, start, given), shown in (parsed_span(item, where) for item in items):
        end = given + inclusive
        if not start < end <= len(words) or (
            shown and "".join(shown.split()) != "".join("".join(words[start:end]).split())
        ):
            raise TlkitError(
                f"{where}: {start} to {given} is not a span of these {len(words)} words. Beside a list of words, spans "
                f"count words from 0, and here {'name' if inclusive else 'leave out'} their end (--span-end). "
                "For spans of characters, name the --text-column."
            )
        marked.add(Span(label, places[start][0], places[end - 1][1]))
    return in_order(marked)


def parsed_span(item: Any, where: str) -> tuple[Span, str | None]:
    """Return the span as the file gives it, and its text if the file has that."""
    start = end = label = shown = None
    if isinstance(item, dict):
        start, end = (item.get(name, item.get(f"{name}_offset")) for name in ("start", "end"))
        label, shown = next((item[key] for key in LABEL_KEYS if key in item), None), item.get("text")
        shown = item.get("entity") if shown is None and "type" in item else shown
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
