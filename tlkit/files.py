"""Reading and writing single files, so that each appears whole or not at all."""

import glob
import json
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tlkit.errors import TlkitError, listing

MANIFEST = ".tlkit-files"  # lists what tlkit wrote in a folder, and so all that it may remove
CHECKPOINTS = "checkpoints"
OUR_CHECKPOINTS = ".tlkit-checkpoints"  # says that the step-N folders beside it may be removed
SWAP = ".tlkit-swap"  # says that a result is being put in the place of another, and lists the files that are to go
REPLACEMENT = ".tlkit-next-"  # begins the name of a folder in which several runs are made to replace a result


def write_json(path: Path, value: Any) -> None:
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")


def json_line(value: Any) -> str:
    """Half of a surrogate pair, as a file name that is not UTF-8 has, stays an escape."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode() + "\n"


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise TlkitError(f"{path} is missing or damaged: {error}") from error


def read_object(path: Path, *keys: str) -> dict[str, Any]:
    """Read a JSON file that must be an object with these keys."""
    stored = read_json(path)
    if not isinstance(stored, dict) or (keys := tuple(key for key in keys if key not in stored)):
        cause = f"it lacks {listing(keys)}" if isinstance(stored, dict) else "it is not a JSON object"
        raise TlkitError(f"{path} is damaged: {cause}. Restore it, or make its folder again.")
    return stored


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


def final_path(path: Path) -> Path:
    """Return the absolute path that a file will have once the replacement that holds it is swapped in."""
    return Path(*(part for part in path.resolve().parts if not part.startswith(REPLACEMENT)))


def write_error(path: Path, error: OSError) -> TlkitError:
    return TlkitError(f"Can't write {path}: {error.strerror or error}. Make room, or choose another --out.")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, which becomes `path` if the block ends well."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise write_error(path, error) from error
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(path: Path) -> None:
    """Remove what `atomic_file` left for `path` in a process that was killed."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}"):
        partial.unlink()


def follow_umask(path: Path) -> None:
    """Give a file the permissions of a new one. The safetensors library lets only the owner read its files."""
    new = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    new.touch()
    try:
        with suppress(PermissionError):  # some file systems keep no permissions
            path.chmod(new.stat().st_mode)
    finally:
        new.unlink()
