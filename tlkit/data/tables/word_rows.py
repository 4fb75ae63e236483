"""Rows with a label for each word: plain labels, entity tags, or entities as spans of characters."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from tlkit.data.columns import SPANS, plain_name
from tlkit.data.entities import from_spans, from_tags
from tlkit.data.tables.cells import as_class, as_text, listed, plain
from tlkit.data.tables.character_spans import marked_spans, utf16_lead, word_spans
from tlkit.data.tables.rows import Rows
from tlkit.data.tag_spellings import TagReader
from tlkit.errors import TlkitError, quoted


class WordLabelRows(Rows):
    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        fields, cell = self.texts(row, where), listed(plain(row.get(self.label))) if self.label else None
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
    def _labelled(self, cell: Any, text: str, words: list[str] | None, where: str) -> dict[str, Any]:
        if isinstance(cell, dict) and all(isinstance(group, list) for group in cell.values()):  # spaCy's span groups
            cell = [span for group in cell.values() for span in group]
        if not isinstance(cell, list) or not all(isinstance(x, list | tuple | dict) for x in cell):
            return super()._labelled(cell, text, words, where)
        if words is None:
            return from_spans(self.kind, text, marked_spans(text, cell, where, lambda: self._counts_utf16), where)
        if not cell and plain_name(self.label or "") not in SPANS:
            return super()._labelled(cell, text, words, where)
        return from_spans(self.kind, text, word_spans(words, cell, where), where, words)

    def _tags(self, tags: list[str], words: list[str], where: str) -> dict[str, Any]:
        return from_tags(self.kind, words, [[self._read_tag(tag, where) for tag in tags]])

    @cached_property
    def _read_tag(self) -> TagReader:
        def all_tags() -> Iterator[str]:
            for where, row in self.table.rows():
                cell = listed(plain(row.get(self.label or "")))
                items = cell.split() if isinstance(cell, str) else cell if isinstance(cell, list) else []
                yield from (as_class(x, self.names, where) or "" for x in items if not isinstance(x, list | dict))

        return TagReader(all_tags)

    @cached_property
    def _counts_utf16(self) -> bool:
        """Whether the file's spans count an emoji as two characters. The reading that fits its words better wins."""
        if self.columns.offsets:
            return self.columns.offsets == "utf-16"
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
