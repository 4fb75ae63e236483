"""Output that appears whole or not at all, in folders that one job at a time may write."""

import json
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tlkit.errors import TlkitError, listing

LOCK = ".tlkit-lock"
STAGING = ".tlkit-staging"
UNFINISHED = ".tlkit-unfinished"  # work that a killed job goes on from
TURN = ".tlkit-turn"
MARKERS = ("tlkit.json", "meta.json", "export.json")
MANIFEST = ".tlkit-files"  # what tlkit wrote in a folder, and so all that it may remove


def write_json(path: Path, value: Any) -> None:
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def json_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) + "\n"


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise TlkitError(f"{path} is missing or damaged: {error}") from error


def checksum(path: Path, start: int = 0) -> int:
    with path.open("rb") as file:
        while block := file.read(2**22):
            start = zlib.crc32(block, start)
    return start


def check_version(stored: Any, newest: int, where: object) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise TlkitError(f"{where} has no format_version, so tlkit did not write it.")
    if version > newest:
        raise TlkitError(f"{where} has format version {version}; this tlkit reads up to {newest}. Upgrade tlkit.")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, which becomes `path` if the block ends well."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise TlkitError(f"Can't write {path}: {error.strerror}. Choose another --out.") from error
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a lock of the operating system's, which ends with the process however that ends."""
    created = not folder.exists()
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK, timeout=0))
        except Timeout as error:
            raise TlkitError(f"Another job is writing to {folder}. Wait for it, or choose another --out.") from error
        except OSError as error:
            raise TlkitError(f"Can't use {folder} as a folder: {error.strerror}. Choose another --out.") from error
        try:
            yield
        finally:
            if created and {path.name for path in folder.iterdir()} <= {LOCK}:
                with suppress(OSError):  # Windows keeps a file that is open
                    (folder / LOCK).unlink(missing_ok=True)
                    folder.rmdir()


@contextmanager
def claimed(folder: Path) -> Iterator[bool]:
    """Whether this process is now the one to make `folder`, of several that would."""
    lock = FileLock(folder.with_name(f".tlkit-claim-{folder.name}"), timeout=0)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock)
        except Timeout:
            pass
        except OSError as error:
            raise TlkitError(f"Can't use {folder} as a folder: {error.strerror}. Choose another --out.") from error
        yield lock.is_locked


def taking_turns(folder: Path) -> AbstractContextManager[Any]:
    """For short work on what several jobs share."""
    return FileLock(folder / TURN)


def discard(folder: Path, pattern: str = "*") -> None:
    """Remove the files that tlkit wrote there and whose names match, beginning with those that mark it finished."""
    for name in sorted(_owned(folder), key=lambda name: name not in MARKERS):
        if Path(name).match(pattern):
            (folder / name).unlink()


@contextmanager
def output_folder(
    folder: Path, *, marker: str, writes: list[str], overwrite: bool, then: Callable[[], None] = lambda: None
) -> Iterator[Path]:
    """Yield a staging folder, whose files move into `folder` if the block ends well.

    `marker` moves last, so a folder that has it is finished. `writes` holds glob patterns for the other
    files, so that a clash with the user's own is refused before any work. An earlier result stays whole
    until the new one is complete. `then` runs after the move, with the folder still locked.
    """
    with locked(folder):
        owned = _owned(folder)
        finished = {name for name in owned if name in (marker, *MARKERS)}
        if finished and not overwrite:
            raise TlkitError(f"{folder} holds a finished result. Choose another --out, or pass --overwrite.")
        foreign = _names(folder, [marker, *writes]) - owned
        if foreign:
            raise TlkitError(
                f"{folder} holds files that tlkit did not write and would have to replace: "
                f"{listing(sorted(foreign))}. Move them, or choose another --out."
            )
        staging = folder / STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _publish(staging, folder, marker, [*finished, *(owned - finished)])
            then()
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _names(folder: Path, patterns: list[str]) -> set[str]:
    paths = (path for pattern in patterns for path in folder.glob(pattern))
    return {path.relative_to(folder).as_posix() for path in paths if path.is_file()}


def _owned(folder: Path) -> set[str]:
    if not (folder / MANIFEST).exists():
        return set()
    # The folder may be a download: its list gives no right to anything outside it.
    inside = folder.resolve()
    names = read_json(folder / MANIFEST)
    return {name for name in names if (folder / name).is_file() and (folder / name).resolve().is_relative_to(inside)}


def _publish(staging: Path, folder: Path, marker: str, old: list[str]) -> None:
    new = sorted(_names(staging, ["**/*"]), key=lambda name: (name == marker, name))
    for name in old:
        (folder / name).unlink()
    write_json(folder / MANIFEST, new)
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
