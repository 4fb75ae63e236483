"""Judgements, which name queries and documents by their ids, as BEIR and TREC publish them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.data.columns import Columns, Roles
from tlkit.data.examples import Example, Split
from tlkit.data.findings import Findings
from tlkit.data.formats.file import extension
from tlkit.data.formats.lines import first_line, read_lines
from tlkit.data.label_kind import LabelKind
from tlkit.data.reader import Reader
from tlkit.data.retrieval.documents import DOCUMENT_IDS, QUERY_IDS, first_named, places_by_id
from tlkit.data.retrieval.judged import Judged
from tlkit.data.tables.cells import as_class, plain
from tlkit.data.tables.numbers import as_number
from tlkit.data.tables.rows import Rows
from tlkit.errors import TlkitError, listing, quoted

GRADES = ("score", "relevance", "rel", "grade", "label", "relevant")
LINE = re.compile(r"\s*(\S+)\s+(?:\S+\s+)?(\S+)\s+(-?\d+(?:\.\d+)?)\s*")  # TREC's has a second field that nothing reads


class JudgementRows(Rows):
    def find_roles(self, columns: Columns, labels: bool | None) -> Roles:
        query = first_named(self.table, (*QUERY_IDS, "query", "topic"))
        document = first_named(self.table, (*DOCUMENT_IDS, "document", "doc"))
        if not query or not document:
            raise TlkitError(
                f"{self.table.name} has the columns {listing(self.table.columns)}. With --queries it should hold "
                "judgements: the columns query-id, corpus-id and score, or TREC's lines such as `7 0 doc12 1`."
            )
        return Roles(query, document, first_named(self.table, GRADES))

    def split(self) -> Split:
        return Split(self.table.name, self.read, f"judgements in {self.table.format}")

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        query, document = (as_class(plain(row.get(x or "")), [], where) for x in (self.roles.text, self.roles.pair))
        grade = as_number(row.get(self.label), set(), where) if self.label else 1
        return {"text": query or "", "pair": document or "", "label": grade}


def has_trec_lines(source: Any, encoding: str) -> bool:
    is_text = is_path(source) and Path(source).is_file() and extension(Path(source)) not in (".xlsx", ".parquet")
    return is_text and "," not in (line := first_line(Path(source), encoding)[:1000]) and bool(LINE.fullmatch(line))


def _judgements(source: Any, encoding: str) -> Split:
    """Return examples with a query's id as their text, a document's as their pair, and the grade as their label."""
    if not has_trec_lines(source, encoding):
        return Reader(LabelKind(JudgementRows, ()), encoding=encoding).read(source, labels=True, name="the judgements")

    def read() -> Iterator[Example]:
        for number, line in enumerate(read_lines(Path(source), encoding), 1):
            if match := len(line) < 1000 and LINE.fullmatch(line):
                yield Example(match[1], match[2], label=float(match[3]), where=f"{source} line {number}")
            elif line.strip():
                raise TlkitError(f"{source} line {number}: expected a judgement such as `7 0 doc12 1`.")

    return Split(str(source), read, "TREC's judgements")


def read_judgements(source: Any, queries: Split, documents: Split, encoding: str) -> Judged:
    """Keep the queries that are judged. As in trec_eval, what can't be found counts against every system."""
    judgements, findings = _judgements(source, encoding), Findings()
    asked, known = places_by_id(queries), places_by_id(documents)
    grades, places, found = defaultdict[str, dict[str, float]](dict), dict[str, str](), 0
    for row in judgements:
        query, document, grade = row.text, str(row.pair), max(0, int(row.label) if row.label % 1 == 0 else row.label)
        if query not in asked:
            raise TlkitError(f"{row.where}: {queries.name} has no query {quoted(query)}, only {listing(asked, 3)}.")
        if grades[query].setdefault(document, grade) != grade:
            raise TlkitError(f"{row.where}: {quoted(document)} has a second grade for {quoted(query)}. Keep one.")
        places.setdefault(query, row.where)
        found += bool(grade) and document in known
        if grade and document not in known:
            findings.add("absent", f"{documents.name} has no {quoted(document)}, so it counts as missed.", row.where)
    if not found:
        raise TlkitError(
            f"{judgements.name} marks no document of {documents.name} as relevant. Its ids are {listing(known, 3)}. "
            "If those are not meant, name their column with --id-column."
        )
    for query in (query for query, own in grades.items() if not any(own.values())):
        findings.add("no_answer", f"the query {quoted(query)} has no relevant document, so it scores 0.", places[query])
    judged = [replace(x, label=grades[str(x.id)], source=None) for x in queries if x.id in grades]
    found_as = f"{judgements.description}, of {len(known):,} documents in {documents.public_name}"
    left_out = [*documents.left_out, *findings.values()]
    return Judged(judgements.name, lambda: judged, found_as, left_out=left_out, documents=documents, has_corpus=True)
