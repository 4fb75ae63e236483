"""A table's rows as examples."""

from collections.abc import Iterable, Iterator
from typing import Any

from tlkit.data.columns import DOCUMENTS, WORDS, Columns, Roles, plain_name, roles
from tlkit.data.examples import Example, Split, Table
from tlkit.data.findings import Remark
from tlkit.data.formats.json_files import read_json
from tlkit.data.formats.tools.exports import flattened
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import as_class, as_text, listed, plain
from tlkit.data.tables.other_labels import other_labels
from tlkit.errors import TlkitError, quoted

REJOINED = Remark("spill", "the text runs on into columns that have no name; those cells are joined back to it.")


def passage_group(passage: str) -> str:
    return " ".join(["passage", *passage.casefold().split()])


class Rows:
    """Turns the rows of a table into examples. Each kind of label has a subclass.

    `labels` is True where they are needed, False where they are not read, and None where they may be absent.
    """

    read_json = staticmethod(read_json)

    def __init__(self, table: Table, kind: LabelKind, columns: Columns, labels: bool | None) -> None:
        self.table, self.kind, self.columns = table, kind, columns
        self.roles = self.find_roles(columns, labels)
        self.label = self.roles.label
        # A usual name marks documents only where they give context, but it keeps rows together for every task.
        self.group = self.roles.document or next((x for x in table.columns if plain_name(x) in DOCUMENTS), None)
        self.names = (self.roles.labels if kind.several else []) or table.class_names.get(self.label or "", [])
        self.holds_words = plain_name(self.roles.text) in WORDS

    @classmethod
    def flatten(cls, table: Table, kind: LabelKind, columns: Columns, *, labels: bool) -> Table:
        """Bring a nested layout, such as an annotation tool's, into plain columns."""
        return table if kind.needs_table else flattened(table, kind, columns, labels=labels)

    @classmethod
    def from_input(cls, item: Any, kind: LabelKind, where: str) -> Example:
        """Make an example of an input that was given directly: a text, a pair of texts, or a list of words."""
        if isinstance(item, str):
            return Example(as_text(item, where), where=where)
        if isinstance(item, bytes) or not isinstance(item, Iterable):
            raise TlkitError(f"{where} is {quoted(item)}, not a text.")
        parts = [as_text(part, where) for part in item]
        if kind.takes_words:
            return Example(" ".join(parts), words=parts, where=where)
        if len(parts) != 2:
            raise TlkitError(f"{where} is a list of {len(parts)}. Give a text, or a pair of two texts.")
        return Example(parts[0], pair=parts[1], where=where)

    def find_roles(self, columns: Columns, labels: bool | None) -> Roles:
        return roles(self.table, self.kind, columns, labels=labels)

    def split(self) -> Split:
        table = self.table
        others = other_labels(table, self.kind, self.roles) if self.label and not self.columns.label else []
        return Split(table.name, self.read, f"{table.format}, {self.roles}", self.names, [*table.left_out, *others])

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
        """Return the fields of the row's example."""
        label = {"label": self.parse_label(plain(row.get(self.label)), where)} if self.label else {}
        return self.texts(row, where) | label

    def parse_label(self, cell: Any, where: str) -> Any:
        """Turn the cell of the label's column into a label, or into None if the row has none."""
        return cell

    @staticmethod
    def cell(row: dict[str, Any], column: str | None, where: str) -> Any:
        if (cell := row.get(column or "")) is None:
            raise TlkitError(f"{where}: {quoted(column)} is missing. Give it a text, even an empty one.")
        return plain(cell)

    def texts(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        first = self.cell(row, self.roles.text, where)
        pair = as_text(self.cell(row, self.roles.pair, where), where) if self.roles.pair else None
        if isinstance(first, str) and self.holds_words:
            first = spelled if isinstance(spelled := listed(first), list) else first.split()
        if not isinstance(first, list):
            return {"text": as_text(first, where), "pair": pair}
        words = [as_text(word, where) for word in first]
        return {"text": " ".join(words), "pair": pair, "words": words}
