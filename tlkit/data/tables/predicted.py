"""Reading back the tables that `predict` writes: knowing its columns, and gathering the rows of one input."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np

from tlkit.data.columns import Columns, plain_name, roles
from tlkit.data.examples import Table
from tlkit.data.findings import Finding
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import listed, plain, unescaped
from tlkit.data.tables.sheets import purpose_column
from tlkit.errors import TlkitError, quoted

TAKEN = "predicted_"  # goes before the name of a new column if the input has that name
LONG_CELL = 1000  # characters, beyond which a cell is not repeated in each row of its input
ENTITY_ROWS = (("entity", "label", "start", "end", "score"), ("entity", "label", "start_word", "end_word"))
WORD_ROWS = (("word", "tag", "start", "end"), ("word", "tag"))
# What is added to a row that stays one row. The guess comes first.
SINGLE_ROWS = re.compile(
    r"(?:^|,)(label,(?:choice,)?score|labels,scores?(?:_[^,]*)?|answer,start,end,score|output,score,finished"
    r"|tags,offsets)(?:,|$)"
)
# What --top-k, --min-score and --explain add.
RANKED = re.compile(r"(label|score|answer|start|end|output|finished)_\d+|confidence|words_for|words_against|nearest")
EXCERPTS = (
    "its rows are the sentences in which `predict` found entities, and not whole documents. "
    "To keep all of a long text, write .jsonl or BRAT files."
)
Rows = Iterator[tuple[str, dict[str, Any]]]


def by_input(table: Table, kind: LabelKind, columns: Columns) -> Table:
    """Return the table with a row for each input, and with its `guesses` marked."""
    names = [re.sub(f"^({TAKEN})+", "", column) for column in table.columns]

    def block(wanted: tuple[str, ...]) -> dict[str, str]:
        starts = [at for at in range(1, len(names)) if tuple(names[at : at + len(wanted)]) == wanted]
        return dict(zip(wanted, table.columns[starts[-1] :], strict=False)) if starts else {}

    if purpose_column(table) and not SINGLE_ROWS.search(",".join(names)):
        return _unescaped(table)
    if kind.takes_words and (added := next(filter(None, map(block, ENTITY_ROWS)), None)):
        return replace(_with_entities(_unescaped(table), kind, columns, added), guesses=(added["label"],))
    if kind.takes_words and (added := next(filter(None, map(block, WORD_ROWS)), None)):
        return _with_tags(table, kind, columns, added)
    if kind.entities and {"start", "end", "label"} <= set(names) and not {"word", "token"} & set(names):
        return _with_entities(table, kind, columns, {x: x for x in ENTITY_ROWS[0] if x in table.columns})
    if not kind.numeric and (match := SINGLE_ROWS.search(",".join(name.replace(",", " ") for name in names))):
        added = block(tuple(match[1].split(",")))
        if all(_is_probability(row.get(added["score"])) for row in table.sample if "score" in added):
            ranked = [x for x, name in zip(table.columns, names, strict=True) if RANKED.fullmatch(name)]
            return replace(_unescaped(table), guesses=(*added.values(), *ranked))
    last = len(names) - 1 - len(list(takewhile(RANKED.fullmatch, reversed(names))))
    if (
        kind.numeric
        and names[last:][:1] == ["score"]
        and _are_outputs([x.get(table.columns[last]) for x in table.sample])
    ):
        return replace(_unescaped(table), guesses=tuple(table.columns[last:]))
    found = (x for row in table.sample if isinstance(cell := row.get("entities"), list) for x in cell)
    return replace(table, guesses=("entities",)) if any(isinstance(x, dict) and "score" in x for x in found) else table


def _are_outputs(cells: list[Any]) -> bool:
    """Tell a network's numbers from people's: they have 32 bits, and are written with all the digits of 64."""
    try:
        numbers = np.array(cells, float)
    except (TypeError, ValueError):
        return False
    is_long = np.mean([len(repr(number)) > 12 for number in numbers.tolist()] or [False]) > 0.5
    return bool(is_long) and np.allclose(numbers, numbers.astype(np.float32), rtol=1e-13, atol=0)


def _is_probability(cell: Any) -> bool:
    return bool(re.fullmatch(r"(0([.,]\d+)?|1([.,]0*)?|\d(\.\d+)?e-\d+|None)?", str(cell), re.IGNORECASE))


def _unescaped(table: Table) -> Table:
    """Take off the apostrophe that kept a spreadsheet from running a cell."""

    def rows() -> Rows:
        for where, row in table.rows():
            row.update({name: unescaped(cell) for name, cell in row.items() if isinstance(cell, str)})
            yield where, row

    return replace(table, rows=rows) if table.format.startswith(("CSV", "TSV")) else table


def _is_blank(cell: Any) -> bool:
    return cell is None or cell == ""


def _inputs(table: Table, added: dict[str, str]) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Yield each row as its input's cells and the added ones. A long cell stands only in the first row of an input."""
    own, before = table.columns[: table.columns.index(next(iter(added.values())))], dict[str, Any]()
    own = own if "entity" in added or "word" in added else [x for x in table.columns if x not in added.values()]
    for where, row in table.rows():
        given = {name: plain(row.get(name)) for name in own}
        if before and all(
            x == before[name] or (_is_blank(x) and len(str(before[name])) > LONG_CELL) for name, x in given.items()
        ):
            given = before
        yield where, (before := given), {name: row.get(column) for name, column in added.items()}


