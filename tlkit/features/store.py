"""The feature store: a folder that NumPy alone can open."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.errors import TlkitError, listing
from tlkit.features.nearest import METRICS, best_rows, open_embedder, query_vector
from tlkit.files import check_version, read_json, read_object
from tlkit.reports.results import ROWS_SHOWN, Predictions, Shown
from tlkit.reports.tables import Rows

FORMAT_VERSION = 1
META, FEATURES, OFFSETS, ROWS = "meta.json", "features.npy", "offsets.npy", "rows.jsonl"
UNITS = {"word": "words", "token": "tokens", "span": "spans"}  # the key of rows.jsonl that names an example's rows
EXAMPLES_AT_A_TIME = 64


class FeatureStore(Shown):
    """`store[i]` is the (rows, width) array of example i, memory-mapped; (rows, layers, width) if they are apart."""

    def __init__(self, path: Path) -> None:
        if not (path / META).is_file():
            raise TlkitError(f"{path} is not a finished feature store: it has no {META}.")
        self.path = path
        self._embedder: tuple[dict[str, Any], Any] | None = None  # the last one that `nearest` opened, with its flags
        check_version(read_json(path / META), FORMAT_VERSION, path / META)
        self.meta = read_object(path / META)
        try:
            self._stamp = _stamp(path)
            self.features: np.ndarray = np.load(path / FEATURES, mmap_mode="r")
            self.offsets: np.ndarray = np.load(path / OFFSETS, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise self._damaged(error) from error

    def _damaged(self, cause: object) -> TlkitError:
        return TlkitError(f"{self.path} is damaged: {cause}. Copy or extract it again.")

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """Refuse what the block reads by its path if another store has taken this one's place."""
        try:
            yield
        finally:
            with suppress(OSError):  # Reading says what is missing.
                if _stamp(self.path) != self._stamp:
                    raise TlkitError(f"{self.path} has been replaced since it was opened. Open it again.")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        return self.features[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"FeatureStore({str(self.path)!r}, {self.sizes()})"

    def sizes(self) -> str:
        shape = " x ".join(f"{size:,}" for size in self.features.shape[1:])
        return f"{len(self):,} examples, {len(self.features):,} rows of {shape} {self.meta['dtype']}"

    def tables(self) -> list[Rows]:
        rows = [self.trace(row) for row in range(min(ROWS_SHOWN, len(self.features)))]
        return Predictions(rows).tables()

    def notes(self) -> list[str]:
        return [f"{self.sizes()}."]

    def _records(self) -> list[dict[str, Any]]:
        """Return a record for each vector. `features` is a view of the file, and no copy."""
        records, level = [], self.meta["level"]
        for index, vectors in enumerate(self):
            example = self.example(index)
            records += [_meaning(example, level, index, at) | {"features": row} for at, row in enumerate(vectors)]
        return records

    @property
    def empty(self) -> np.ndarray:
        """The examples that have no row, such as those that lack the --target."""
        return np.flatnonzero(np.diff(self.offsets) == 0)

    @cached_property
    def _line_starts(self) -> np.ndarray:
        try:
            with self._unchanged(), (self.path / ROWS).open("rb") as lines:
                sizes = np.fromiter((len(line) for line in lines if line.endswith(b"\n")), np.int64)
        except OSError as error:
            raise self._damaged(error) from error
        if len(sizes) != len(self):
            raise self._damaged(f"{ROWS} has {len(sizes):,} lines for {len(self):,} examples")
        return sizes.cumsum() - sizes

    def example(self, index: int) -> dict[str, Any]:
        """Return example i's `text` and, for each of its rows, the word, token or span with its `offsets`."""
        start = self._line_starts[index]
        with self._unchanged(), (self.path / ROWS).open("rb") as lines:
            lines.seek(start)
            try:
                return json.loads(lines.readline())
            except ValueError as error:
                raise self._damaged(f"{ROWS}: {error}") from error

    def trace(self, row: int) -> dict[str, Any]:
        """Return what `features[row]` stands for: characters `start` to `end` of the `text` of an `example`."""
        row = range(len(self.features))[row]
        index = int(np.searchsorted(self.offsets, row, "right")) - 1
        return _meaning(self.example(index), self.meta["level"], index, row - int(self.offsets[index]))

    def read_rows(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return a copy of some rows of `features`. Unlike that array, it keeps none of the file in memory."""
        parts = [rows] if isinstance(rows, slice) else np.array_split(rows, 1 + len(rows) // EXAMPLES_AT_A_TIME)
        with self._unchanged():
            return np.concatenate([np.load(self.path / FEATURES, mmap_mode="r")[part] for part in parts])

    def nearest(
        self,
        query: int | str | list[str] | np.ndarray,
        k: int = 10,
        *,
        word: str | None = None,
        span: tuple[int, int] | None = None,
        metric: str = "cosine",
        **flags: Any,
    ) -> Predictions:
        """Return the `k` rows that are nearest, each as `trace` gives it, with its `row` and its `score`.

        `query` is a row's number, which is then left out, a vector, a text or a list of words. In those two,
        `word` or `span` says what is meant. `metric` is cosine, dot or euclidean. `flags` go to the `Embedder`.
        """
        if metric not in METRICS or not isinstance(k, Integral) or k < 1:
            raise TlkitError(f"`k` is a whole number from 1, and `metric` one of {listing(METRICS)}.")
        own, total = None, len(self.features)
        if isinstance(query, str) or (isinstance(query, list) and query and isinstance(query[0], str)):
            if self._embedder is None or self._embedder[0] != flags:
                self._embedder = flags, open_embedder(self.path, self.meta, **flags)
            vector = query_vector(self._embedder[1], self.meta, query, word, span)
        elif word is not None or span is not None or flags:
            raise TlkitError("`word`, `span` and the Embedder's keywords go with a text.")
        elif isinstance(query, Integral):
            if not -total <= int(query) < total:
                raise TlkitError(f"There is no row {query}: the store has {total:,}.")
            vector = self.features[own := int(query) % total]
        else:
            vector = np.asarray(query)
        size = math.prod(self.features.shape[1:])
        if vector.dtype.kind not in "fiu" or vector.size != size or not np.isfinite(vector).all():
            raise TlkitError(f"Give a row's number, a text, or a vector of {size:,} finite numbers.")
        rows, scores = best_rows(self, vector, k + 1, metric)
        found = [
            (int(row), abs(x) if metric == "euclidean" else x) for row, x in zip(rows, scores.tolist(), strict=True)
        ]
        return Predictions([{"row": row, "score": score} | self.trace(row) for row, score in found if row != own][:k])

    def to_dataset(self) -> Any:
        """Return a `datasets.Dataset` of the examples with their `features`. It is a copy, in that library's cache."""
        import datasets

        level, text, numbers = self.meta["level"], datasets.Value("string"), datasets.Value(self.meta["dtype"])
        columns: dict[str, Any] = {name: text for name in ("file", "text") if name in self.example(0)}
        if level in UNITS:
            columns |= {
                UNITS[level]: datasets.List(text),
                "offsets": datasets.List(datasets.List(datasets.Value("int64"), 2)),
            }
        for size in reversed(self.features.shape[1:]):
            numbers = datasets.List(numbers, size)
        columns["features"] = datasets.List(numbers) if level in UNITS else numbers
        options = {"path": self.path.resolve(), "written": (self.path / FEATURES).stat().st_mtime_ns}
        return datasets.Dataset.from_generator(
            _examples, datasets.Features(columns), gen_kwargs=options, writer_batch_size=EXAMPLES_AT_A_TIME
        )


def _stamp(store: Path) -> tuple[int, int, int]:
    status = (store / FEATURES).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _meaning(example: dict[str, Any], level: str, index: int, at: int) -> dict[str, Any]:
    start, end = example["offsets"][at] if level in UNITS else (0, len(example["text"]))
    unit = {level: example[UNITS[level]][at]} if level in UNITS else {}
    file = {"file": example["file"]} if "file" in example else {}
    return {"example": index, **file, **unit, "start": start, "end": end, "text": example["text"]}


def _examples(path: Path, written: int) -> Iterator[dict[str, Any]]:
    """`written` makes `datasets` tell a store from an earlier one in the same folder."""
    store = FeatureStore(path)
    for index, rows in enumerate(store):
        yield {**store.example(index), "features": np.asarray(rows if store.meta["level"] in UNITS else rows[0])}


def open_features(path: str | os.PathLike[str]) -> FeatureStore:
    """Open a folder that `extract` wrote."""
    store = FeatureStore(Path(path).expanduser())
    read_object(store.path / META, "level", "dtype")
    return store
