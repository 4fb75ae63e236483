"""The vectors of documents' passages, read a block at a time from wherever they lie."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from tlkit.features.search.bm25 import BLOCK

MOST_ROWS = 4096  # that are read at once, unless one document has more


class Documents(Protocol):
    """Document i has the rows `offsets[i]` to `offsets[i + 1]`."""

    offsets: np.ndarray

    def read_rows(self, rows: slice) -> np.ndarray: ...


class Spooled:
    """Vectors in a private file, which the system removes however the process ends."""

    def __init__(self, vectors: Iterable[np.ndarray]) -> None:
        self._file, self._width, sizes = tempfile.TemporaryFile(), 0, [0]  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for rows in vectors:
            self._file.write(rows.astype(np.float32).tobytes())
            self._width = rows.shape[1]
            sizes.append(len(rows))
        self.offsets = np.cumsum(sizes)

    def read_rows(self, rows: slice) -> np.ndarray:
        self._file.seek(4 * self._width * int(rows.start))
        return np.frombuffer(self._file.read(4 * self._width * int(rows.stop - rows.start)), "f4").reshape(
            -1, self._width
        )


def unit_rows(rows: np.ndarray) -> np.ndarray:
    rows = rows.reshape(len(rows), np.prod(rows.shape[1:])).astype(np.float32, copy=False)
    return rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), np.float32(1e-30))[:, None]


def runs(documents: Documents, start: int, end: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield some of these documents that have rows, with their rows at a length of 1, and where each one's begin."""
    while start < end:
        offsets = np.asarray(documents.offsets[start : end + 1])
        count = max(1, int(offsets.searchsorted(offsets[0] + MOST_ROWS, "right")) - 1)
        if len(filled := np.flatnonzero(np.diff(offsets[: count + 1]))):
            rows = unit_rows(documents.read_rows(slice(offsets[0], offsets[count])))
            yield start + filled, rows, offsets[filled] - offsets[0]
        start += count


def cosines(queries: np.ndarray, documents: Documents) -> Iterator[np.ndarray]:
    """Yield (queries, documents) for each block. A document counts by its best passage, and a blank one as -inf."""
    count = len(documents.offsets) - 1
    for start in range(0, count, BLOCK):
        size, scores = min(BLOCK, count - start), None
        for numbers, rows, starts in runs(documents, start, start + size):
            own = queries @ rows.T
            own = own if len(rows) == len(numbers) else np.maximum.reduceat(own, starts, axis=1)
            if len(numbers) == size:
                scores = own
            else:
                scores = np.full((len(queries), size), -np.inf, np.float32) if scores is None else scores
                scores[:, numbers - start] = own
        yield np.full((len(queries), size), -np.inf, np.float32) if scores is None else scores
