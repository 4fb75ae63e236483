"""Whether a span's end is its last word or character, or the one after that. Tools differ, and few files say."""

from collections.abc import Iterable
from typing import Any

from tlkit.data.tables.character_spans import WIDE, parsed_span
from tlkit.data.text.words import script_of
from tlkit.errors import TlkitError, quoted

FEWEST_CUT = 5
CLOSING_MARKS = set(",.;:!?")


def names_last_word(rows: Iterable[tuple[str, list[str], list[Any]]]) -> bool:
    """Tell from the spans that only one reading fits, and refuse a file in which both readings fit all."""
    doubt, before_marks, spans = "", 0, 0
    for where, words, items in rows:
        for (_, start, end), shown in (parsed_span(item, where) for item in items):
            if shown:
                return "".join(shown.split()) == "".join("".join(words[start : end + 1]).split()) and end < len(words)
            if not start < end < len(words):
                return start == end
            before_marks, spans = before_marks + (words[end] in CLOSING_MARKS), spans + 1
            short, long = (quoted(" ".join(words[start:after])) for after in (end, end + 1))
            doubt = doubt or f"{where}: the span from {start} to {end} may be {short} or {long}"
    if doubt and 10 * before_marks < spans:  # Hardly any entity ends in a comma.
        raise TlkitError(
            f"{doubt}, and no other row tells which. Give --span-end exclusive for the first, or --span-end "
            "inclusive for the second."
        )
    return False


def _is_inside_a_word(text: str, at: int) -> bool:
    return 0 < at < len(text) and all(x.isalpha() and not script_of(x) for x in text[at - 1 : at + 1])


def check_ends(rows: Iterable[tuple[str, str, list[Any]]]) -> None:
    """Refuse spans of characters if most of them stop one letter short of the end of a word, or cut one elsewhere."""
    short, cutting, spans = [], [], 0
    for where, text, items in rows:
        for (_, start, end), shown in (parsed_span(item, where) for item in items if not WIDE.search(text)):
            spans, last = spans + 1, "" if shown == text[start:end] else text[end : end + 1]
            found = f"{where}: the span from {start} to {end} is {quoted(text[start:end])}"
            if last.isalnum() and not script_of(last) and not text[end + 1 : end + 2].isalnum():
                short.append(found)
            if shown is None and any(_is_inside_a_word(text, at) for at in (start, end)):
                cutting.append(found)
    if len(short) <= spans / 2 < len(cutting) >= FEWEST_CUT:
        raise TlkitError(
            f"{cutting[0]}, and most others also cut a word. Offsets should count characters from 0. If they count "
            "words, name the column of words with --text-column. If they are meant so, give --span-end exclusive."
        )
    if len(short) > max(1, spans / 2):
        raise TlkitError(
            f"{short[0]}, and most others also lack their last letter. If each end is that letter, give --span-end "
            "inclusive. If they are meant so, give --span-end exclusive."
        )
