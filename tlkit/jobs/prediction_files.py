"""Predictions beside their input, in the format that a file's extension names."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.data import writers
from tlkit.data.examples import Example, Split
from tlkit.errors import TlkitError, listing, quoted
from tlkit.files import atomic_file
from tlkit.tasks.base import ECHOED, ScoredTask
from tlkit.tasks.by_word import WordTask

TABLES: dict[str, Callable[[Path, writers.Rows], None]] = {
    ".csv": writers.write_delimited,
    ".tsv": partial(writers.write_delimited, separator="\t"),
    ".xlsx": writers.write_workbook,
    ".parquet": writers.write_parquet,
}
JSON_LINES = (".jsonl", ".ndjson")
CONLL = ".conll"


def check_output(out: Path, task: ScoredTask, source: Split) -> None:
    """Refuse what can't be written, before the predictions are made."""
    endings = [*JSON_LINES, *TABLES, *([CONLL] if isinstance(task, WordTask) else [])]
    if out.suffix.lower() not in endings:
        raise TlkitError(f"For this model, end --out in one of {listing(endings)}, not {quoted(out.suffix)}.")
    if out.suffix.lower() == ".xlsx":
        writers.check_fits_workbook(map(_input_columns, source))


def write_predictions(
    out: Path, task: ScoredTask, source: Split, predictions: Callable[[], Iterable[dict[str, Any]]]
) -> None:
    ending = out.suffix.lower()
    taken = {name.casefold() for example in source for name in _input_columns(example)}

    def free(name: str) -> str:
        return free(f"predicted_{name}") if name.casefold() in taken else name

    def rows() -> Iterator[dict[str, Any]]:
        for example, prediction in zip(source, predictions(), strict=True):
            given = _input_columns(example)
            if ending in TABLES:
                added = task.table_rows(prediction)
            else:
                echoed = {*ECHOED, *([] if example.words is None else ["words"])}
                added = [{name: value for name, value in prediction.items() if name not in echoed}]
            yield from ({**given, **{free(name): value for name, value in row.items()}} for row in added)

    with atomic_file(out) as path:
        if isinstance(task, WordTask) and ending == CONLL:
            pairs = zip(source, predictions(), strict=True)
            writers.write_conll(path, ((example, *task.tagged_words(found)) for example, found in pairs))
        else:
            TABLES.get(ending, writers.write_json_lines)(path, rows)


def _input_columns(example: Example) -> dict[str, Any]:
    if isinstance(example.source, dict):
        return example.source
    if example.words is not None:
        return {"words": example.words}
    given = {"text": example.text, "pair": example.pair, "choices": example.choices}
    return {name: value for name, value in given.items() if value is not None}
