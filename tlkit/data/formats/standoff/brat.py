"""BRAT: a document in NAME.txt, and its entities in NAME.ann."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from tlkit.data.accounting import unread
from tlkit.data.entities import from_spans, of_prediction
from tlkit.data.examples import Example
from tlkit.data.findings import Remark
from tlkit.data.formats.lines import read_lines, read_whole
from tlkit.data.formats.standoff.counting import Counting, Document, Mention, place_mentions, whole_entities
from tlkit.data.label_kind import LabelKind
from tlkit.data.relations import as_entity, as_links
from tlkit.data.tagging.tags import Span
from tlkit.errors import TlkitError, quoted

ENTITY = re.compile(r"T\S*\s+(\S+) +(\d{1,12} +\d{1,12}(?: *; *\d{1,12} +\d{1,12})*)(?:[\t ](.*))?")
OTHERS = {"R": "a relation", "E": "an event", "A": "an attribute", "M": "an attribute", "N": "a normalisation"}
OTHERS |= {"#": "a note", "*": "an equivalence"}
OTHER = re.compile(rf"[{''.join(OTHERS)}]\S*\s")
TRIGGER = re.compile(r"E\S*\s+[^\s:]+:(T\S+)")
RELATION = re.compile(r"R\S*\s+(\S+)\s+([^\s:]+):(\S+)\s+([^\s:]+):(\S+)")
PICKED = re.compile(r"\d{5}-row-\d+")  # a file of `select`, whose folder is its purpose
CONFIGURATION = "annotation.conf"

Link = tuple[str, str, str]  # the ids of a relation's two ends, and its label


def text_of(path: Path) -> Path:
    """Return the text of a document that is named by its .ann file. Any other path stays as it is."""
    return path.with_suffix(".txt") if path.suffix.lower() == ".ann" else path


def annotations_of(path: Path) -> Path | None:
    found = (path.with_suffix(ending) for ending in (".ann", ".ANN") if path.suffix.lower() in (".txt", ".ann"))
    return next((other for other in found if other.is_file()), None)


def _annotations(path: Path, encoding: str, links: bool) -> tuple[dict[str, Mention], list[Link], list[Remark]]:
    """Return the entities by their ids, any relations that are asked for, and a remark for everything else.

    The words that trigger an event are no entity.
    """
    triggers = {match[1] for line in read_lines(path, encoding) if (match := TRIGGER.match(line))}
    mentions, relations, remarks = dict[str, Mention](), list[Link](), list[Remark]()
    for number, line in enumerate(read_lines(path, encoding), 1):
        where, match = f"{path} line {number}", ENTITY.fullmatch(line.strip())
        if match and line.split()[0] in triggers:
            remarks.append(unread("the trigger of an event"))
        elif match:
            edges = list(map(int, re.findall(r"\d+", match[2])))
            name = line.split()[0] if line.split()[0] not in mentions else where
            mentions[name] = Mention(match[1], list(zip(edges[::2], edges[1::2], strict=True)), match[3], where)
        elif links and (match := RELATION.fullmatch(line.strip())):
            is_turned = (match[2].lower(), match[4].lower()) == ("arg2", "arg1")
            relations.append((match[5], match[3], match[1]) if is_turned else (match[3], match[5], match[1]))
        elif OTHER.match(line):
            remarks.append(unread(OTHERS[line[0]]))
        elif line.strip():
            raise TlkitError(
                f"{where}: {quoted(line.strip())} is not a BRAT line, such as T1, a tab, PER 0 4, a tab and the text."
            )
    return mentions, relations, remarks


def _related(text: str, placed: dict[str, list[Span]], relations: list[Link]) -> tuple[dict[str, Any], list[Remark]]:
    entities = {name: as_entity(x) for name, fragments in placed.items() for x in whole_entities(text, [fragments])[0]}
    whole = [(entities[head], entities[tail], x) for head, tail, x in relations if {head, tail} <= entities.keys()]
    remarks = [unread("a relation whose end is no entity")] * (len(relations) - len(whole))
    return {"entities": list(entities.values()), "links": as_links(whole)}, remarks


def read_document(path: Path, encoding: str, kind: LabelKind | None, unit: str | None = None) -> list[Example]:
    """Read a whole file as one text, with the entities of its .ann file if `kind` asks for them."""
    path = text_of(path)
    whole, annotations = read_whole(path, encoding), annotations_of(path)
    text = whole.removeprefix("\ufeff")
    row = Document(text=text)
    row.has_byte_order_mark = text != whole
    row.counting, fields = Counting(unit or Counting.unit, byte_order_mark=text != whole), {}
    if annotations:
        with suppress(*[] if kind else [TlkitError]):  # Without labels, it only tells how its tool counts.
            mentions, relations, others = _annotations(annotations, encoding, bool(kind and kind.links))
            row.counting, placed = place_mentions(
                text, [*mentions.values()], has_byte_order_mark=text != whole, unit=unit
            )
            if kind:
                marked, remarks = whole_entities(text, placed)
                fields = from_spans(kind, text, marked, str(annotations))
                related, loose = (
                    _related(text, dict(zip(mentions, placed, strict=True)), relations) if kind.links else ({}, [])
                )
                fields |= related | {"remarks": (*fields["remarks"], *remarks, *others, *loose)}
    if PICKED.fullmatch(path.stem):
        fields |= {"is_dev": path.parent.name == "dev", "is_picked": path.parent.name == "train"}
    return [Example(text, **fields, where=str(path), source=row)]


def write_brat(folder: Path, documents: Iterable[tuple[Example, Mapping[str, Any]]], known: Iterable[str] = ()) -> None:
    """Write each prediction beside its text, and the list of types that BRAT needs, with those that are `known`.

    A whole file keeps its name.
    """
    types, relations, taken = {"_".join(kind.split()) for kind in known}, set(), set()
    for number, (example, prediction) in enumerate(documents, 1):
        text, entities = of_prediction(prediction)
        row = example.source if isinstance(example.source, Document) else Document()
        name = f"{number:06}"
        if "id" in row:
            name = re.sub(r"[^\w-]", "_", row["id"])[:100] or name
        elif row:
            name = str(PurePosixPath(example.file or Path(example.where).name)).removesuffix(".txt")
        while name.casefold() in taken:
            name += f"-{number}"
        taken.add(name.casefold())
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.txt").write_text("\ufeff" * row.has_byte_order_mark + text, "utf-8", newline="")
        offsets, lines = row.counting.offsets(text), []
        for at, span in enumerate(entities, 1):
            parts = list(re.compile(r"\S(?:[^\r\n]*\S)?").finditer(text, span.start, span.end))
            places = ";".join(f"{offsets[part.start()]} {offsets[part.end()]}" for part in parts)
            types.add(kind := "_".join(span.type.split()))
            lines.append(f"T{at}\t{kind} {places}\t{' '.join(part[0] for part in parts)}\n")
        for at, x in enumerate(prediction.get("relations", ()), 1):
            relations.add(kind := "_".join(x["label"].split()))
            lines.append(f"R{at}\t{kind} Arg1:T{x['head'] + 1} Arg2:T{x['tail'] + 1}\t\n")
        (folder / f"{name}.ann").write_text("".join(lines), "utf-8", newline="")
    overlap = "<OVERLAP>\tArg1:<ENTITY>, Arg2:<ENTITY>, <OVL-TYPE>:<ANY>"
    between = [f"{kind}\tArg1:<ENTITY>, Arg2:<ENTITY>" for kind in sorted(relations)]
    sections = ["[entities]", *sorted(types), "[relations]", *between, overlap, "[events]", "[attributes]", ""]
    (folder / CONFIGURATION).write_text("\n".join(sections), "utf-8")
