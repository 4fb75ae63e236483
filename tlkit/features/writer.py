"""Writing a feature store at flat memory, in such a way that a killed job can go on."""

import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tlkit.console import say
from tlkit.errors import TlkitError
from tlkit.features.store import FEATURES, FORMAT_VERSION, META, OFFSETS, ROWS
from tlkit.files import json_line, read_json, write_json

FILES = [FEATURES, OFFSETS, ROWS]
STATE = "state.json"  # how much of each file is known to be on the disk
STATE_VERSION = 1
SECONDS_BETWEEN_SAVES = 5


def size_in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def check_space(folder: Path, size: int, remedy: str) -> None:
    """Refuse to store `size` bytes in `folder` if the disk can't hold them.

    What it holds now is among them or will go.
    """
    held = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if size > free + held:
        raise TlkitError(
            f"The features take {size_in_words(size)}, and the disk has {size_in_words(free + held)} free. {remedy}"
        )


class StoreWriter:
    def __init__(self, folder: Path, job: str, shape: tuple[int, ...], dtype: str, cleanup: ExitStack) -> None:
        self._folder, self._job, self._shape, self._dtype = folder, job, shape, np.dtype(dtype)
        state = self._earlier_state()
        folder.mkdir(parents=True, exist_ok=True)
        self.examples, self.rows = state.get("examples", 0), state.get("rows", 0)
        self._files: dict[str, BinaryIO] = {}
        for name in FILES:
            (folder / name).touch()
            file = self._files[name] = cleanup.enter_context((folder / name).open("r+b"))
            file.seek(file.truncate(state["sizes"][name] if state else 0))
        if not state:
            self._write_headers()
            self._files[OFFSETS].write(np.int64(0).tobytes())
        self._saved_at = time.monotonic()

    def _earlier_state(self) -> dict[str, Any]:
        with suppress(TlkitError, OSError):
            state = read_json(self._folder / STATE)
            if (state["format_version"], state["job"]) != (STATE_VERSION, self._job):
                say("An unfinished job had another model, other data or other settings, so this one starts over.")
            elif all((self._folder / name).stat().st_size >= state["sizes"][name] for name in FILES):
                return state
        (self._folder / STATE).unlink(missing_ok=True)
        return {}

    def _write_headers(self) -> None:
        """NumPy pads a header so that its size holds for any number of rows."""
        arrays = {
            FEATURES: (self._dtype, (self.rows, *self._shape)),
            OFFSETS: (np.dtype(np.int64), (self.examples + 1,)),
        }
        for name, (dtype, shape) in arrays.items():
            self._files[name].seek(0)
            header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(self._files[name], header)

    def add(self, rows: np.ndarray, description: dict[str, Any]) -> None:
        try:
            with np.errstate(over="raise"):
                values = np.ascontiguousarray(rows, self._dtype).reshape(len(rows) * math.prod(self._shape))
        except FloatingPointError as error:
            raise TlkitError(
                f"Example {self.examples + 1} has values too large for {self._dtype}. Use --dtype float32."
            ) from error
        self._files[FEATURES].write(values.data)
        self._files[ROWS].write(json_line(description).encode())
        self.examples, self.rows = self.examples + 1, self.rows + len(rows)
        self._files[OFFSETS].write(np.int64(self.rows).tobytes())
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self._save()

    def _save(self) -> None:
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        sizes = {name: file.tell() for name, file in self._files.items()}
        state = {"job": self._job, "examples": self.examples, "rows": self.rows, "sizes": sizes}
        write_json(self._folder / STATE, {"format_version": STATE_VERSION, **state})
        self._saved_at = time.monotonic()

    def finish(self, meta: dict[str, Any]) -> None:
        """Write the last files, after which the folder opens as a store."""
        self._save()
        self._write_headers()
        for file in self._files.values():
            file.close()
        sizes = {"examples": self.examples, "rows": self.rows, "width": self._shape[-1], "dtype": self._dtype.name}
        write_json(self._folder / META, {"format_version": FORMAT_VERSION, **sizes, **meta})


@contextmanager
def writing_store(folder: Path, job: str, shape: tuple[int, ...], dtype: str) -> Iterator[StoreWriter]:
    """Yield a writer for rows of this `shape`.

    If `folder` holds part of the same `job`, its `examples` are done already.
    """
    try:
        with ExitStack() as cleanup:
            yield StoreWriter(folder, job, shape, dtype, cleanup)
    except OSError as error:
        raise TlkitError(
            f"Can't write the features: {error.strerror}. Make room, and run the command again to go on."
        ) from error
    finally:
        if not (folder / STATE).exists():
            shutil.rmtree(folder, ignore_errors=True)
