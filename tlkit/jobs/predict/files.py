"""Predictions beside their input, in the format that a file's extension names."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tlkit.data.entities import of_prediction
from tlkit.data.examples import Example, Split
from tlkit.data.formats import writers
from tlkit.data.formats.standoff.pubtator import write_pubtator
from tlkit.data.formats.writers import JSON_LINES, TABLES
from tlkit.data.tables.predicted import LONG_CELL, TAKEN
from tlkit.data.tables.sheets import PURPOSE
from tlkit.data.tagging.tags import Span
from tlkit.data.text.sentences import sentence_starts
from tlkit.data.text.words import Splitter
from tlkit.errors import TlkitError, listing, quoted
from tlkit.files import atomic_file
from tlkit.prediction.vectors import in_one_line
from tlkit.tasks.base.task import Task
from tlkit.tasks.parts.predicting import ECHOED

CONLL, PUBTATOR, BRAT = ".conll", ".pubtator", ""  # BRAT is a folder

CHARACTERS_AROUND = 300
WORDS_IN_A_CELL = 5


def check_output(out: Path, task: Task, source: Split) -> None:
    """Refuse what can't be written, before the predictions are made."""
    own = task.predicting.formats
    endings = [*JSON_LINES, *TABLES, *filter(None, own)]
    if out.suffix.lower() not in (*endings, *own):
        folder = " For BRAT, name a folder with no extension." * (BRAT in own)
        raise TlkitError(f"For this model, end --out in one of {listing(endings)}, not {quoted(out.suffix)}.{folder}")
    if out.suffix.lower() == ".xlsx":
        texts = (input_columns(x) if not task.label_kind.takes_words else _without_text(x) for x in source)
        writers.check_fits_workbook(texts)


def write_predictions(
    out: Path, task: Task, source: Split, predictions: Callable[[], Iterable[dict[str, Any]]]
) -> None:
    ending = out.suffix.lower()
    if ending == PUBTATOR:
        with atomic_file(out) as path:
            return write_pubtator(path, with_entities(source, predictions()))
    taken = {name.casefold() for example in source for name in input_columns(example)}

    def free(name: str) -> str:
        return free(TAKEN + name) if name.casefold() in taken else name

    # A table then has a row for each entity, word or filled mask.
    repeats = ending in TABLES and task.label_kind.takes_words
    by_sentence = repeats and any(x.words is None and len(x.text) > LONG_CELL for x in source)

    def rows() -> Iterator[dict[str, Any]]:
        for number, (example, prediction) in enumerate(zip(source, predictions(), strict=True), 1):
            given = input_columns(example)
            if ending in TABLES:
                own = {name: x for name, x in prediction.items() if name not in ("explanation", "nearest")}
                added = [row | _more_cells(prediction) for row in task.predicting.table_rows(own)]
            else:
                echoed = {*ECHOED, *([] if example.words is None else ["words"])}
                added = [{name: value for name, value in prediction.items() if name not in echoed}]
            if by_sentence:
                given, sentences = _without_text(example), _sentences(example.text, added)
                added = [{"document": number, "sentence": x} | row for x, row in zip(sentences, added, strict=True)]
            again = {name: None if len(str(x)) > LONG_CELL else x for name, x in given.items()} if added[1:] else given
            for at, row in enumerate(added):
                yield {**(again if at else given), **{free(name): value for name, value in row.items()}}

    if ending == CONLL:
        pairs = zip(source, predictions(), strict=True)
        with atomic_file(out) as path:
            writers.write_conll(
                path, ((example, *task.predicting.tagged_words(predicted)) for example, predicted in pairs)
            )
    else:
        writers.write_rows(out, rows)


def _more_cells(prediction: dict[str, Any]) -> dict[str, Any]:
    """Return the cells for what options add to any task's prediction. Of an explanation, a cell has the main words."""
    cells = {"confidence": prediction["confidence"]} if isinstance(prediction.get("confidence"), float) else {}
    if "explanation" in prediction:
        for name, sign in (("words_for", 1), ("words_against", -1)):
            words = sorted(prediction["explanation"], key=lambda word: -sign * word["weight"])[:WORDS_IN_A_CELL]
            cells[name] = " ".join(word["text"][:LONG_CELL] for word in words if sign * word["weight"] > 0)
    if "nearest" in prediction:
        cells["nearest"] = in_one_line(prediction["nearest"][0])[:LONG_CELL]
    return cells | {name: prediction[name] for name in ("truncated", PURPOSE) if name in prediction}


def with_entities(source: Split, predictions: Iterable[dict[str, Any]]) -> Iterator[tuple[Example, str, list[Span]]]:
    return ((example, *of_prediction(x)) for example, x in zip(source, predictions, strict=True))


def _sentences(text: str, rows: list[dict[str, Any]]) -> Iterator[str]:
    """Yield the sentences that hold each row's entities, or the beginning of the text for a row that has none."""
    places = Splitter().word_spans(text)
    starts = [0, *(places[at][0] for at in sentence_starts(text, places) if at), len(text)]
    for row in rows:
        edges = [x for name, x in row.items() if name.rpartition("_")[2] in ("start", "end") and x is not None]
        start, end = min(edges, default=0), max(edges, default=0) or min(1, len(text))
        first, after = starts[bisect_right(starts, start) - 1], starts[bisect_left(starts, end)]
        yield text[max(first, start - CHARACTERS_AROUND) : min(after, end + CHARACTERS_AROUND)].strip()


def _without_text(example: Example) -> dict[str, Any]:
    return {name: x for name, x in input_columns(example).items() if not (isinstance(x, str) and x == example.text)}


def input_columns(example: Example) -> dict[str, Any]:
    given = {"text": example.text, "pair": example.pair, "choices": example.choices}
    columns: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if isinstance(example.source, dict):
        columns = example.source
    elif example.words is not None:
        columns = {"words": example.words}
    return columns if example.file is None else {"source_file" if "file" in columns else "file": example.file} | columns