def _with_entities(table: Table, kind: LabelKind, columns: Columns, added: dict[str, str]) -> Table:
    """Gather the rows of each text, wherever they stand. An entity that comes again belongs to a copy of its text."""
    own, label = next((list(given) for _, given, _ in _inputs(table, added)), []), added["label"]
    has_excerpts = [name.removeprefix(TAKEN) for name in own[-2:]] == ["document", "sentence"]
    gathered = replace(table, columns=own, text=own[-1] if has_excerpts else None)
    text = gathered.text or roles(gathered, kind, columns, labels=False).text

    @cache
    def rows() -> list[tuple[str, dict[str, Any]]]:
        copies, texts = Counter[str](), dict[tuple[str, int], tuple[str, dict[str, Any]]]()
        for where, given, cells in _inputs(table, added):
            span = {"text": cells.get("entity"), "label": cells["label"]}
            span |= {name: cells.get(name, cells.get(f"{name}_word")) for name in ("start", "end")}
            copies[key := repr((given, span))] += 1
            _, row = texts.setdefault((repr(given), copies[key]), (where, given | {label: []}))
            row[label] += [] if _is_blank(cells["label"]) else [span]
        for where, row in texts.values() if "start" in added and "entity" in added else ():
            row[label] = _placed(str(row[text] or ""), row[label], where)
        return list(texts.values())

    left_out = [*table.left_out, *[Finding("excerpts", EXCERPTS, [table.name], 1)] * has_excerpts]
    description = f"{table.format}, an entity in each row"
    return replace(gathered, format=description, columns=[*own, label], rows=rows, left_out=left_out)


def _placed(text: str, spans: list[dict[str, Any]], where: str) -> list[dict[str, Any]]:
    """Find entities in a text that may be an excerpt, or that has lost spaces or carriage returns in a spreadsheet."""
    starts = [int(float(x["start"])) if re.fullmatch(r"\d+(\.0)?", str(x["start"])) else None for x in spans]
    if all(at is not None and text.startswith(str(x["text"]), at) for x, at in zip(spans, starts, strict=True)):
        return spans
    places = [list(re.finditer(r"\s+".join(map(re.escape, str(x["text"]).split())), text)) for x in spans]
    if lost := [x for x, found in zip(spans, places, strict=True) if not found or _is_blank(x["text"])]:
        raise TlkitError(f"{where}: the entity {quoted(lost[0]['text'])} is not in its text. Copy it from there.")
    shifts = Counter(x.start() - at for found, at in zip(places, starts, strict=True) if at is not None for x in found)
    shift = max(shifts, key=lambda one: (shifts[one], -abs(one)), default=0)
    nearest = (
        min(found, key=lambda x: abs(x.start() - (at or 0) - shift)) for found, at in zip(places, starts, strict=True)
    )
    return [x | {"start": at.start(), "end": at.end(), "text": at[0]} for x, at in zip(spans, nearest, strict=True)]


def _with_tags(table: Table, kind: LabelKind, columns: Columns, added: dict[str, str]) -> Table:
    """Gather rows that each repeat a text beside one of its words. Any other table stays as it is."""
    word, tag = added["word"], added["tag"]
    _, given, cells = next((x for x in _inputs(table, added) if not _is_blank(x[2]["word"])), ("", {}, {}))
    texts = {name: listed(cell) for name, cell in given.items()}
    lists = [name for name, x in texts.items() if isinstance(x, list) and x[:1] == [unescaped(str(cells["word"]))]]
    if not lists and not ("start" in added and any(str(cells["word"]) in str(x) for x in texts.values())):
        return table

    def rows() -> Rows:
        start, row, before, offset = "", dict[str, Any](), None, -1.0
        for where, given, cells in _inputs(_unescaped(table), added):
            at = float(cells.get("start") or 0)
            is_full = bool(row) and (len(row[word]) >= len(listed(row[lists[0]])) if lists else at <= offset)
            if row and (given is not before or is_full or _is_blank(cells["word"])):
                yield start, row
                row = {}
            start, row = (start, row) if row else (where, given | {word: [], tag: []})
            before, offset = given, at
            for column, cell in ((word, cells["word"]), (tag, cells["tag"])):
                row[column] += [] if _is_blank(cells["word"]) else [cell]
        if row:
            yield start, row

    has_gold = any(plain_name(name) in kind.columns for name in given) or columns.label not in (None, tag)
    return replace(
        table,
        format=f"{table.format}, a word in each row",
        columns=[*given, word, tag],
        rows=rows,
        text=lists[0] if lists else None if has_gold else word,
        guesses=(tag, word),
    )
