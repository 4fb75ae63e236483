"""Putting a complete result in the place of another.

The new files wait in a staging folder. A journal then commits the swap: once it is written, the swap is finished
whatever happens, if need be by the next job that claims the folder.
"""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tlkit.console import warn
from tlkit.engine.signals import signals
from tlkit.errors import TlkitError, listing
from tlkit.files import MANIFEST, SWAP, follow_umask, read_json, remove_partial_files, write_error, write_json
from tlkit.runs.contents import MARKERS, edited_files
from tlkit.runs.locks import remove_if_empty

STAGING = ".tlkit-staging"


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty staging folder. It is removed after the block, unless a swap has yet to finish."""
    staging = folder / STAGING
    finish_swap(folder)
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir()
        yield staging
    except OSError as error:
        if error.filename is not None and not Path(error.filename).is_relative_to(folder):
            raise
        raise write_error(folder, error) from error
    finally:
        if not (folder / SWAP).exists():
            shutil.rmtree(staging, ignore_errors=True)


def swap(folder: Path, old: set[Path]) -> None:
    """Replace the files `old` with those that are staged. A card or recipe that the user edited gets a new name."""
    staging = folder / STAGING
    refuse_foreign(folder, in_the_way(folder, map(glob.escape, _staged(folder))) - old)
    for path in staging.rglob("*.safetensors"):
        follow_umask(path)
    edited = old & set().union(*(edited_files(path.parent) for path in old if path.name == MANIFEST))
    with signals() as interrupts, interrupts.held():
        for path in sorted(edited):
            names = (path.with_suffix(f".edited{n if n > 1 else ''}{path.suffix}") for n in count(1))
            kept = shutil.copy2(path, next(name for name in names if not name.exists()))
            warn(f"You had edited {path}, so it is kept as {Path(kept).name}.")
        write_json(folder / SWAP, sorted(path.relative_to(folder).as_posix() for path in old))
        try:
            finish_swap(folder)
        except BaseException:
            finish_swap(folder)
            raise


def finish_swap(folder: Path) -> None:
    """Carry out a committed swap from wherever it stands. Markers go first and come last."""
    remove_partial_files(folder / SWAP)
    if not (folder / SWAP).exists():
        return
    waiting, staging = _staged(folder), folder / STAGING
    old = _journal(folder) if waiting else []  # If the new files are gone, the old ones are all there is.
    blocked = in_the_way(folder, map(glob.escape, waiting))
    refuse_foreign(folder, {x for x in blocked if x.is_dir() or x.relative_to(folder).as_posix() not in waiting})
    for name in sorted(old, key=_order, reverse=True):
        (folder / name).unlink(missing_ok=True)
    for path in sorted({folder / parent for name in old for parent in Path(name).parents[:-1]}, reverse=True):
        remove_if_empty(path)
    write_json(folder / SWAP, [])  # The new files have some of the same names.
    for name in sorted(waiting, key=_order):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
    (folder / SWAP).unlink()


def _journal(folder: Path) -> list[str]:
    """Return the files that are still to go. Where that is damaged, the new files just take their places."""
    try:
        names = list(read_json(folder / SWAP))
        return [name for name in names if (folder / name).parent.resolve().is_relative_to(folder.resolve())]
    except (TlkitError, TypeError):
        return []


def in_the_way(folder: Path, patterns: Iterable[str]) -> set[Path]:
    """Return what stands where files of these glob patterns are to go, or where a folder above them is."""
    found, parents = set[Path](), set[Path]()
    for pattern in patterns:
        found.update(folder.glob(pattern) if glob.has_magic(pattern) else filter(os.path.lexists, [folder / pattern]))
        parents.update(folder / parent for parent in Path(pattern).parents[:-1])
    return found | {path for path in parents if path.is_symlink() or path.is_file()}


def refuse_foreign(folder: Path, foreign: set[Path]) -> None:
    if foreign:
        names = sorted(path.relative_to(folder).as_posix() for path in foreign)
        raise TlkitError(
            f"{folder} holds files that tlkit did not write and would have to replace: {listing(names)}. "
            "Move them, or choose another --out."
        )


def link_files(paths: Iterable[Path], source: Path, target: Path) -> None:
    """Give files below `source` the same names below `target`. tlkit never changes a stored file in place."""
    for path in paths:
        link = target / path.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        try:
            os.link(path, link)
        except OSError:  # The file system has no hard links.
            shutil.copy2(path, link)


def _staged(folder: Path) -> list[str]:
    staging = folder / STAGING
    return [path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()]


def _order(name: str) -> tuple[bool, int, str]:
    return Path(name).name in MARKERS, -name.count("/"), name
