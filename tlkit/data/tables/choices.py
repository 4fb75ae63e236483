"""Rows with several choices, of which one is right."""

import re
from collections import Counter
from dataclasses import replace
from string import ascii_lowercase
from typing import Any

from tlkit.data import limits
from tlkit.data.columns import (
    TEXTS,
    Columns,
    Roles,
    chosen_column,
    label_column,
    missing_column,
    plain_name,
    usual_column,
)
from tlkit.data.examples import Example, Table
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import as_class, as_text, listed, plain
from tlkit.data.tables.rows import Rows, passage_group
from tlkit.errors import TlkitError, listing, quoted

LISTS = ["choices", "endings", "options", "candidates"]
NUMBERED = re.compile(r"(ending|choice|option|answer|candidate|sol)(\d{1,3}|[a-j])|()([a-j])")
CONTEXTS = ["sent1", "context", "ctx", "article", "passage", "premise", "goal"]
LEADS = ["sent2", "question", "pair"]  # what each choice follows
READINGS = {
    "from0": "a position counted from 0",
    "from1": "a position counted from 1",
    "letter": "a choice's letter or name",
    "text": "a choice's text",
}


def checked_choices(cells: list[Any], where: str) -> list[str]:
    """Blank cells at the end are choices that this row does not have."""
    choices = ["" if cell is None else as_text(cell, where).strip() for cell in cells]
    while choices and not choices[-1]:
        choices.pop()
    if not all(choices):
        raise TlkitError(f"{where}: choice {choices.index('') + 1} is blank, though a later one is not.")
    if not 2 <= len(choices) <= limits.CHOICES:
        raise TlkitError(f"{where} has {len(choices):,} choices, and needs between 2 and {limits.CHOICES:,}.")
    return choices


