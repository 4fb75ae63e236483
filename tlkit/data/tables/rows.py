"""A table's rows as examples."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from tlkit.data.columns import DOCUMENTS, WORDS, Columns, Roles, plain_name, roles
from tlkit.data.examples import BY_WORD, Example, Shape, Split, Table
from tlkit.data.findings import Remark
from tlkit.data.tables.cells import as_class, as_classes, as_text, is_ticked, listed, plain
from tlkit.data.tables.character_spans import marked_spans, utf16_lead, words_and_entities
from tlkit.data.tables.numbers import MARKS, as_number, decimal_marks
from tlkit.data.tags import checked_tag, iob2, spans
from tlkit.errors import TlkitError, quoted

REJOINED = Remark("spill", "the text runs on into columns that have no name; those cells are joined back to it.")


def passage_group(passage: str) -> str:
    return " ".join(["passage", *passage.casefold().split()])


class Rows:
    """`labels` is True where they are needed, False where they are not read, and None where they may be absent."""

    def __init__(self, table: Table, shape: Shape, columns: Columns, labels: bool | None) -> None:
        self.table, self.shape, self.separator = table, shape, columns.label_separator
        self.roles = self.find_roles(columns, labels)
        self.label, self.offsets = self.roles.label, columns.offsets
        # A usual name marks documents only where they give context, but it keeps rows together for every task.
        self.group = self.roles.document or next((x for x in table.columns if plain_name(x) in DOCUMENTS), None)
        self.names = self.roles.one_hot or table.class_names.get(self.label or "", [])
        self.holds_words = plain_name(self.roles.text) in WORDS
        self.marks = {MARKS[columns.decimal]} if columns.decimal else set()
        if shape == "number" and self.label and not self.marks:
            self.marks = decimal_marks(row.get(self.label) for _, row in table.rows())

    def find_roles(self, columns: Columns, labels: bool | None) -> Roles:
        return roles(self.table, self.shape, columns, labels=labels)

    def split(self) -> Split:
        return Split(self.table.name, self.read, f"{self.table.format}, {self.roles}", self.names, self.table.left_out)

    def read(self) -> Iterator[Example]:
        document, previous = 0, None
        for where, row in self.table.rows():
            remarks = getattr(row, "remarks", ())
            if spill := getattr(row, "spill", ""):
                last = self.table.columns[-1]
                if last not in (self.roles.text, self.roles.pair):
                    quoting = f", or put quotes around a text that holds {spill[0]!r}"
                    raise TlkitError(
                        f"{where} has cells after {quoted(last)} in columns that have no name. Name those "
                        f"columns{'' if self.table.format.startswith('XLSX') else quoting}."
                    )
                row[last], remarks = as_text(row[last], where) + spill, (REJOINED,)
            fields = self.fields(row, where)
            fields["remarks"] = remarks + fields.get("remarks", ())
            if self.roles.document and (name := as_class(plain(row.get(self.roles.document)), [], where)):
                document += name != previous
                fields["document"], previous = document, name
            if self.group and (value := as_class(plain(row.get(self.group)), [], where)):
                fields["groups"] = (*fields.get("groups", ()), f"document {value}")
            yield Example(**fields, where=where, source=row)

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        """Of the row's example."""
        fields = self._texts(row, where)
        if self.shape in BY_WORD and self.label:
            fields |= self._word_labels(listed(plain(row.get(self.label))), fields, where)
        elif self.label or self.roles.one_hot:
            fields["label"] = self._label(row, where)
        return fields

    @staticmethod
    def cell(row: dict[str, Any], column: str | None, where: str) -> Any:
        if (cell := row.get(column or "")) is None:
            raise TlkitError(f"{where}: {quoted(column)} is missing. Give it a text, even an empty one.")
        return plain(cell)

    def _texts(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        first = self.cell(row, self.roles.text, where)
        pair = as_text(self.cell(row, self.roles.pair, where), where) if self.roles.pair else None
        if isinstance(first, str) and self.holds_words:
            first = spelled if isinstance(spelled := listed(first), list) else first.split()
        if not isinstance(first, list):
            return {"text": as_text(first, where), "pair": pair}
        words = [as_text(word, where) for word in first]
        return {"text": " ".join(words), "pair": pair, "words": words}

    def _label(self, row: dict[str, Any], where: str) -> Any:
        if self.roles.one_hot:
            return [name for name in self.roles.one_hot if is_ticked(plain(row.get(name)), name, where)]
        cell = plain(row.get(self.label or ""))
        if self.shape == "target":
            return None if cell is None else as_text(cell, where).strip() or None
        if self.shape == "number":
            blank = cell is None or (isinstance(cell, str) and not cell.strip())
            return None if blank else as_number(cell, self.marks, where)
        cell = cell["choices"] if isinstance(cell, dict) and "choices" in cell else listed(cell)
        if self.shape == "classes":
            return as_classes(cell, self.names, self.separator, where)
        return as_class(cell, self.names, where)

    @cached_property
    def _counts_utf16(self) -> bool:
        """Whether the file's spans count an emoji as two characters. The reading that fits its words better wins."""
        if self.offsets:
            return self.offsets == "utf-16"
        lead, first = 0, ""
        for where, row in self.table.rows():
            text, items = plain(row.get(self.roles.text)), listed(plain(row.get(self.label or "")))
            if (
                isinstance(text, str)
                and isinstance(items, list)
                and (own := utf16_lead(text, items, where)) is not None
            ):
                lead, first = lead + own, first or where
        if not lead:
            raise TlkitError(
                f"{first}: an emoji or a rare character stands before a span, and tools count it as one character "
                "or as two. Pass --offsets code-points (Python, spaCy) or --offsets utf-16 (Doccano, browsers)."
            )
        return lead > 0

    def _word_labels(self, cell: Any, fields: dict[str, Any], where: str) -> dict[str, Any]:
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            return {}
        items, words = cell.split() if isinstance(cell, str) else cell, fields.get("words")
        if isinstance(items, list) and words is None:
            if self.shape == "tags" and all(isinstance(item, list | tuple | dict) for item in items):
                marked = marked_spans(fields["text"], items, where, lambda: self._counts_utf16)
                words, entities, remarks = words_and_entities(fields["text"], marked, where)
                offsets = {
                    (x.start, x.end): (exact.start, exact.end) for x, exact in zip(entities, marked, strict=True)
                }
                return {"words": words, "label": iob2(entities, len(words)), "remarks": remarks, "offsets": offsets}
            words = spelled if isinstance(spelled := listed(fields["text"]), list) else fields["text"].split()
            words = [as_text(word, where) for word in words]
        if words is None or not isinstance(items, list) or len(items) != len(words):
            expected = "a list of tags" if words is None else f"a list of {len(words)} tags"
            raise TlkitError(f"{where}: expected {expected}, one for each word, not {quoted(cell)}.")
        found = {"text": " ".join(words), "words": words}
        tags = [as_class(item, self.names, where) or "" for item in items]
        if tags and not any(tags):
            return found
        if self.shape == "tags":
            written = [checked_tag(tag, where) for tag in tags]
            return {**found, "label": iob2(spans(written), len(written)), "written": written}
        if not all(tags):
            raise TlkitError(f"{where}: the word {quoted(words[tags.index('')])} has no label.")
        return {**found, "label": tags}
