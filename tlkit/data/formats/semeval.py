"""SemEval's relations: a numbered sentence with <e1> and <e2>, its label on the next line, and perhaps a comment."""

import re
from collections.abc import Iterator
from pathlib import Path

from tlkit.data.examples import Table
from tlkit.data.formats.lines import first_line, read_lines
from tlkit.data.formats.records import record_table
from tlkit.errors import TlkitError, quoted

NUMBERED = re.compile(r'(\d+)\s+"(.*)"')


def looks_like_semeval(path: Path, encoding: str, *, needs_numbers: bool) -> bool:
    line = first_line(path, encoding).strip()
    is_bare = not needs_numbers and "\t" not in line and not line.startswith(("{", "["))
    return "</e1>" in line and "</e2>" in line and (is_bare or bool(NUMBERED.fullmatch(line)))


def read_semeval(path: Path, encoding: str) -> Table:
    def records() -> Iterator[tuple[str, dict[str, str]]]:
        where, row = "", dict[str, str]()
        for number, line in enumerate(map(str.strip, read_lines(path, encoding)), 1):
            if not line or line.startswith("Comment:"):
                continue
            if (match := NUMBERED.fullmatch(line)) or "<e1>" in line:
                yield from [(where, row)] * bool(row)
                where, row = f"{path} line {number}", {"id": match[1], "text": match[2]} if match else {"text": line}
            elif not row or "label" in row:
                raise TlkitError(f"{path} line {number}: expected a sentence with <e1> and <e2>, not {quoted(line)}.")
            else:
                row["label"] = line
        yield from [(where, row)] * bool(row)

    return record_table(str(path), "SemEval", records)
