"""A table of texts that belong together: pairs, triplets, scored pairs, or texts with classes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from tlkit.data.columns import CLASS_COLUMNS, ID, PAIRS, TEXTS, Columns, Roles, chosen_column, plain_name
from tlkit.data.examples import Example, Split, Table
from tlkit.data.findings import Finding, Findings
from tlkit.data.formats.squad import read_questions
from tlkit.data.label_kind import LabelKind
from tlkit.data.retrieval.documents import DOCUMENT_IDS, first_named, places_by_id, refuse_lacking_header, text_id
from tlkit.data.retrieval.judged import Judged
from tlkit.data.retrieval.judgements import GRADES
from tlkit.data.tables.cells import as_class, as_text, listed, plain
from tlkit.data.tables.numbers import MARKS, as_number, decimal_marks
from tlkit.data.tables.rows import Rows
from tlkit.errors import TlkitError, listing, quoted

QUERIES = ("query", "question", "anchor", "queries", "q")
ANSWERS: tuple[str, ...] = (
    "positive",
    "pos",
    "positives",
    "passage",
    "document",
    "context",
    "answer",
    "answers",
    "response",
    "doc",
)
ANSWERS += ("relevant", "sentence", "text", "a", *DOCUMENT_IDS, "docids", "answerid")
MORE_PAIRS = [("sent0", "sent1"), ("sent1", "sent2"), ("sentencea", "sentenceb"), ("source", "target")]
NEGATIVES = re.compile(r"(hard)?neg(ative)?s?\d*")
SCORES = ("score", "similarity", "relatednessscore", "isduplicate", "goldlabel", *GRADES, "quality", "labels")
CLASSES = (*CLASS_COLUMNS, "intent", "topic", "cluster", "group")
ALIKE = dict.fromkeys(("yes", "true", "duplicate", "equivalent", "paraphrase", "relevant", "entailment"), 1)
ALIKE |= {f"not{word}": 0 for word in ALIKE} | dict.fromkeys(("no", "false", "irrelevant", "contradiction"), 0)
NEITHER = ("neutral", "")  # as NLI's sets mark a pair that is no answer and no mistake


class PairRows(Rows):
    """Gives each row's first text, and as its label all else that the row says."""

    read_json = staticmethod(read_questions)

    @classmethod
    def flatten(cls, table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
        return table

    def __init__(self, table: Table, kind: LabelKind, columns: Columns, labels: bool | None) -> None:
        super().__init__(table, kind, columns, labels)
        if self.group in (self.roles.pair, *self.negatives):  # A doc_id that is the answer is not the query's document.
            self.group = None

    def find_roles(self, columns: Columns, labels: bool | None) -> Roles:
        table = self.table
        text, pair, label = (
            chosen_column(table, getattr(columns, role), f"--{role}-column") for role in ("text", "pair", "label")
        )
        usual = [column for column in table.columns if NEGATIVES.fullmatch(plain_name(column))]
        self.negatives = [chosen_column(table, name, "--negative-column") for name in columns.negatives] or usual
        taken, named = (text, pair, label, *self.negatives), {plain_name(column): column for column in table.columns}
        if not (text or pair):
            both = ((named[x], named[y]) for x, y in [*PAIRS, *MORE_PAIRS] if x in named and y in named)
            text, pair = next((x for x in both if label not in x), (None, None))
        text = text or table.text or first_named(table, QUERIES, taken)
        pair = pair or (text and first_named(table, ANSWERS, (*taken, text)))
        text = text or first_named(table, tuple(TEXTS), taken)
        label = label or table.label or first_named(table, SCORES if pair else CLASSES, (*taken, text, pair))
        rest = [x for x in table.columns if x not in (text, pair, label, *self.negatives) and not ID.search(x)]
        if not label and len(rest) == [text, pair].count(None) and all(map(self._holds_sentences, rest)):
            refuse_lacking_header(table, rest, "--text-column 1 --pair-column 2")
            text, pair = text or rest.pop(0), pair or rest.pop(0)
        if not text or not (pair or label):
            raise TlkitError(
                f"{table.name} has the columns {listing(table.columns)}. Name those of a query and its answer with "
                "--text-column and --pair-column, or of a text and its class with --text-column and --label-column. "
                "Texts with neither are a --corpus."
            )
        return Roles(text, pair, label)

    def _holds_sentences(self, column: str) -> bool:
        """Classes are short, or recur."""
        cells = [str(row.get(column)) for row in self.table.sample]
        return 2 * sum(" " in cell or not cell.isascii() for cell in set(cells)) > len(cells)

    def split(self) -> Split:
        negatives = f", negatives {listing(self.negatives)}" * bool(self.negatives)
        description = f"{self.table.format}, {self.roles}{negatives}"
        return Split(self.table.name, self.read, description, left_out=self.table.left_out)

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        def texts(column: str | None) -> list[str]:
            items = cell if isinstance(cell := listed(plain(row.get(column or ""))), list) else [cell]
            cells = (int(x) if isinstance(x, float) and x % 1 == 0 else x for x in items if x is not None)
            return [text for x in cells if (text := as_text(x, where).strip())]

        said = {"roles": self.roles, "answers": texts(self.roles.pair)}
        said |= {"negatives": [text for column in self.negatives for text in texts(column)]}
        said |= {"label": as_class(plain(row.get(self.label)), self.names, where) if self.label else None}
        return {"text": as_text(self.cell(row, self.roles.text, where), where), "label": said}


PAIRED = LabelKind(PairRows, ())


def read_pairs(table: Split, corpus: Split | None, names: Mapping[str, str], decimal: str | None) -> Split:
    """Return scored pairs as they are, and anything else as `Judged` queries. `names` renames the labels."""
    rows, findings = [], Findings()
    for row in table:
        if not isinstance(said := row.label, dict):
            raise TlkitError(f"{table.name} was read as {table.description}, which has no pairs. Pass it as --corpus.")
        roles, said["label"] = said["roles"], names.get(said["label"], said["label"])
        for remark in row.remarks:
            findings.add(*remark, row.where)
        if row.text.strip() and (said["answers"] or not roles.pair) and (said["label"] or not roles.label):
            rows.append(row.without_source())
        else:
            findings.add("blank", "a text or the label is blank, so the row is left out.", row.where)
    if not rows:
        raise TlkitError(" ".join([f"{table.name} has no whole rows.", *map(str, findings.values())]))
    if len({(bool((roles := row.label["roles"]).pair), bool(roles.label)) for row in rows}) > 1:
        raise TlkitError(f"The files of {table.name} have different kinds of rows. Train on one kind at a time.")
    if not roles.pair:
        split: Split = _by_class(table, rows)
    else:
        grades = _grades(rows, decimal, findings) if roles.label else [1] * len(rows)
        graded = [(row, grade) for row, grade in zip(rows, grades, strict=True) if grade is not None]
        is_nli = any(plain_name(row.label["label"] or "") == "entailment" for row in rows)
        is_asked = plain_name(roles.text) in QUERIES and all(grade % 1 == 0 for _, grade in graded)
        if is_nli or is_asked or not roles.label:
            split = _judged(table, graded, corpus, findings)
        else:
            split = _scored(table, graded)
    return replace(split, left_out=[*table.left_out, *findings.values()])


def _grades(rows: list[Example], decimal: str | None, findings: Findings) -> list[float | None]:
    cells = [row.label["label"] for row in rows]
    marks, grades = {MARKS[decimal]} if decimal else decimal_marks(cells), list[float | None]()
    for row, cell in zip(rows, cells, strict=True):
        if (word := plain_name(cell)) in NEITHER:
            findings.add("neutral", "the pair is neither alike nor unlike, so it is left out.", row.where)
        elif word not in ALIKE and (plain_name(row.label["roles"].text) == "premise" or word.isalpha()):
            raise TlkitError(
                f"{row.where}: the label {quoted(cell)} does not say how alike the two texts are. Rename the labels "
                "to numbers or words that do, as in --label-map 0=entailment 1=neutral 2=contradiction."
            )
        grades.append(None if word in NEITHER else ALIKE[word] if word in ALIKE else as_number(cell, marks, row.where))
    return grades


def _scored(table: Split, graded: list[tuple[Example, float]]) -> Split:
    pairs = [
        replace(row, pair=x, label=float(grade), remarks=()) for row, grade in graded for x in row.label["answers"]
    ]
    pairs = [replace(x, groups=(*x.groups, _either_way(x.text, str(x.pair)))) for x in pairs]
    if len({pair.label for pair in pairs}) < 2:
        raise TlkitError(f"Every pair of {table.name} has the same score. If all are alike, remove that column.")
    return Split(table.name, lambda: pairs, f"scored pairs; {table.description}")


def _either_way(first: str, second: str) -> str:
    """Name a pair, so that it is never trained on one way round and scored the other."""
    return " ".join(sorted(map(text_id, (first, second))))


def _by_class(table: Split, rows: list[Example]) -> Judged:
    classes = defaultdict[str, dict[str, Example]](dict)
    for row in rows:
        classes[row.label["label"]].setdefault(id := text_id(row.text), Example(row.text, id=id, where=row.where))
    if len(classes) < 2:
        raise TlkitError(f"Every text of {table.name} has the class {listing(classes)}, so none can be told apart.")
    documents = [replace(text, label=name) for name, own in classes.items() for text in own.values()]
    queries = [replace(document, label={document.label: 1}) for document in documents]
    found_as = f"{len(classes):,} classes; {table.description}"
    return Judged(
        table.name, lambda: queries, found_as, documents=Split(table.name, lambda: documents), has_classes=True
    )


def _corpus_ids(corpus: Split | None, rows: list[Example]) -> dict[str, str]:
    """Map each answer that the corpus holds to its id there. If most answers are ids, all must be."""
    cells = {cell: row.where for row in rows for cell in row.label["answers"] + row.label["negatives"]}
    known = places_by_id(corpus) if corpus else {}
    as_ids = {cell: id for cell in cells if (id := cell if cell in known else cell.removesuffix(".0")) in known}
    if len(as_ids) == len(cells):
        return as_ids
    is_named = plain_name(rows[0].label["roles"].pair).endswith(("id", "ids", "docno"))
    if is_named or 2 * len(as_ids) > len(cells) or all(cell.removesuffix(".0").isdecimal() for cell in cells):
        cell = next(cell for cell in cells if cell not in as_ids)
        cause = (
            f"{corpus.name} has no document {quoted(cell)}" if corpus else "the answers are ids, which need --corpus"
        )
        raise TlkitError(f"{cells[cell]}: {cause}.")
    wanted, ids = {text_id(cell) for cell in cells}, dict[str, str]()
    for document in corpus or ():  # An answer may lack the title that its document has.
        parts = document.source.values() if isinstance(document.source, dict) else ()
        texts = [document.text, *(x for x in parts if isinstance(x, str) and x.strip() and document.text.endswith(x))]
        for key in wanted.intersection(map(text_id, texts)):
            ids.setdefault(key, str(document.id))
    return {cell: ids[key] for cell in cells if (key := text_id(cell)) in ids}


def _judged(table: Split, graded: list[tuple[Example, float]], corpus: Split | None, findings: Findings) -> Judged:
    ids = _corpus_ids(corpus, [row for row, _ in graded]) if graded else {}
    queries, own, groups = dict[str, Example](), dict[str, Example](), defaultdict[str, set[str]](set)
    for row, grade in graded:
        query = queries.setdefault(id := text_id(row.text), Example(row.text, label={}, id=id, where=row.where))
        groups[id].update(row.groups, (_either_way(row.text, text) for text in row.label["answers"] if text not in ids))
        for texts, given in ((row.label["answers"], max(0, int(grade))), (row.label["negatives"], 0)):
            for text in texts:
                name = ids.get(text) or str(own.setdefault(x := text_id(text), Example(text, id=x, where=row.where)).id)
                query.label[name] = max(given, query.label.get(name, 0))
    for query in (query for query in queries.values() if not any(query.label.values())):
        findings.add("no_answer", "the query has no right answer, so it is left out.", query.where)
    if not (
        kept := [replace(x, groups=tuple(sorted(groups[id]))) for id, x in queries.items() if any(x.label.values())]
    ):
        raise TlkitError(f"No query of {table.name} has a right answer. Those have a label above 0.")
    if corpus and own:
        message = f"the answer is no document of {corpus.name}, so it is added to them."
        findings["added"] = Finding("added", message, [x.where for x in own.values()][:3], len(own))

    def documents() -> Iterator[Example]:
        return chain(corpus or (), own.values())

    found = Split(corpus.name if corpus else table.name, documents)
    found_as = f"queries with their answers; {table.description}"
    return Judged(table.name, lambda: kept, found_as, documents=found, has_corpus=corpus is not None)
