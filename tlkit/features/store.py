"""The feature store: a folder that NumPy alone can open."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.errors import TlkitError, listing
from tlkit.features.columns import COLUMNS, as_typed, column_types, own_columns
from tlkit.features.nearest import METRICS, best_rows, open_embedder, query_vector
from tlkit.files import check_version, read_json, read_object
from tlkit.reports.results import ROWS_SHOWN, Predictions, Shown
from tlkit.reports.tables import Rows

FORMAT_VERSION = 2
META, FEATURES, OFFSETS, ROWS = "meta.json", "features.npy", "offsets.npy", "rows.jsonl"
# The key of rows.jsonl that names an example's rows
UNITS = {"word": "words", "token": "tokens", "span": "spans", "passage": "passages"}
EXAMPLES_AT_A_TIME = 64


class FeatureStore(Shown):
    """`store[i]` is the (rows, width) array of example i, memory-mapped; (rows, layers, width) if they are apart."""

    def __init__(self, path: Path) -> None:
        if not (path / META).is_file():
            raise TlkitError(f"{path} is not a finished feature store: it has no {META}.")
        self.path = path
        self._embedder: tuple[dict[str, Any], Any] | None = None  # the last one that was opened, with its flags
        self.rows_file, self._starts = path / ROWS, dict[str, np.ndarray]()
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

    def _line(self, name: str, index: int) -> dict[str, Any]:
        try:
            with self._unchanged(), (self.path / name).open("rb") as lines:
                if name not in self._starts:
                    sizes = np.fromiter((len(line) for line in lines if line.endswith(b"\n")), np.int64)
                    if len(sizes) != len(self):
                        raise self._damaged(f"{name} has {len(sizes):,} lines for {len(self):,} examples")
                    self._starts[name] = sizes.cumsum() - sizes
                lines.seek(self._starts[name][index])
                return json.loads(lines.readline())
        except (OSError, ValueError) as error:
            raise self._damaged(f"{name}: {error}") from error

    def example(self, index: int) -> dict[str, Any]:
        """Return example i's `text`, its other columns and, for each of its rows, what that is with its `offsets`."""
        return self._line(ROWS, index) | (self._line(COLUMNS, index) if self.meta.get("columns") else {})

    def texts(self) -> Iterator[str]:
        self._line(ROWS, 0)  # This refuses a file that is not whole.
        try:
            with self._unchanged(), self.rows_file.open("rb") as lines:
                yield from (json.loads(line)["text"] for line in lines)
        except (OSError, ValueError, KeyError) as error:
            raise self._damaged(f"{ROWS}: {error}") from error

    def embedder(self, **flags: Any) -> Any:
        """Return the `Embedder` that made the store's vectors."""
        if self._embedder is None or self._embedder[0] != flags:
            self._embedder = flags, open_embedder(self.path, self.meta, **flags)
        return self._embedder[1]

    @cached_property
    def _search(self) -> Any:
        from tlkit.features.search.in_store import StoreSearch

        return StoreSearch(self)

    def search(
        self,
        queries: str | Iterable[str],
        k: int = 10,
        *,
        method: str = "auto",
        query_prompt: str | None = None,
        **flags: Any,
    ) -> Any:
        """Return for each query a list of its `k` best documents or, for one text, that list alone.

        Each has its `score`, its best `passage`, its `text` and its other columns. `method` is vectors, bm25, hybrid
        for both, or auto. `flags` go to the `Embedder`.
        """
        texts = list(queries) if isinstance(queries, Iterable) and not isinstance(queries, str) else [queries]
        found = list(map(Predictions, self._search.search(texts, k, method, query_prompt, **flags)))
        return found[0] if isinstance(queries, str) else found

    def duplicates(self, min_score: float | None = None) -> list[Predictions]:
        """Return the groups of near copies, the largest first. Each text has `min_score` with another of its group."""
        return list(map(Predictions, self._search.duplicates(min_score)))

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
            vector = query_vector(self.embedder(**flags), self.meta, query, word, span)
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
        types = column_types(own_columns(self.example(index)) for index in range(len(self)))
        columns: dict[str, Any] = {name: datasets.Value(kind or "string") for name, kind in types.items()} | {
            "text": text
        }
        if level in UNITS:
            columns |= {
                UNITS[level]: datasets.List(text),
                "offsets": datasets.List(datasets.List(datasets.Value("int64"), 2)),
            }
        for size in reversed(self.features.shape[1:]):
            numbers = datasets.List(numbers, size)
        columns["features"] = datasets.List(numbers) if level in UNITS else numbers
        options = {"path": self.path.resolve(), "written": (self.path / FEATURES).stat().st_mtime_ns, "types": types}
        return datasets.Dataset.from_generator(
            _examples, datasets.Features(columns), gen_kwargs=options, writer_batch_size=EXAMPLES_AT_A_TIME
        )


def _stamp(store: Path) -> tuple[int, int, int]:
    status = (store / FEATURES).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _meaning(example: dict[str, Any], level: str, index: int, at: int) -> dict[str, Any]:
    start, end = example["offsets"][at] if level in UNITS else (0, len(example["text"]))
    unit = {level: example[UNITS[level]][at]} if level in UNITS else {}
    return {"example": index, **own_columns(example), **unit, "start": start, "end": end, "text": example["text"]}


def _examples(path: Path, written: int, types: dict[str, str | None]) -> Iterator[dict[str, Any]]:
    """`written` makes `datasets` tell a store from an earlier one in the same folder."""
    store = FeatureStore(path)
    for index, rows in enumerate(store):
        features, example = np.asarray(rows if store.meta["level"] in UNITS else rows[0]), store.example(index)
        yield example | as_typed(example, types) | {"features": features}


def open_features(path: str | os.PathLike[str]) -> FeatureStore:
    """Open a folder that `extract` wrote."""
    store = FeatureStore(Path(path).expanduser())
    read_object(store.path / META, "level", "dtype")
    return store
