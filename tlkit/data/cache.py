"""The cache of tokenised text, and of what passes over large data have found. See docs/reference/running.md."""

import hashlib
import os
import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar, get_type_hints

from pydantic import TypeAdapter

from tlkit.data.content import Content
from tlkit.data.examples import Split
from tlkit.errors import TlkitError
from tlkit.files import atomic_file

P = ParamSpec("P")
T = TypeVar("T")

LEAST_SIZE = 500_000  # bytes of data; less is read again in about the time that finding it would take
MOST_BYTES, MOST_DAYS = 10 * 10**9, 30
SEAL, BLOCK = 4, 2**20  # bytes
OURS = re.compile(r"\.?[0-9a-f]{64}\.(json|arrow|lock)(\.[0-9a-f]{8})?")


def cache_folder() -> Path | None:
    """Return the folder of the cache, or None if it is turned off."""
    from huggingface_hub.constants import HF_HOME

    place = os.environ.get("TLKIT_CACHE") or str(Path(HF_HOME, "tlkit"))
    return None if place.lower() == "none" else Path(place).expanduser()


def cached_files() -> dict[Path, os.stat_result]:
    """List what tlkit has put in the cache's folder, which may hold other files too."""
    folder, files = cache_folder(), dict[Path, os.stat_result]()
    for path in folder.glob("*") if folder else ():
        with suppress(FileNotFoundError):  # Another job has just removed it.
            files |= {path: path.stat()} if OURS.fullmatch(path.name) else {}
    return files


def clear_cache() -> None:
    for path in cached_files():
        with suppress(IsADirectoryError):
            path.unlink(missing_ok=True)


def make_room(besides: Path) -> None:
    """Remove the entries that have been unused for long, and the least recently used of those that do not fit."""
    total = 0
    for path, status in sorted(cached_files().items(), key=lambda entry: -entry[1].st_mtime):
        total += status.st_size
        if path != besides and (total > MOST_BYTES or time.time() - status.st_mtime > MOST_DAYS * 86_400):
            with suppress(OSError):
                path.unlink()


@cache
def _code() -> str:
    """Return a digest of the code that reads and tokenises, as two installs may have the same version number."""
    hasher = hashlib.sha256(ascii([version("tokenizers"), version("regex")]).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        hasher.update(path.read_bytes())
    return hasher.hexdigest()


def is_current(splits: list[Split]) -> bool:
    """Tell whether the content of each split is known, and its files are still those that were opened."""
    return all(isinstance(split.read, Content) and split.read.is_unchanged() for split in splits)


def entry(splits: list[Split], how: Callable[[], Any], suffix: str) -> Path | None:
    """Return the file for some work on `splits`, or None if it is not cached. `how` gives what else decides it."""
    contents = [split.read for split in splits if isinstance(split.read, Content)]
    if not is_current(splits) or sum(x.size for x in contents) < LEAST_SIZE or not (folder := cache_folder()):
        return None
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)  # It holds the user's text.
    if not os.access(folder, os.W_OK):
        return None
    parts = [_code(), [x.key for x in contents], [(x.name, x.class_names, x.left_out) for x in splits], how()]
    return folder / f"{hashlib.sha256(ascii(parts).encode()).hexdigest()}{suffix}"


def write_entry(path: Path, write: Callable[[Any], Any]) -> None:
    """Have `write` fill an entry's open file. It appears whole, for its owner alone, and with a checksum at its end."""
    try:
        with atomic_file(path) as partial, partial.open("w+b") as file:
            partial.chmod(0o600)
            write(file)
            file.write(_seal(path, file, file.tell()))
    except TlkitError as error:
        raise error.__cause__ if isinstance(error.__cause__, OSError) else error from None


def open_entry(path: Path) -> IO[bytes]:
    """Open an entry, whose last `SEAL` bytes are not its content. One that is absent or damaged is an `OSError`."""
    file = path.open("rb")
    if (size := file.seek(0, os.SEEK_END) - SEAL) < 0 or _seal(path, file, size) != file.read():
        file.close()
        raise OSError(f"{path} is damaged")
    with suppress(OSError):
        os.utime(path)
    file.seek(0)
    return file


def _seal(path: Path, file: IO[bytes], size: int) -> bytes:
    """Return the checksum of an entry's name and its first `size` bytes."""
    total = zlib.crc32(path.name.encode())
    file.seek(0)
    for start in range(0, size, BLOCK):
        total = zlib.crc32(file.read(min(BLOCK, size - start)), total)
    return total.to_bytes(SEAL)


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Cache, as JSON, the result of a function that reads splits through and has no other effect.

    Its arguments are splits, mappings of splits, and values whose repr tells them apart. With a user's own class
    among them nothing is cached, as its code may have changed.
    """

    @wraps(function)
    def recall(*arguments: P.args, **keywords: P.kwargs) -> T:
        splits: list[Split] = []

        def plain(value: Any) -> Any:
            if isinstance(value, Split):
                splits.append(value)
                return len(splits)
            return {name: plain(x) for name, x in value.items()} if isinstance(value, dict) else value

        others = plain(dict(enumerate(arguments)) | keywords)
        is_ours = all(value.__module__.startswith("tlkit.") for value in others.values() if isinstance(value, type))
        path = is_ours and entry(splits, lambda: (function.__module__, function.__qualname__, others), ".json")
        if not path:
            return function(*arguments, **keywords)
        form = TypeAdapter(get_type_hints(function)["return"])
        with suppress(OSError, ValueError), open_entry(path) as file:  # It may be absent or damaged.
            return form.validate_json(file.read()[:-SEAL])
        result = function(*arguments, **keywords)
        with suppress(OSError, ValueError):  # A cache that can't be written only costs time.
            if is_current(splits):
                write_entry(path, lambda file: file.write(form.dump_json(result)))
        return result

    return recall
