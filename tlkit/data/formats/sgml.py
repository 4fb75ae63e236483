"""TREC's documents, each in <DOC>, and its topics, each in <top>. Their inner tags need not be closed."""

import re
from collections.abc import Iterator
from html import unescape
from pathlib import Path

from tlkit.data import limits
from tlkit.data.examples import Table
from tlkit.data.formats.lines import first_line, read_lines
from tlkit.data.formats.records import record_table
from tlkit.errors import TlkitError

START, END = re.compile(r"\s*<(doc|top)>", re.I), re.compile(r"</(?:doc|top)>", re.I)
TAG = re.compile(r"</?[A-Za-z][\w-]*(?: [^<>\n]{0,200})?>")
ID = re.compile(r"<(?:docno|num)>\s*(?:Number:)?([^<]*)", re.I)
TOPIC = re.compile(r"<title>\s*(?:Topic:)?([^<]*)", re.I)


def looks_like_sgml(path: Path, encoding: str) -> bool:
    return bool(START.match(first_line(path, encoding)))


def _row(record: str, where: str) -> dict[str, str]:
    """A topic's text is its title, and a document's is all that it holds beside its number."""
    if not (start := START.match(record)) or not (number := ID.search(record)):
        raise TlkitError(f"{where}: expected <DOC> with a <DOCNO>, or <top> with a <num>.")
    title = TOPIC.search(record) if start[1].lower() == "top" else None
    text = title[1] if title else TAG.sub(" ", ID.sub("", record))
    return {"id": number[1].strip(), "text": " ".join(unescape(text).split())}


def read_sgml(path: Path, encoding: str) -> Table:
    def records() -> Iterator[tuple[str, dict[str, str]]]:
        parts, size, where = list[str](), 0, ""
        for number, line in enumerate(read_lines(path, encoding), 1):
            for at, part in enumerate(END.split(line)):
                if at:
                    yield where, _row("".join(parts), where or f"{path} line {number}")
                    parts, size, where = [], 0, ""
                where = where or f"{path} line {number}" * bool(part.strip())
                parts.append(part)
                if (size := size + len(part)) > limits.RECORD_CHARACTERS:
                    raise limits.record_too_long(where)
        if where:
            raise TlkitError(f"{where}: the last record is not closed with </DOC> or </top>. Is the file whole?")

    return record_table(str(path), "TREC's SGML", records)
