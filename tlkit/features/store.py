"""The feature store: a folder that NumPy alone can open."""

import os
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.errors import TlkitError
from tlkit.files import check_version, json_line, read_json, write_json

FORMAT_VERSION = 1
META, FEATURES, OFFSETS, ROWS = "meta.json", "features.npy", "offsets.npy", "rows.jsonl"


def write_store(
    folder: Path,
    examples: Iterable[tuple[np.ndarray, dict[str, Any]]],
    width: int,
    dtype: str,
    meta: dict[str, Any],
) -> None:
    """Stream each example's rows, and the line that says what they stand for, to disk."""
    offsets = array("q", [0])
    with (folder / FEATURES).open("wb") as features, (folder / ROWS).open("w", encoding="utf-8") as lines:

        def write_header() -> None:  # NumPy pads a header so that its size holds for any number of rows
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (offsets[-1], width)}
            np.lib.format.write_array_header_1_0(features, header)

        write_header()
        for rows, description in examples:
            try:
                with np.errstate(over="raise"):
                    features.write(np.ascontiguousarray(rows, dtype=dtype).reshape(-1).data)
            except FloatingPointError as error:
                raise TlkitError(f"Example {len(offsets)} has values too large for {dtype}. Use float32.") from error
            lines.write(json_line(description))
            offsets.append(offsets[-1] + len(rows))
        features.seek(0)
        write_header()
    np.save(folder / OFFSETS, np.array(offsets, dtype=np.int64))
    sizes = {"examples": len(offsets) - 1, "rows": offsets[-1], "width": width, "dtype": dtype}
    write_json(folder / META, {"format_version": FORMAT_VERSION, **sizes, **meta})


class FeatureStore:
    """`store[i]` is the (rows, width) array of example i, memory-mapped."""

    def __init__(self, path: Path) -> None:
        if not (path / META).is_file():
            raise TlkitError(f"{path} is not a finished feature store: it has no {META}.")
        self.path = path
        self.meta: dict[str, Any] = read_json(path / META)
        check_version(self.meta, FORMAT_VERSION, path / META)
        try:
            self.features: np.ndarray = np.load(path / FEATURES, mmap_mode="r")
            self.offsets: np.ndarray = np.load(path / OFFSETS)
        except (OSError, ValueError, EOFError) as error:
            raise TlkitError(f"{path} is damaged: {error}. Copy or extract it again.") from error

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        return self.features[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __fspath__(self) -> str:
        return str(self.path)


def open_features(path: str | os.PathLike[str]) -> FeatureStore:
    """Open a folder that `extract` wrote."""
    return FeatureStore(Path(path).expanduser())
