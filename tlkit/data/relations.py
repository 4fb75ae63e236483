"""Relations as the fields of an example. A label names each relation's ends by their keys, and not by their numbers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from tlkit.data.content import derived
from tlkit.data.entities import of_label
from tlkit.data.examples import Example, Split
from tlkit.data.tagging.tags import Span
from tlkit.errors import TlkitError

MARK = re.compile(r"(</?e[12]>)", re.I)
UNTYPED = "Entity"


def as_entity(span: Span, concept: str | None = None) -> dict[str, Any]:
    return {"label": span.type, "start": span.start, "end": span.end} | ({"concept": concept} if concept else {})


def entity_key(entity: Mapping[str, Any]) -> str:
    """Mentions of one concept are one end of a relation."""
    return entity.get("concept") or f"{entity['start']}-{entity['end']}"


def as_links(relations: Iterable[tuple[Mapping[str, Any], Mapping[str, Any], str]]) -> list[list[str]]:
    return list(map(list, sorted({(entity_key(head), entity_key(tail), label) for head, tail, label in relations})))


def unmarked(text: str, where: str) -> tuple[str, list[dict[str, Any]]]:
    """Return a text without its marks, and the entities that <e1> and <e2> stand around."""
    plain, edges = "", dict[str, list[int]]()
    for at, part in enumerate(MARK.split(text)):
        edges.setdefault(part.lower(), []).append(len(plain)) if at % 2 else None
        plain += "" if at % 2 else part
    entities = []
    for number in "12":
        starts, ends = (edges.get(mark, []) for mark in (f"<e{number}>", f"</e{number}>"))
        if len(starts) != 1 or len(ends) != 1 or not (inside := plain[starts[0] : ends[0]]).strip():
            raise TlkitError(f"{where}: expected some words between one <e{number}> and one </e{number}>.")
        entities.append(as_entity(Span(UNTYPED, ends[0] - len(inside.lstrip()), starts[0] + len(inside.rstrip()))))
    return plain, entities


def with_relations(marked: Split, labels: bool | None) -> Split:
    """Make the entities of a split its input, and its relations its labels."""

    def read() -> Iterator[Example]:
        for example in marked:
            entities = example.entities
            if entities is None and example.label is not None:
                entities = list(map(as_entity, of_label(example.label)))
            yield replace(example, entities=entities, label=None if labels is False else example.links, links=None)

    return replace(marked, read=derived(read, [marked.read], "relations", labels), class_names=[])
