"""The windows of a training set, on disk so that memory stays flat."""

import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tlkit.data.text.windows import Window

FIELDS = ("ids", "positions", "targets", "types", "groups", "slots", "segments")
ABSENT = -1


class WindowStore:
    """Random access to windows in a private file, which the system removes however the process ends."""

    def __init__(self, examples: Iterable[list[Window]]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._sizes = array("i")  # of each field of each window, in 4-byte numbers
        self._starts = array("q", [0])
        self._dtypes: dict[str, type] = {}
        self.truncated = self.tokens = 0
        for windows in examples:
            self.truncated += any(window.truncated for window in windows)
            for window in windows:
                self._append(window)

    def _append(self, window: Window) -> None:
        end = self._starts[-1]
        for name in FIELDS:
            values = getattr(window, name)
            self._sizes.append(ABSENT if values is None else len(values))
            if values is not None:
                dtype = self._dtypes.setdefault(name, np.float32 if values.dtype.kind == "f" else np.int32)
                end += self._file.write(values.astype(dtype, copy=False).tobytes())
        self._starts.append(end)
        self.tokens += len(window.ids)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __iter__(self) -> Iterator[Window]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Window:
        self._file.seek(self._starts[index])
        stored, offset = self._file.read(self._starts[index + 1] - self._starts[index]), 0
        fields: dict[str, Any] = {}
        for name, size in zip(FIELDS, self._sizes[index * len(FIELDS) : (index + 1) * len(FIELDS)], strict=True):
            if size != ABSENT:
                fields[name] = np.frombuffer(stored, self._dtypes[name], size, offset)
                offset += 4 * size
        return Window(**fields)