class ChoiceRows(Rows):
    """A label is the right choice's position, from 0, however the file names it."""

    def __init__(self, table: Table, kind: LabelKind, columns: Columns, labels: bool | None) -> None:
        super().__init__(table, kind, columns, labels)
        self.reading = columns.answer_as or (self._reading() if self.label else "from0")

    @classmethod
    def from_input(cls, item: Any, kind: LabelKind, where: str) -> Example:
        *texts, choices = item if isinstance(item, list | tuple) and len(item) in (2, 3) else [None]
        if not isinstance(choices, list | tuple):
            raise TlkitError(f"{where} has no choices. Give --choices, or in Python a text and a list of choices.")
        text, *pair = (as_text(part, where) for part in texts)
        return Example(text, next(iter(pair), None), choices=checked_choices(list(choices), where), where=where)

    def find_roles(self, columns: Columns, labels: bool | None) -> Roles:
        table = self.table
        choices = [chosen_column(table, name, "--choice-columns") or "" for name in columns.choices] or _usual(table)
        label = label_column(table, self.kind, columns, labels=labels)
        text = chosen_column(table, columns.text, "--text-column") or usual_column(table, CONTEXTS, "--text-column")
        if not (text := text or usual_column(table, TEXTS, "--text-column")):
            raise missing_column(table, "no column of texts was found", "--text-column")
        others = replace(table, columns=[column for column in table.columns if column != text])
        pair = chosen_column(table, columns.pair, "--pair-column") or usual_column(others, LEADS, "--pair-column")
        return Roles(text, pair, label, choices=choices)

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        choices, names = self._choices(row, where)
        fields: dict[str, Any] = {"text": as_text(self.cell(row, self.roles.text, where), where), "choices": choices}
        if self.roles.pair:
            fields["pair"] = as_text(self.cell(row, self.roles.pair, where), where)
            fields["groups"] = (passage_group(fields["text"]),) if fields["text"].strip() else ()
        if (answer := self._answer(row, where)) is not None:
            fields["label"] = _positions(answer, choices, names).get(self.reading)
            if fields["label"] is None:
                raise TlkitError(
                    f"{where}: the label {quoted(answer)} names none of the {len(choices)} choices, where a label "
                    f"is {READINGS[self.reading]}. Correct it, or set --answer-as."
                )
        return fields

    def _choices(self, row: dict[str, Any], where: str) -> tuple[list[str], list[str]]:
        """Return the texts of a row's choices, and the names that the data gives them."""
        if len(self.roles.choices) > 1:
            return checked_choices([plain(row.get(name)) for name in self.roles.choices], where), self.roles.choices
        cell = listed(plain(row.get(self.roles.choices[0])), mappings=True)
        if isinstance(cell, dict) and "text" in cell:
            texts, names = plain(cell["text"]), plain(cell.get("label", []))
        elif isinstance(cell, dict):
            texts, names = list(cell.values()), list(cell)
        elif isinstance(cell, list) and all(isinstance(item, dict) for item in cell):
            texts, names = ([item.get(key) for item in cell] for key in ("text", "label"))
        else:
            texts, names = cell, []
        if not isinstance(texts, list) or not isinstance(names, list):
            raise TlkitError(f'{where}: expected a list of choices, such as ["yes", "no"], not {quoted(cell)}.')
        return checked_choices(texts, where), list(map(str, names))

    def _answer(self, row: dict[str, Any], where: str) -> str | None:
        answer = as_class(plain(row.get(self.label or "")), [], where)
        hidden = answer == "-1" and answer not in self._choices(row, where)[0]  # as on the Hub's test sets
        return None if hidden else answer

    def _reading(self) -> str:
        """Return the one way of naming the right choice that suits every row, or else most."""
        fits, rows, disputed = Counter[str](), 0, dict[tuple[str, str], tuple[str, str]]()
        from_zero = plain_name(self.roles.choices[0]).endswith("0") and len(self.roles.choices) > 1
        for where, row in self.table.rows():
            if (answer := self._answer(row, where)) is not None:
                positions = _positions(answer, *self._choices(row, where))
                if from_zero:
                    positions.pop("from1", None)
                fits.update(positions.keys())
                rows += 1
                for pair in ((a, b) for a in positions for b in positions if positions[a] != positions[b]):
                    disputed.setdefault(pair, (where, answer))
        for (first, second), (where, answer) in disputed.items():
            if fits[first] == fits[second] == rows:
                raise TlkitError(
                    f"{where}: the label {quoted(answer)} could be {READINGS[first]} or {READINGS[second]}, and no "
                    f"other row tells which. Give --answer-as {first} or --answer-as {second}."
                )
        return max(READINGS, key=fits.__getitem__)


def _positions(answer: str, choices: list[str], names: list[str]) -> dict[str, int]:
    """Return the choice that `answer` names under each reading in which it names one."""
    positions, key = dict[str, int](), plain_name(answer)
    if number := re.fullmatch(r"(\d{1,4})(\.0+)?", answer):
        positions |= {"from0": int(number[1]), "from1": int(number[1]) - 1}
    for known in (list(ascii_lowercase), list(map(plain_name, names))):  # the data's own names win
        if key in known:
            positions["letter"] = known.index(key)
    for spelling in (str.casefold, str):
        if spelling(answer) in (spelled := [spelling(choice) for choice in choices]):
            positions["text"] = spelled.index(spelling(answer))
    return {reading: at for reading, at in positions.items() if 0 <= at < len(choices)}


def _usual(table: Table) -> list[str]:
    """Return one column of lists, or a column for each choice in the order of their numbers or letters."""
    if column := usual_column(table, LISTS, "--choice-columns"):
        return [column]
    families: dict[str, dict[str, str]] = {}
    for name in table.columns:
        if match := NUMBERED.fullmatch(plain_name(name)):
            families.setdefault(match[1] or "", {})[(match[2] or match[4]).zfill(3)] = name
    complete = [[family[key] for key in sorted(family)] for family in families.values() if len(family) > 1]
    if len(complete) > 1:
        raise TlkitError(
            f"{table.name}: {listing(complete[0])} or {listing(complete[1])}? Choose with --choice-columns."
        )
    if not complete:
        raise missing_column(table, "no columns of choices were found", "--choice-columns")
    return complete[0]
