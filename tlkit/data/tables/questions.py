"""Questions on a context, with answers that are pieces of it: a row for each question."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unicodedata import normalize

from tlkit.data.columns import Columns, Roles, chosen_column, label_column, missing_column, usual_column
from tlkit.data.examples import Example, Table
from tlkit.data.findings import Remark
from tlkit.data.formats.squad import read_questions
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import as_text, is_ticked, listed, plain
from tlkit.data.tables.rows import Rows, passage_group
from tlkit.errors import TlkitError, quoted

QUESTIONS = ["question", "query"]
CONTEXTS = ["context", "passage", "paragraph", "document", "article", "text", "pair"]
BLANK = Remark("blank_answer", "the answer is blank, so the question counts as one that its context does not answer.")
MOVED = Remark("moved_answer", "the answer is not where its start says; the nearest place that has it is used.")
REPEATED = Remark("repeated_answer", "the answer has no start and occurs several times; the first place is used.")
ABSENT = Remark("absent_answer", "the answer is not in its context, so the model can't give it.")


class QuestionRows(Rows):
    """The question is an example's `text` and the context its `pair`. No answer is an empty list."""

    read_json = staticmethod(read_questions)

    def __init__(self, table: Table, kind: LabelKind, columns: Columns, labels: bool | None) -> None:
        super().__init__(table, kind, columns, labels)
        self.start = usual_column(table, ["answerstart"], "--label-column")
        self.impossible = usual_column(table, ["isimpossible"], "--label-column")
        # A file whose answers are all blank is one that is still to be answered.
        if self.label and not any(self._given(row, at) or self._impossible(row, at) for at, row in table.rows()):
            self.label = None

    def find_roles(self, columns: Columns, labels: bool | None) -> Roles:
        def find(name: str | None, usual: list[str], flag: str) -> str:
            if not (column := chosen_column(self.table, name, flag) or usual_column(self.table, usual, flag)):
                raise missing_column(self.table, f"no column of {usual[0]}s was found", flag)
            return column

        question, context = (
            find(columns.text, QUESTIONS, "--text-column"),
            find(columns.pair, CONTEXTS, "--pair-column"),
        )
        if question == context:
            raise TlkitError(f"{self.table.name}: {quoted(question)} is both question and context. Set --pair-column.")
        return Roles(question, context, label_column(self.table, self.kind, columns, labels=labels))

    def read(self) -> Iterator[Example]:
        """Questions with one context stay on one side when some are held out."""
        document, previous = 0, None
        for example in super().read():
            document, previous = document + (example.pair != previous), example.pair
            yield replace(example, document=document, groups=(*example.groups, passage_group(example.pair or "")))

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        question, context = (as_text(self.cell(row, name, where), where) for name in (self.roles.text, self.roles.pair))
        if not self.label:
            return {"text": question, "pair": context}
        if not question.strip():
            raise TlkitError(f"{where} has no question. Add one, or remove the row.")
        impossible = self._impossible(row, where)
        given = [] if impossible else self._given(row, where)
        located = [_located(text, start, context, where) for text, start in given]
        remarks = [remark for _, remark in located if remark]
        if not impossible and str(row.get(self.label)).strip() in ("", "None") and not given:
            remarks.append(BLANK)
        return {"text": question, "pair": context, "label": [x for x, _ in located], "remarks": tuple(remarks[:1])}

    def _impossible(self, row: dict[str, Any], where: str) -> bool:
        return self.impossible is not None and is_ticked(plain(row.get(self.impossible)), self.impossible, where)

    def _given(self, row: dict[str, Any], where: str) -> list[tuple[str, Any]]:
        """Return each answer's text and its start, which may be None."""
        cell = plain(row.get(self.label or ""))
        # "[12]" may be an answer, but not where the context lacks it.
        if isinstance(cell, str) and cell.strip() not in str(row.get(self.roles.pair or "")):
            cell = listed(cell, mappings=True)
        items = cell if isinstance(cell, list) else [cell]
        if not any(isinstance(item, dict) for item in items):
            items = [{"text": items, "answer_start": row.get(self.start or "")}]
        answers = []
        for item in items:
            if not isinstance(item, dict) or "text" not in item:
                raise TlkitError(f'{where}: expected an answer, or an object with its "text", not {quoted(item)}.')
            texts, starts = _as_list(item["text"]), _as_list(listed(item.get("answer_start", item.get("start"))))
            for text, start in zip(texts, [*starts, *[None] * len(texts)], strict=False):
                if text is not None and (text := as_text(text, where)).strip():
                    answers.append((text, start))
        return answers


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value := plain(value), list) else [value]


def _located(text: str, stated: Any, context: str, where: str) -> tuple[dict[str, Any], Remark | None]:
    number = re.fullmatch(r"(-?\d{1,12})(\.0*)?|", "" if stated is None else str(stated).strip())
    if not number:
        raise TlkitError(f"{where}: an answer's start should be a count of characters, not {quoted(stated)}.")
    start = int(number[1]) + len(text) - len(text.lstrip()) if number[1] and int(number[1]) >= 0 else None
    text = text.strip()
    if start is not None and context.startswith(text, start):
        return {"text": text, "start": start}, None
    places = _occurrences(text, context)
    if not places:
        return {"text": text, "start": None}, ABSENT
    if start is not None:
        match = min(places, key=lambda x: abs(x.start() - start))
        return {"text": match[0], "start": match.start()}, None if match.start() == start else MOVED
    beside = (context[x.start() - 1 : x.start()] + context[x.end() : x.end() + 1] for x in places)
    places = [x for x, around in zip(places, beside, strict=True) if not any(map(str.isalnum, around))] or places
    return {"text": places[0][0], "start": places[0].start()}, REPEATED if len(places) > 1 else None


def _occurrences(text: str, context: str) -> list[re.Match[str]]:
    """Find an answer in its context, however its spaces and accents are typed and, if need be, in any case."""
    spellings = dict.fromkeys([text, normalize("NFC", text), normalize("NFD", text)])
    pattern = "|".join(r"\s+".join(map(re.escape, spelling.split())) for spelling in spellings)
    return list(re.finditer(pattern, context)) or list(re.finditer(pattern, context, re.IGNORECASE))
