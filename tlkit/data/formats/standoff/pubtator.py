"""PubTator: the lines ID|t|TITLE and ID|a|ABSTRACT, and then a line for each entity. One character parts the two."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from tlkit.data.accounting import unread
from tlkit.data.entities import from_spans
from tlkit.data.examples import Example
from tlkit.data.formats.lines import read_lines
from tlkit.data.formats.standoff.counting import Counting, Document, Mention, place_mentions
from tlkit.data.label_kind import LabelKind
from tlkit.data.relations import as_entity
from tlkit.data.tagging.tags import Span, in_order
from tlkit.errors import TlkitError, quoted

PASSAGE = re.compile(r"([^|\t\n]+)\|([a-z]\w*)\|(.*)")
TITLE = re.compile(r"[^|\s]+\|t\|")
ENTITY = re.compile(r"[^\t]+\t(\d{1,12})\t(\d{1,12})\t([^\t]*)\t([^\t]*\S[^\t]*)(\t.*)?")
NO_CONCEPT = ("-", "-1")
RELATION = re.compile(r"[^\t]+\t[^\t\d][^\t]*\t.+")


def read_pubtator(path: Path, encoding: str, kind: LabelKind | None, unit: str | None = None) -> Iterator[Example]:
    """Yield each article as one text, with its entities if `kind` asks for them."""
    for name, lines in _articles(path, encoding):
        passages, mentions, concepts, relations, others = [], [], [], [], []
        links = bool(kind and kind.links)
        for where, line in lines:
            if match := PASSAGE.fullmatch(line):
                passages.append((match[2], match[3]))
            elif passages and (match := ENTITY.fullmatch(line)):
                mentions.append(Mention(match[4].strip(), [(int(match[1]), int(match[2]))], match[3], where))
                concepts.append(re.findall(r"[^|,;\s]+", (match[5] or "\t").split("\t")[1]))
                others += [unread("a concept id")] * bool((match[5] or "").strip("\t -") and not links)
            elif not passages:
                raise TlkitError(f"{where}: the article {quoted(name)} has no title. It begins with a line ID|t|TITLE.")
            elif RELATION.fullmatch(line) and links and len(cells := line.split("\t")) >= 4:
                relations.append((cells[2].strip(), cells[3].strip(), cells[1].strip()))
            elif RELATION.fullmatch(line):
                others.append(unread("a relation"))
            else:
                raise TlkitError(
                    f"{where}: {quoted(line)} is not a PubTator line. An entity has an id, a start, an end, its text "
                    "and its type, between tabs."
                )
        text, fields = " ".join(passage for _, passage in passages), {}
        row = Document(id=name, text=text)
        row.passages, row.counting = [(part, len(x)) for part, x in passages], Counting(unit or Counting.unit)
        with suppress(*[] if kind else [TlkitError]):  # Without labels, they only tell how their tool counts.
            row.counting, placed = place_mentions(text, mentions, unit=unit)
            if kind:
                fields = from_spans(kind, text, in_order({span for (span,) in placed}), lines[0][0])
                if links:
                    entities = [
                        as_entity(span, concept)
                        for (span,), own in zip(placed, concepts, strict=True)
                        for concept in [x for x in own if x not in NO_CONCEPT] or [""]
                    ]
                    fields |= {"entities": entities, "links": list(map(list, sorted(set(relations))))}
                fields["remarks"] += tuple(others)
        yield Example(text, **fields, where=lines[0][0], source=row)


def _articles(path: Path, encoding: str) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """A title begins an article, even with the id of the one before."""
    titles = 0

    def article(item: tuple[str, str]) -> tuple[int, str]:
        nonlocal titles
        titles += bool(TITLE.match(item[1]))
        return titles, re.split(r"[|\t]| (?=\d+ \d+ )", item[1], maxsplit=1)[0].strip()

    lines = (
        (f"{path} line {n}", x.removesuffix("\n")) for n, x in enumerate(read_lines(path, encoding), 1) if x.strip()
    )
    return ((name, list(own)) for (_, name), own in groupby(lines, article))


def write_pubtator(path: Path, documents: Iterable[tuple[Example, str, list[Span]]]) -> None:
    """A text from any other format has its first line as the title. Tabs and line breaks become spaces."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, (example, text, entities) in enumerate(documents, 1):
            row = example.source if isinstance(example.source, Document) else Document()
            given = row.get("id") or (example.file if row else None) or number
            name, title = re.sub(r"[|\s]", "_", str(given)), len(text.partition("\n")[0])
            offsets = (row.counting if row.passages else Counting()).offsets(text)
            text, start = re.sub(r"[\r\n]" if row.passages else r"[\t\r\n]", " ", text), 0
            for part, length in row.passages or [("t", title), ("a", len(text))]:
                file.write(f"{name}|{part}|{text[start : start + length]}\n")
                start += length + 1
            for kind, start, end in entities:
                mention, kind = (re.sub(r"[\t\r\n]", " ", x) for x in (text[start:end], kind))
                file.write(f"{name}\t{offsets[start]}\t{offsets[end]}\t{mention}\t{kind}\t-\n")
            file.write("\n")
