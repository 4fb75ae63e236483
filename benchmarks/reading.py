"""The time and memory that reading takes in each format, at two sizes. Linux only."""

import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cyclopts

from tlkit.cli.printing import print_tables
from tlkit.data.formats import writers
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds


def rows(count: int) -> Iterator[dict[str, Any]]:
    return (
        {"text": f"Row {at} says that the film was long, slow and very good.", "label": "ab"[at % 2]}
        for at in range(count)
    )


def write(path: Path, count: int) -> None:
    if path.suffix == ".conll":
        path.write_text("".join(f"Row O\n{at} O\nis O\nin O\nOslo B-LOC\n\n" for at in range(count)))
    elif path.suffix == ".json":
        path.write_text(json.dumps(list(rows(count))))
    else:
        writer = {".csv": "delimited", ".jsonl": "json_lines", ".xlsx": "workbook", ".parquet": "parquet"}[path.suffix]
        getattr(writers, f"write_{writer}")(path, partial(rows, count))


def read(path: Path, count: int) -> tuple[float, float]:
    """Seconds for one pass once the file is open, and the process's peak megabytes."""
    split = Reader(kinds.ENTITIES if path.suffix == ".conll" else kinds.CLASS).read(path, labels=True)
    started = time.perf_counter()
    if sum(1 for _ in split) != count:
        raise RuntimeError(f"{path} lost rows")
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main(count: int = 30_000) -> None:
    table = [["format", *(f"{size:,} rows: {unit}" for size in (count, 10 * count) for unit in ("s", "MB"))]]
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in ("csv", "jsonl", "json", "xlsx", "parquet", "conll"):
            table.append([name])
            for size in (count, 10 * count):
                path = Path(folder, f"rows.{name}")
                pool.submit(write, path, size).result()
                seconds, peak = pool.submit(read, path, size).result()
                table[-1] += [f"{seconds:.2f}", f"{peak:.0f}"]
    print_tables([table])


if __name__ == "__main__":
    cyclopts.run(main)
