"""BioC, as XML or JSON: documents of passages, each with its offset and its annotations."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tlkit.data.accounting import unread
from tlkit.data.entities import from_spans
from tlkit.data.examples import Example
from tlkit.data.formats.json_files import opening, read_json, read_values
from tlkit.data.formats.lines import open_text
from tlkit.data.formats.standoff.counting import Document, Mention, place_mentions, whole_entities
from tlkit.data.label_kind import LabelKind
from tlkit.data.tagging.tags import Span
from tlkit.errors import TlkitError

XML = re.compile(r"(?s)<.*?<collection\b.*<document\b")
JSON = re.compile(r'(?s)[\[{].*"passages"\s*:\s*\[')


def looks_like_bioc(path: Path, encoding: str) -> bool:
    start = opening(path, encoding)
    return bool(XML.match(start) or (JSON.match(start) and '"offset"' in start and '"infons"' in start))


def _as_json(element: ElementTree.Element) -> dict[str, Any]:
    """Return an element as BioC's JSON has it."""
    node: dict[str, Any] = {"infons": {x.get("key"): x.text for x in element.findall("infon")}, **element.attrib}
    node |= {name: x.text for name in ("id", "offset", "text") for x in element.findall(name)}
    parts = ("passage", "sentence", "annotation", "location", "relation")
    return node | {f"{name}s": list(map(_as_json, element.findall(name))) for name in parts}


def _documents(path: Path, encoding: str) -> Iterator[Any]:
    if opening(path, encoding).startswith("<"):
        with open_text(path, encoding) as file:
            for _, element in ElementTree.iterparse(file):
                if element.tag == "document":
                    yield _as_json(element)
                    element.clear()
        return
    table = read_json(path, encoding)
    for _, row in table.rows() if {"passages", "documents"} & set(table.columns) else read_values(path, encoding):
        yield from row.get("documents", [row])


def read_bioc(path: Path, encoding: str, kind: LabelKind | None, unit: str | None = None) -> Iterator[Example]:
    """Yield each document as one text, with a line for each passage."""
    where = str(path)
    try:
        for number, document in enumerate(_documents(path, encoding), 1):
            yield _example(document, where := f"{path} article {number}", kind, unit)
    except TlkitError:
        raise
    except (ElementTree.ParseError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise TlkitError(f"{where} is not laid out as BioC is ({error!r}).") from error


def _example(document: dict[str, Any], where: str, kind: LabelKind | None, unit: str | None) -> Example:
    nodes = [document, *(x for passage in document["passages"] for x in (passage, *(passage.get("sentences") or ())))]
    parts = [
        x
        for passage in document["passages"]
        for x in ([passage] if passage.get("text") else passage.get("sentences") or ())
    ]
    text, starts = "\n".join(part["text"] or "" for part in parts), [int(part["offset"]) for part in parts]
    row = Document(id=str(document.get("id") or ""), text=text)
    if not kind:
        return Example(text, where=where, source=row)
    mentions: list[list[Mention]] = [[] for _ in parts]
    remarks = [unread("a relation") for node in nodes for _ in node.get("relations") or ()]
    for annotation in (annotation for node in nodes for annotation in node.get("annotations") or ()):
        places = sorted((int(x["offset"]), int(x["offset"]) + int(x["length"])) for x in annotation["locations"])
        if not places or "type" not in (infons := annotation["infons"]):
            remarks.append(unread("an annotation with no place or no type"))
            continue
        at = bisect_right(starts, places[0][0]) - 1
        fragments = [(start - starts[at], end - starts[at]) for start, end in places]
        mentions[at].append(Mention(infons["type"], fragments, None if places[1:] else annotation.get("text"), where))
        remarks += [unread("what an annotation says beside its type")] * (len(infons) > 1)
    placed, offset = list[list[Span]](), 0
    for part, own in zip(parts, mentions, strict=True):
        found = place_mentions(part["text"] or "", own, unit=unit)[1]
        placed += [[Span(x.type, x.start + offset, x.end + offset) for x in fragments] for fragments in found]
        offset += len(part["text"] or "") + 1
    marked, gaps = whole_entities(text, placed)
    fields = from_spans(kind, text, marked, where)
    fields["remarks"] += (*gaps, *remarks)
    return Example(text, **fields, where=where, source=row)
