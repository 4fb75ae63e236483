"""The predictions made so far for an output file, from which a killed job goes on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from tlkit.console import say
from tlkit.files import json_line

FORMAT_VERSION = 1


class Journal:
    """JSON Lines: a line that says which job this is, then a line for each example."""

    def __init__(self, path: Path, file: BinaryIO, job: str) -> None:
        self._path, self._file, self.count = path, file, 0
        header = json_line({"format_version": FORMAT_VERSION, "job": job}).encode()
        file.seek(0)
        first, end = file.readline(), len(header)
        if first != header:
            if first:
                say("An unfinished job had another model, other data or other settings, so this one starts over.")
            file.truncate(0)
            file.write(header)
            return
        with suppress(ValueError):  # the last line may be half written
            while (line := file.readline()).endswith(b"\n") and json.loads(line):
                self.count, end = self.count + 1, end + len(line)
        file.truncate(end)

    def add(self, entry: dict[str, Any]) -> None:
        self._file.write(json_line(entry).encode())
        self._file.flush()
        self.count += 1

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self._path.open("rb") as lines:
            yield from map(json.loads, islice(lines, 1, None))


@contextmanager
def journal_for(out: Path, job: str) -> Iterator[Journal]:
    """Open the journal beside `out`, which the caller has claimed. It is removed when the block ends well."""
    path, finished = out.with_name(f".{out.name}.partial"), False
    with path.open("a+b") as file:
        journal = Journal(path, file, job)
        try:
            yield journal
            finished = True
        finally:
            file.close()
            if finished or not journal.count:
                path.unlink()
