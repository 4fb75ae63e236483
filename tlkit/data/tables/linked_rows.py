"""Rows with entities and the relations between them."""

import re
from functools import cached_property
from typing import Any

from tlkit.data.columns import Columns, Roles, plain_name, roles
from tlkit.data.examples import Example
from tlkit.data.label_kind import LabelKind
from tlkit.data.relations import MARK, as_entity, as_links, unmarked
from tlkit.data.tables.cells import as_class, as_text, listed, plain
from tlkit.data.tables.character_spans import marked_spans, word_spans
from tlkit.data.tables.word_rows import EntityRows
from tlkit.errors import TlkitError, quoted

# The names of a relation's two ends: SpERT's and tlkit's own, Prodigy's and Doccano's.
ENDS = (("head_span", "child_span"), ("head", "tail"), ("from_id", "to_id"))
DIRECTED = re.compile(r"(.*?)\s*(?:\(\s*e([12])\s*,\s*e[12]\s*\))?", re.I | re.DOTALL)
NO_RELATION = ("other", "norelation", "none", "na", "false", "o")
FORM = '{"head": 0, "tail": 1, "type": "works_for"}, where the numbers count the entities from 0'


class LinkedRows(EntityRows):
    @cached_property
    def _is_marked(self) -> bool:
        return any(isinstance(cell, str) and MARK.search(cell) for cell in self.table.first.values())

    @cached_property
    def _names_last_word(self) -> bool:
        """SpERT's spans leave out their end."""
        return self.columns.span_end == "inclusive"

    def find_roles(self, columns: Columns, labels: bool | None) -> Roles:
        kind = LabelKind(self.kind.rows, ("relation", "label", "type")) if self._is_marked else self.kind
        self._relations = next((x for x in self.table.columns if plain_name(x) == "relations"), None)
        return roles(self.table, kind, columns, labels=labels)

    @classmethod
    def from_input(cls, item: Any, kind: LabelKind, where: str) -> Example:
        if not isinstance(item, str):
            raise TlkitError(f'{where} is {quoted(item)}. Give a text, or {{"text": ..., "entities": [...]}}.')
        text, entities = unmarked(as_text(item, where), where) if MARK.search(item) else (as_text(item, where), None)
        return Example(text, entities=entities, where=where)

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        if self._is_marked:
            return self._marked(row, where)
        fields, items = super().fields(row, where), listed(plain(row.get(self.label or "")), mappings=True)
        relations = listed(plain(row.get(self._relations or "")), mappings=True)
        if not isinstance(items, list) or not all(isinstance(item, dict | list | tuple) for item in items):
            if relations:
                raise TlkitError(f"{where}: relations need a list of `entities`, as {FORM}.")
            return fields
        entities = [self._entity(item, fields, where) for item in items]
        if not isinstance(relations, list):
            return fields | {"entities": entities}
        by_id = {
            str(x["id"]): entity for x, entity in zip(items, entities, strict=True) if isinstance(x, dict) and "id" in x
        }
        links = [self._link(relation, entities, by_id, fields, where) for relation in relations]
        return fields | {"entities": entities, "links": as_links(links)}

    def _entity(self, item: Any, fields: dict[str, Any], where: str) -> dict[str, Any]:
        if fields.get("words") is None:
            (span,) = marked_spans(
                fields["text"], [item], where, lambda: self._counts_utf16, self._names_last_character
            )
        else:
            (span,) = word_spans(fields["words"], [item], where, self._names_last_word)
        return as_entity(span, item.get("concept") if isinstance(item, dict) else None)

    def _link(
        self, relation: Any, entities: list[Any], by_id: dict[str, Any], fields: dict[str, Any], where: str
    ) -> tuple[Any, Any, str]:
        if isinstance(relation, list | tuple) and len(relation) == 3:
            relation = dict(zip(("head", "tail", "type"), relation, strict=True))
        given = relation if isinstance(relation, dict) else {}
        names = next((names for names in ENDS if given.keys() >= set(names)), ())

        def end(name: str) -> Any:
            if isinstance(value := given[name], dict):
                return self._entity(value, fields, where)
            if name.endswith("_id") or isinstance(value, str):
                return by_id.get(str(value))
            return entities[int(value)] if value in range(len(entities)) else None

        ends, label = list(map(end, names)), as_class(given.get("type", given.get("label")), [], where)
        if not (ends and all(ends) and label):
            raise TlkitError(f"{where}: expected a relation such as {FORM}, not {quoted(relation, 100)}.")
        entities += [entity for entity in ends if entity not in entities]
        return ends[0], ends[1], label

    def _marked(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        """A label says its direction as Cause-Effect(e2,e1) does, and else goes from <e1> to <e2>."""
        text, entities = unmarked(self.texts(row, where)["text"], where)
        if (label := as_class(plain(row.get(self.label or "")), self.names, where)) is None:
            return {"text": text, "entities": entities}
        if label.isdecimal():
            raise TlkitError(f"{where}: the relation {label} is a number. Write its name, and Other for no relation.")
        name, first = DIRECTED.fullmatch(label).groups()  # type: ignore[union-attr]
        head, tail = entities[:: -1 if first == "2" else 1]
        links = [] if plain_name(name) in NO_RELATION else as_links([(head, tail, name)])
        return {"text": text, "entities": entities, "links": links}
