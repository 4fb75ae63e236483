"""The tag scheme of a split, and the entities that break it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from tlkit.data.examples import Example, Split
from tlkit.data.tagging.tags import Span, iob2, spans, split_tag


def scheme_of(examples: Iterable[Example]) -> str:
    """Return the scheme that most entities follow."""
    votes = Counter({"IOB2": 0})
    for example in examples:
        tags = example.written or []
        for span in spans(tags):
            votes.update(scheme for scheme in ("IOB1", "IOB2", "IOBES", "BILOU") if well_formed(span, tags, scheme))
    return votes.most_common(1)[0][0]


def well_formed(span: Span, tags: list[str], scheme: str) -> bool:
    first, last, single = tags[span.start][0], tags[span.end - 1][0], span.end - span.start == 1
    if scheme in ("IOBES", "BILOU"):
        only, closing = "SE" if scheme == "IOBES" else "UL"
        return first == only if single else (first, last) == ("B", closing)
    touches = span.start > 0 and split_tag(tags[span.start - 1])[1] == span.type
    return first == ("B" if scheme == "IOB2" or touches else "I") and (single or last == "I")


def ill_formed(example: Example, scheme: str) -> list[Span]:
    tags = example.written or []
    return [span for span in spans(tags) if not well_formed(span, tags, scheme)]


def strictly(split: Split) -> Split:
    """Return the split without the entities that seqeval's strict mode does not count."""
    scheme = scheme_of(split)

    def label(example: Example) -> list[str]:
        broken = {span.start for span in ill_formed(example, scheme)}
        return iob2((span for span in spans(example.label) if span.start not in broken), len(example.label))

    return replace(split.relabelled(label), description=f"strict {scheme}; {split.description}")
