"""Rows with a label for each word: plain labels, entity tags, or entities as spans of characters."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from tlkit.data.columns import GLINER, SPANS, SPERT, plain_name
from tlkit.data.entities import from_spans, from_tags, marked_in
from tlkit.data.examples import ROWS_IN_A_SAMPLE
from tlkit.data.tables.cells import as_class, as_text, listed, plain
from tlkit.data.tables.character_spans import marked_spans, utf16_lead, word_spans
from tlkit.data.tables.rows import Rows
from tlkit.data.tables.sheets import marks, purpose_column
from tlkit.data.tables.span_ends import check_ends, names_last_word
from tlkit.data.tagging.spellings import TagReader
from tlkit.data.tagging.tags import in_order
from tlkit.errors import TlkitError, quoted


class WordLabelRows(Rows):
    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        return self._with_labels(row, self.label, where)

    def _with_labels(self, row: dict[str, Any], column: str | None, where: str) -> dict[str, Any]:
        fields, cell = self.texts(row, where), listed(plain(row.get(column))) if column else None
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            return fields
        return fields | self._labelled(cell, fields["text"], fields.get("words"), where)

    def _labelled(self, cell: Any, text: str, words: list[str] | None, where: str) -> dict[str, Any]:
        items = cell.split() if isinstance(cell, str) else cell
        if isinstance(items, list) and words is None:
            spelled = listed(text)
            words = [as_text(word, where) for word in (spelled if isinstance(spelled, list) else text.split())]
        if words is None or not isinstance(items, list) or len(items) != len(words):
            expected = "a list of tags" if words is None else f"a list of {len(words)} tags"
            raise TlkitError(f"{where}: expected {expected}, one for each word, not {quoted(cell)}.")
        fields, tags = (
            {"text": " ".join(words), "words": words},
            [as_class(item, self.names, where) or "" for item in items],
        )
        return fields if tags and not any(tags) else fields | self._tags(tags, words, where)

    def _tags(self, tags: list[str], words: list[str], where: str) -> dict[str, Any]:
        if not all(tags):
            raise TlkitError(f"{where}: the word {quoted(words[tags.index('')])} has no label.")
        return {"label": tags}


class EntityRows(WordLabelRows):
    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        purpose = marks(row, self._purpose, where) if self._purpose and self.label else {}
        return self._entities(row, where) | purpose

    @cached_property
    def _purpose(self) -> str | None:
        return purpose_column(self.table)

    def _entities(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        if not self.roles.labels:
            return super().fields(row, where)
        layers = [self._with_labels(row, column, where) for column in self.roles.labels]
        marked = in_order({span for layer in layers if "label" in layer for span in marked_in(self.kind, layer)})
        texts = self.texts(row, where) | {"text": layers[0]["text"]}
        words = None if "offsets" in layers[0] else layers[0].get("words")
        return texts | {"words": words} | from_spans(self.kind, texts["text"], marked, where, words)

    def _labelled(self, cell: Any, text: str, words: list[str] | None, where: str) -> dict[str, Any]:
        cell = _ungrouped(cell)
        if not _are_spans(cell) or (
            words and not cell and plain_name(self.label or "") not in (*SPANS, GLINER[1], "label")
        ):
            return super()._labelled(cell, text, words, where)
        if words is None:
            marked = marked_spans(text, cell, where, lambda: self._counts_utf16, self._names_last_character)
            return from_spans(self.kind, text, marked, where)
        return from_spans(self.kind, text, word_spans(words, cell, where, self._names_last_word), where, words)

    def _tags(self, tags: list[str], words: list[str], where: str) -> dict[str, Any]:
        return from_tags(self.kind, words, [[self._read_tag(tag, where) for tag in tags]], where)

    def _cells(self) -> Iterator[tuple[str, dict[str, Any], Any]]:
        for where, row in self.table.rows():
            for column in self.roles.labels or [self.label or ""]:
                yield where, row, _ungrouped(listed(plain(row.get(column))))

    def _spans(self) -> Iterator[tuple[str, dict[str, Any], list[Any]]]:
        """Yield each row that has spans: its place, the fields of its text, and those spans."""
        return ((where, self.texts(row, where), x) for where, row, x in self._cells() if x and _are_spans(x))

    @cached_property
    def _read_tag(self) -> TagReader:
        def all_tags() -> Iterator[str]:
            for where, _, cell in self._cells():
                items = cell.split() if isinstance(cell, str) else cell if isinstance(cell, list) else []
                yield from (as_class(x, self.names, where) or "" for x in items if not isinstance(x, list | dict))

        return TagReader(all_tags, self.columns.tag_names)

    @cached_property
    def _names_last_word(self) -> bool:
        """Whether the end of a span of words is its last word, and not the one after that."""
        if self.columns.span_end or (plain_name(self.roles.text), plain_name(self.label or "")) == GLINER:
            return self.columns.span_end != "exclusive"
        if set(map(plain_name, self.table.columns)) >= SPERT:
            return False
        return names_last_word((where, x["words"], items) for where, x, items in self._spans() if "words" in x)

    @cached_property
    def _names_last_character(self) -> bool:
        if not self.columns.span_end:
            check_ends((where, x["text"], items) for where, x, items in islice(self._spans(), ROWS_IN_A_SAMPLE))
        return self.columns.span_end == "inclusive"

    @cached_property
    def _counts_utf16(self) -> bool:
        """Whether the file's spans count an emoji as two characters. The reading that fits its words better wins."""
        if self.columns.offsets:
            return self.columns.offsets == "utf-16"
        lead, first = 0, ""
        for where, fields, items in self._spans():
            if (own := utf16_lead(fields["text"], items, where)) is not None:
                lead, first = lead + own, first or where
        if not lead:
            raise TlkitError(
                f"{first}: an emoji or a rare character stands before a span, and tools count it as one character "
                "or as two. Pass --offsets code-points (Python, spaCy) or --offsets utf-16 (Doccano, browsers)."
            )
        return lead > 0


def _ungrouped(cell: Any) -> Any:
    """Return spaCy's groups of spans as one list. Any other cell stays as it is."""
    is_grouped = isinstance(cell, dict) and all(isinstance(group, list) for group in cell.values())
    return [span for group in cell.values() for span in group] if is_grouped else cell


def _are_spans(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(item, list | tuple | dict) for item in cell)
