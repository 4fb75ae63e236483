"""Gathering lines into the documents that language modelling cuts into blocks."""

from collections.abc import Iterator
from itertools import groupby

from tlkit.data.content import derived
from tlkit.data.examples import Example, Split
from tlkit.data.findings import Remark

# A longer document goes on as a new one at its next line, so that no example outgrows memory.
MAX_CHARACTERS = 20_000


def documents(splits: list[Split]) -> Split:
    """Return an example for each document. In a source that marks none, each line or row is one."""

    def read() -> Iterator[Example]:
        for split in splits:
            marked = any(example.document for example in split)
            lines = enumerate(example for example in split if example.text.strip() or example.pair)
            for _, group in groupby(lines, key=lambda line: _document(*line) if marked else line[0]):
                yield from _joined(example for _, example in group)

    description = "; ".join(dict.fromkeys(split.description for split in splits))
    known = derived(read, [split.read for split in splits], "documents")
    return Split(", ".join(split.name for split in splits), known, description)


def _document(number: int, line: Example) -> int:
    return -1 - number if line.document is None else line.document


def _joined(lines: Iterator[Example]) -> Iterator[Example]:
    text = where = ""
    remarks: tuple[Remark, ...] = ()
    groups: tuple[str, ...] = ()
    for line in lines:
        where, remarks, groups = where or line.where, remarks + line.remarks, line.groups
        text = " ".join(filter(None, [text, line.text.strip(), (line.pair or "").strip()]))
        if len(text) >= MAX_CHARACTERS:
            yield Example(text, where=where, remarks=remarks, groups=groups)
            text, where, remarks = "", "", ()
    if text:
        yield Example(text, where=where, remarks=remarks, groups=groups)
