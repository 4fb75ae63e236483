"""The owner of `--out`. Every command claims the folder or file that it writes through this module.

A claim takes the lock, and refuses a place that holds one of the job's inputs, another kind of result, or a file of
the user's. The old result stays usable until the new one is complete, and then none of it remains.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tlkit.config.fields import Location, Settings, flag, is_path
from tlkit.console import warn
from tlkit.data.splits.folders import data_files
from tlkit.engine.tracking import LOGS
from tlkit.errors import TlkitError
from tlkit.files import CHECKPOINTS, MANIFEST, atomic_file, checksum, read_json, remove_partial_files, write_error
from tlkit.models.files import adapter
from tlkit.runs import contents
from tlkit.runs.contents import Kind
from tlkit.runs.locks import exclusive_lock, is_being_written
from tlkit.runs.swap import finish_swap, in_the_way, refuse_foreign, staging_folder, swap

OUTPUTS = ("out", "cache", "submission")
MODELS = ("model", "teacher")


@contextmanager
def result_folder(folder: Path, result: Kind, writes: list[str], settings: Settings) -> Iterator[Path]:
    """Yield a staging folder, whose files replace the result in `folder` if the block ends well.

    `writes` holds glob patterns for those files, so that a clash with the user's own is refused before any work.
    """
    with exclusive_lock(folder):
        finish_swap(folder)
        runs, overwrite = contents.run_folders(folder), getattr(settings, "overwrite", False)
        check_claim(folder, result, writes, settings, contents.owned_files(folder))
        if any(map(is_being_written, runs)):
            raise TlkitError(f"Another job is writing below {folder}. Wait for it, or choose another --out.")
        if not overwrite and (runs or contents.is_finished(folder)):
            held = "a finished result" if contents.is_finished(folder) else "an unfinished job of several runs"
            raise TlkitError(f"{folder} holds {held}. Choose another --out, or pass --overwrite.")
        with staging_folder(folder) as staging:
            yield staging
            old = contents.owned_files(folder)
            logs = {path for path in (folder / LOGS / "tlkit").rglob("*") if path.is_file()} - old
            contents.write_manifest(staging, {path.relative_to(folder).as_posix(): None for path in logs})
            swap(folder, old)
        remove_unfinished(folder)


def annotations_folder(folder: Path, settings: Settings) -> AbstractContextManager[Path]:
    """Claim a folder for BRAT, unless someone has worked in it."""
    if edited := sorted(contents.edited_files(folder)):
        raise TlkitError(f"{edited[0]} has been edited since tlkit wrote it, and would be lost. Choose another --out.")
    return result_folder(folder, contents.ANNOTATIONS, ["**/*.txt", "**/*.ann"], settings)


def check_claim(folder: Path, result: Kind, writes: list[str], settings: Settings, replaced: set[Path]) -> None:
    """Refuse to put a result of this kind in the place of the files `replaced` in `folder`, if work would be lost."""
    _refuse_inputs(settings, folder, replaced)
    if (held := contents.kind_of(folder)) not in (None, result):
        assert held
        raise TlkitError(f"{folder} holds {held.name}, which {result.name} never replaces. Choose another --out.")
    clashes = in_the_way(folder, [result.marker, *writes])
    if result is contents.RUN and os.path.lexists(folder / CHECKPOINTS) and not (folder / CHECKPOINTS).is_dir():
        clashes.add(folder / CHECKPOINTS)
    refuse_foreign(folder, clashes - contents.owned_files(folder))


def remove_unfinished(folder: Path) -> None:
    """Remove the hidden work of stopped jobs, which a new result has made useless."""
    for path in (folder / contents.UNFINISHED, *contents.replacements(folder)):
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def summary_folder(folder: Path) -> Iterator[Path]:
    """Yield a staging folder for a new summary of the runs in `folder`, which the caller has claimed.

    A card or recipe that the user has edited stays, and the new one is written beside it if it says something new.
    """
    with staging_folder(folder) as staging:
        yield staging
        old, written = contents.listed_files(folder), contents.read_manifest(folder)
        kept = {path for path in contents.edited_files(folder) if (staging / path.name).exists()}
        for path in kept:
            new, beside = staging / path.name, path.with_suffix(f".new{path.suffix}")
            if checksum(new) == written[path.name]:
                new.unlink()
            else:
                new.rename(staging / beside.name)
                warn(f"You have edited {path}, so it stays as it is. The present one is {beside.name}.")
        contents.write_manifest(staging, {path.name: written[path.name] or 0 for path in kept})
        swap(folder, (old | {folder / MANIFEST}) - kept)


@contextmanager
def result_file(path: Path, settings: Settings, *, overwrite: bool) -> Iterator[None]:
    """Claim a single file, which the block writes with `atomic_file`."""
    _refuse_inputs(settings, path, {path})
    mark, folders = path.with_name(f".{path.name}.tlkit"), [x for x in _inputs(settings) if x[1].is_dir()]
    _refuse_files_of(folders, path, mark)
    for folder in list(path.resolve().parents)[:2]:
        if path.resolve() in contents.listed_files(folder):
            raise TlkitError(f"{path} is part of the result in {folder}. Choose another --out.")
    lock = path.with_name(f".{path.name}.lock")
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock, timeout=0))
        except Timeout as error:
            raise TlkitError(f"Another job is writing {path}. Wait for it, or choose another --out.") from error
        except OSError as error:
            raise write_error(path, error) from error
        try:
            if path.is_dir() or (path.exists() and not overwrite):
                raise TlkitError(f"{path} exists. Choose another --out, or pass --overwrite to replace a file.")
            remove_partial_files(path)
            yield
            if path.is_file() and any(
                path.resolve().is_relative_to(folder) for name, folder in folders if name == "data"
            ):
                mark.write_text(str(checksum(path)))
        except OSError as error:
            if error.filename is not None and Path(error.filename).parent != path.parent:
                raise
            raise write_error(path, error) from error
        finally:
            with suppress(OSError):  # Windows keeps a file that is open.
                lock.unlink()


def _refuse_files_of(folders: list[tuple[str, Path]], path: Path, mark: Path) -> None:
    """Refuse to replace a file of the folder of data, unless its `mark` has the checksum of tlkit's own output."""
    if not path.is_file() or (mark.is_file() and mark.read_bytes() == str(checksum(path)).encode()):
        return
    for folder in (folder for name, folder in folders if name == "data"):
        if any((folder / file).samefile(path) for file in data_files(folder)[0]):
            raise TlkitError(
                f"--out {path} is one of this job's own --data, which would be lost. Choose another --out."
            )


def write_page(path: Path, page: str) -> None:
    with atomic_file(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _refuse_inputs(settings: Settings, out: Path, replaced: set[Path]) -> None:
    lost = {path.parent.resolve() / path.name for path in replaced if path.exists()}
    holders = {parent for path in lost for parent in path.parents if parent.is_relative_to(out.resolve())}
    for name, path in _inputs(settings):
        # Data may lie beside a result in the same folder, and is not touched there.
        if path in lost or (path in holders and (name in MODELS or path != out.resolve())):
            raise TlkitError(
                f"--out {out} holds this job's own {flag(name)}, which would be lost. Choose another --out."
            )


def _inputs(settings: Settings) -> Iterable[tuple[str, Path]]:
    for name, value in settings:
        if name not in OUTPUTS and settings.marker(name, Location):
            for path in (Path(item) for item in (value if isinstance(value, list) else [value]) if is_path(item)):
                yield name, path.resolve()
                if name in MODELS and (path / adapter.CONFIG).is_file():
                    yield name, (path / str(read_json(path / adapter.CONFIG).get("base_model_name_or_path"))).resolve()
