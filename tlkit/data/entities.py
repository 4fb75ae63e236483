"""Entities as the fields of an example: a tag for each word, or spans of characters that may overlap."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from tlkit.data.examples import joined_places
from tlkit.data.findings import Remark
from tlkit.data.label_kind import LabelKind
from tlkit.data.tagging.tags import Span, in_order, iob2, spans
from tlkit.data.text.words import JOINERS, Splitter, script_of
from tlkit.errors import TlkitError, quoted

Places = list[tuple[int, int]]


def divided(places: Places, edges: Iterable[int]) -> Places:
    """Return the places of words, each divided at any of `edges` that falls inside it."""
    cuts, parts = sorted(set(edges)), list[tuple[int, int]]()
    for start, end in places:
        parts += pairwise([start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)], end])
    return parts


def in_words(marked: Iterable[Span], places: Places) -> list[Span]:
    """Turn spans of characters into spans of the words that they touch."""
    starts, ends = [start for start, _ in places], [end for _, end in places]
    return [Span(span.type, bisect_right(ends, span.start), bisect_left(starts, span.end)) for span in marked]


def in_characters(entities: Iterable[Span], places: Places) -> list[Span]:
    return [Span(span.type, places[span.start][0], places[span.end - 1][1]) for span in entities]


def as_label(marked: Iterable[Span]) -> list[list[Any]]:
    """Return spans of characters as [start, end, type], which is the label of an example whose entities may overlap."""
    return [[span.start, span.end, span.type] for span in in_order(set(marked))]


def of_label(label: Iterable[list[Any]]) -> list[Span]:
    return [Span(kind, start, end) for start, end, kind in label]


def of_prediction(prediction: Mapping[str, Any]) -> tuple[str, list[Span]]:
    """Return a prediction's text and entities, whether it gives spans of raw text or a tag for each word."""
    if "entities" in prediction:
        return prediction.get("text", ""), [Span(x["label"], x["start"], x["end"]) for x in prediction["entities"]]
    return " ".join(prediction["words"]), in_characters(spans(prediction["tags"]), joined_places(prediction["words"]))


def from_tags(kind: LabelKind, words: list[str], layers: list[list[str]], where: str) -> dict[str, Any]:
    """Return the fields for words with one or more layers of tags."""
    if kind.by_word and len(layers) == 1:
        return {"label": iob2(spans(layers[0]), len(words)), "written": layers[0]}
    marked = in_characters({span for tags in layers for span in spans(tags)}, joined_places(words))
    return from_spans(kind, " ".join(words), in_order(marked), where, words)


def marked_in(kind: LabelKind, fields: dict[str, Any]) -> list[Span]:
    """Return the entities of an example's fields as spans of its text."""
    if not kind.by_word:
        return of_label(fields["label"])
    if "offsets" in fields:
        return [Span(x.type, *fields["offsets"][x.start, x.end]) for x in spans(fields["label"])]
    return in_characters(spans(fields["label"]), joined_places(fields["words"]))


def from_spans(
    kind: LabelKind, text: str, marked: list[Span], where: str, words: list[str] | None = None
) -> dict[str, Any]:
    """Return the fields for a text with spans of its characters. `words` are given if the text is made of them."""
    places, remarks = _words_for(text, marked) if words is None else (joined_places(words), ())
    if not kind.by_word:
        return {"label": as_label(marked), "remarks": remarks}
    entities = in_words(marked, places)
    for (left, first), (right, second) in pairwise(zip(entities, marked, strict=True)):
        if right.start < left.end:
            both = " and ".join(f"{quoted(text[x.start : x.end])} ({x.type})" for x in (first, second))
            raise TlkitError(
                f"{where}: the spans {both} share a word, and here a word has one tag. "
                "For entities that nest or overlap, use `tlkit finetune spans`."
            )
    fields = {"words": [text[start:end] for start, end in places], "label": iob2(entities, len(places))}
    offsets = {(x.start, x.end): (exact.start, exact.end) for x, exact in zip(entities, marked, strict=True)}
    return fields | ({"remarks": remarks, "offsets": offsets} if words is None else {})


def _words_for(text: str, marked: list[Span]) -> tuple[Places, tuple[Remark, ...]]:
    """A span that ends among the letters of a word takes it all, but for scripts in which a name often ends there."""
    places = Splitter().word_spans(text)
    starts, remarks, divisions = [start for start, _ in places], [], set()
    for span in marked:
        for edge in (span.start, span.end):
            at, around = bisect_right(starts, edge) - 1, text[edge - 1 : edge + 1]
            if at < 0 or not starts[at] < edge < places[at][1]:
                continue
            if any(character in JOINERS or script_of(character) for character in around):
                divisions.add(edge)
            else:
                cut = f"the span {quoted(text[span.start : span.end])} cuts the word {quoted(text[slice(*places[at])])}"
                remarks.append(Remark("cut_word", f"{cut}; it is learned as the whole word."))
    return divided(places, divisions), tuple(remarks)
