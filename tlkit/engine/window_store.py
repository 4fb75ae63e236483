"""The windows of a training set, as an Arrow file of `datasets` on disk, so that memory stays flat."""

import mmap
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from filelock import FileLock

from tlkit.data.cache import make_room, open_entry, write_entry
from tlkit.data.text.windows import Window

FIELDS = ("ids", "positions", "targets", "types", "groups", "slots", "segments")
TOKENS_IN_A_BATCH = 250_000
READS_BETWEEN_RELEASES = 200


def _batches(examples: Iterable[list[Window]]) -> Iterator[list[tuple[Window, bool]]]:
    """Yield windows, each with whether it is the first of an example that was cut."""
    batch: list[tuple[Window, bool]] = []
    tokens = 0
    for windows in examples:
        is_cut = any(window.truncated for window in windows)
        batch += [(window, is_cut and not at) for at, window in enumerate(windows)]
        tokens += sum(len(window.ids) + 8 for window in windows)
        if tokens >= TOKENS_IN_A_BATCH:
            yield batch
            batch, tokens = [], 0
    yield batch


def _write(file: IO[bytes], examples: Iterable[list[Window]]) -> None:
    import pyarrow as pa
    from datasets.arrow_writer import ArrowWriter

    def column(values: list[np.ndarray | None], dtype: type) -> Any:
        offsets = np.cumsum([0, *(0 if x is None else len(x) for x in values)], dtype=np.int32)
        flat: np.ndarray = np.concatenate([np.zeros(0, dtype), *(x for x in values if x is not None)]).astype(dtype)
        return pa.ListArray.from_arrays(offsets, flat, mask=pa.array([x is None for x in values], pa.bool_()))

    batches = _batches(examples)
    first = next(batches)
    has_floats = any(x.targets is not None and x.targets.dtype.kind == "f" for x, _ in first)
    dtypes = dict.fromkeys(FIELDS, np.int32) | ({"targets": np.float32} if has_floats else {})
    writer = ArrowWriter(stream=file, with_metadata=False)
    for batch in chain([first], batches):
        columns = {name: column([getattr(x, name) for x, _ in batch], dtypes[name]) for name in FIELDS}
        writer.write_table(
            pa.table(columns | {"cut": pa.array([cut for _, cut in batch], pa.bool_())}), len(batch) or 1
        )
    writer.finalize(close_stream=False)
    file.flush()


class WindowStore:
    """Random access to the windows in an open file, which need not stay open."""

    def __init__(self, file: IO[bytes]) -> None:
        import pyarrow as pa
        from datasets.table import InMemoryTable

        self._mapped, self._reads = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), 0
        self._batches = InMemoryTable.from_buffer(pa.py_buffer(self._mapped)).table.to_batches()
        self._starts = [0, *accumulate(map(len, self._batches))]
        self._columns = [{x: batch[x] for x in FIELDS if batch[x].null_count < len(batch)} for batch in self._batches]
        self.tokens = sum(len(batch["ids"].values) for batch in self._batches)
        self.truncated = sum(batch["cut"].true_count for batch in self._batches)

    @classmethod
    def of(cls, examples: Iterable[list[Window]]) -> Self:
        """Store windows in a private file, which the system removes however the process ends."""
        with tempfile.TemporaryFile() as file:
            _write(file, examples)
            return cls(file)

    @classmethod
    def cached(cls, path: Path, examples: Iterable[list[Window]], is_current: Callable[[], bool]) -> Self:
        """Open an entry of the cache. If it is not whole, one process makes it from `examples` while others wait."""
        with FileLock(path.with_suffix(".lock")):
            with suppress(OSError), open_entry(path) as file:
                return cls(file)
            write_entry(path, lambda file: _write(file, examples))
            make_room(besides=path)
            with open_entry(path) as file:
                store = cls(file)
            if not is_current():
                path.unlink()
        return store

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Window]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Window:
        self._reads += 1
        if self._reads % READS_BETWEEN_RELEASES == 0:
            self._release()
        at = bisect_right(self._starts, index) - 1
        cells = {name: column[int(index) - self._starts[at]].values for name, column in self._columns[at].items()}
        return Window(**{name: cell.to_numpy().copy() for name, cell in cells.items() if cell is not None})

    def values(self, name: str) -> Iterator[np.ndarray]:
        """Yield one field of all windows, in runs of whole windows that are joined end to end."""
        for batch in self._batches:
            yield batch[name].values.to_numpy()
            self._release()

    def _release(self) -> None:
        """Leave the pages that were read to the system's file cache, so that they do not count as this process's."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._mapped.madvise(mmap.MADV_DONTNEED)
