"""Locks on result folders. They are the operating system's, so each ends with its process, however that ends."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tlkit.errors import TlkitError

LOCK = ".tlkit-lock"  # alone for a job of one run, and followed by "-JOB-CALL-ID" for a call that shares its folder
TURN = ".tlkit-turn"
RUN_LOCK = ".tlkit-claim-"


@contextmanager
def exclusive_lock(folder: Path) -> Iterator[None]:
    """Keep every other job out of `folder`."""
    with _created(folder), ExitStack() as stack:
        if not _acquire(folder / LOCK, stack) or active_calls(folder):
            raise _busy(folder)
        yield


@contextmanager
def shared_lock(folder: Path, job: str, call: str) -> Iterator[Path]:
    """Keep all but the calls of the same `job` out of `folder`. Yield this call's lock file."""
    path = folder / f"{LOCK}-{job}-{call}-{uuid.uuid4().hex[:8]}"
    with _created(folder), ExitStack() as stack:
        with taking_turns(folder):
            stack.callback(_remove, path)
            _acquire(path, stack)
            if _is_held(folder / LOCK) or any(other != job for other, _ in active_calls(folder, besides=path)):
                raise _busy(folder)
        yield path


def active_calls(folder: Path, besides: Path | None = None) -> list[tuple[str, str]]:
    """List the job and the call of each shared lock that is held, and remove the files of those that are not."""
    calls = []
    for path in folder.glob(f"{LOCK}-*-*-*"):
        if path != besides and _is_held(path):
            job, call, _ = path.name.rsplit("-", 3)[1:]
            calls.append((job, call))
        elif path != besides:
            _remove(path)
    return calls


@contextmanager
def run_lock(folder: Path) -> Iterator[bool]:
    """Yield whether this call is the one to train the run in `folder`, of several calls that would."""
    with ExitStack() as stack:
        yield _acquire(folder.with_name(RUN_LOCK + folder.name), stack)


def is_being_written(folder: Path) -> bool:
    """Tell whether a job holds `folder`, or a call of a larger job has taken it as its next run."""
    return _is_held(folder / LOCK) or _is_held(folder.with_name(RUN_LOCK + folder.name))


def taking_turns(folder: Path) -> AbstractContextManager[Any]:
    """Wait for the other calls that share `folder`, in order to do short work on what they share."""
    return FileLock(folder / TURN)


def remove_if_empty(folder: Path) -> None:
    """Remove a folder that holds nothing but lock files that nobody holds."""
    with suppress(OSError):  # it is absent, or Windows keeps a file that is open
        paths = list(folder.iterdir())
        if all(path.name.startswith((LOCK, TURN, RUN_LOCK)) and not _is_held(path) for path in paths):
            for path in paths:
                path.unlink(missing_ok=True)
            folder.rmdir()


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Create `folder` for the block, and remove it again if the block wrote nothing."""
    existed = folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(folder, error) from error
    try:
        yield
    finally:
        if not existed:
            remove_if_empty(folder)


def _acquire(path: Path, stack: ExitStack) -> bool:
    try:
        stack.enter_context(FileLock(path, timeout=0))
    except Timeout:
        return False
    except OSError as error:
        raise _unusable(path.parent, error) from error
    return True


def _is_held(path: Path) -> bool:
    with ExitStack() as stack:
        return path.exists() and not _acquire(path, stack)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _busy(folder: Path) -> TlkitError:
    return TlkitError(f"Another job is writing to {folder}. Wait for it, or choose another --out.")


def _unusable(folder: Path, error: OSError) -> TlkitError:
    return TlkitError(f"Can't use {folder} as a folder: {error.strerror}. Choose another --out.")
