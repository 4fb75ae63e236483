"""The map of a feature store: a sample of its rows, each with a short vector, its sentence and a group to colour by."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from tlkit.data.columns import CLASS_COLUMNS, LABEL_COLUMNS, TAG, plain_name
from tlkit.data.examples import Example, Split
from tlkit.data.formats.word_lines.conllu import FIELDS
from tlkit.data.tables.cells import listed, plain
from tlkit.data.tables.phrase_spans import named_cell
from tlkit.data.tagging.spellings import usual_spelling
from tlkit.data.tagging.tags import split_tag
from tlkit.errors import TlkitError, quoted
from tlkit.features.store import UNITS, FeatureStore
from tlkit.metrics.cosines import unit_length
from tlkit.reports.vector_map import map_page

MAP = "map.html"
POINTS = 5000
COMPONENTS = 48
CHARACTERS_AROUND = 150
USUAL_COLUMNS = [*CLASS_COLUMNS, *TAG, *LABEL_COLUMNS["entities"][:3], *LABEL_COLUMNS["word_labels"], "sense"]


class Colours:
    """Gives the labels that came with the data, whether one for an example or one for each word."""

    def __init__(self, source: Split, column: str | None) -> None:
        self.source, self._column = source, column
        self.of(next(iter(source)))  # A column that is not there should cost no time.

    def of(self, example: Example) -> Any:
        row, column = example.source, self._column
        if isinstance(row, list):
            names = FIELDS if len(row[0]) == len(FIELDS) and row[0][0].isdecimal() else []
            numbers = {name: at for at in range(len(row[0])) for name in (str(at + 1), *names[at : at + 1])}
            if column and column.lower() not in numbers:
                raise TlkitError(f"--colour-by {quoted(column)}: these columns go by number, from 1 to {len(row[0])}.")
            cells = [line[numbers.get((column or "upos").lower(), -1)] for line in row]
            return None if cells == example.words and not column else cells
        if column:
            return listed(plain(named_cell(example, column, "--colour-by")))
        columns = {plain_name(name): name for name in row} if isinstance(row, dict) else {}
        usual = next((columns[name] for name in USUAL_COLUMNS if name in columns), None)
        return listed(plain(row[usual])) if usual else (example.file or "").rpartition("/")[0] or None


def _points(store: FeatureStore, rows: np.ndarray, colours: Colours) -> Iterator[list[str]]:
    """Yield for each row the text before it, its own, the text after it, and its group."""
    level, examples = store.meta["level"], enumerate(colours.source)
    owners = np.searchsorted(store.offsets, rows, "right") - 1
    for index, own in groupby(zip(owners.tolist(), rows.tolist(), strict=True), lambda pair: pair[0]):
        label = colours.of(next(example for at, example in examples if at == index))
        described = store.example(index)
        text, places = described["text"], described["offsets"] if level in UNITS else [(0, 0)]
        for _, row in own:
            start, end = places[at := row - int(store.offsets[index])]
            group = label[at] if level == "word" and isinstance(label, list) and len(label) == len(places) else label
            if group is None or (isinstance(group, list) and level not in ("sentence", "passage")):
                group = text[start:end].casefold() if level == "span" else ""
            first, last = max(0, start - CHARACTERS_AROUND), end + CHARACTERS_AROUND * (1 if level in UNITS else 3)
            around = "\u2026" * (first > 0) + text[first:start], text[end:last] + "\u2026" * (last < len(text))
            name = ", ".join(map(str, group)) if isinstance(group, list) else str(group)
            yield [around[0], text[start:end][:CHARACTERS_AROUND], around[1], name[:60]]


def _components(vectors: np.ndarray) -> np.ndarray:
    """Return the first principal components of the vectors' directions, as bytes."""
    from sklearn.utils.extmath import randomized_svd

    rows = unit_length(np.nan_to_num(vectors.reshape(len(vectors), -1).astype(np.float32)))
    left, sizes, _ = randomized_svd(rows - rows.mean(0), min(COMPONENTS, *rows.shape), n_iter=2, random_state=0)
    components = left * sizes
    return (127 * components / max(np.abs(components).max(), 1e-12)).round().astype(np.int8)


def store_map(store: FeatureStore, colours: Colours) -> str:
    total = len(store.features)
    rows = np.sort(np.random.default_rng(0).choice(total, min(total, POINTS), replace=False))
    points = list(_points(store, rows, colours))
    groups = sorted({point[3] for point in points})
    if any(tag[:2] in ("B-", "I-") for tag in usual_spelling(groups)):  # An entity's words have one colour.
        types = {group: split_tag(tag)[1] or tag for group, tag in zip(groups, usual_spelling(groups), strict=True)}
        points = [[*point[:3], types[point[3]]] for point in points]
    components = _components(store.read_rows(rows)) if total else np.zeros((0, 1), np.int8)
    return map_page(store.meta["model"], f"{store.meta['level']}s", total, rows.tolist(), points, components)
