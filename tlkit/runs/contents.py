"""What a folder holds: which kind of result, and which of its files tlkit wrote."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tlkit.data.formats.standoff.brat import CONFIGURATION
from tlkit.errors import TlkitError
from tlkit.features.store import META
from tlkit.features.writer import STATE
from tlkit.files import (
    CHECKPOINTS,
    MANIFEST,
    OUR_CHECKPOINTS,
    REPLACEMENT,
    checksum,
    read_json,
    read_object,
    write_json,
)
from tlkit.reports.record import RECORD, read_record

UNFINISHED = ".tlkit-unfinished"  # the work that a stopped `extract` or `probe` goes on from
JOB = ".tlkit-job"  # the run folders and the settings of a job of several runs, finished or not
RUN_FOLDER = re.compile(r"(?:fold-(\d+)-)?(?:seed|trial)-(\d+)")
TRIAL, STAGE_TEXT = "trial.json", "text.jsonl.gz"  # what `search` and `adapt` put in a run's folder before it starts
EDITABLE = (".md", ".yaml", ".ann", ".txt", ".conf")
SECONDS_TO_COPY = 2


@dataclass(frozen=True)
class Kind:
    """A kind of result. `--overwrite` replaces a result only with one of the same kind."""

    name: str
    marker: str  # the file that is written last, and says that the result is finished


RUN = Kind("a trained run", RECORD)
EVALUATION = Kind("the scores of `evaluate`", RECORD)
STORE = Kind("a feature store", META)
EXPORT = Kind("an exported model", "export.json")
ANNOTATIONS = Kind("BRAT files", CONFIGURATION)
MARKERS = (RUN.marker, STORE.marker, EXPORT.marker, ANNOTATIONS.marker)


def kind_of(folder: Path) -> Kind | None:
    """Return the kind of the result in `folder`, finished or not, or None if it holds none."""
    listed = listed_files(folder)
    if finished := [kind for kind in (RUN, STORE, EXPORT, ANNOTATIONS) if folder / kind.marker in listed]:
        return EVALUATION if finished[0] is RUN and read_record(folder).scoring else finished[0]
    if checkpoint_files(folder) or run_folders(folder):
        return RUN
    return STORE if (folder / UNFINISHED / STATE).exists() else None


def is_finished(folder: Path) -> bool:
    return not listed_files(folder).isdisjoint(folder / marker for marker in MARKERS)


def listed_files(folder: Path) -> set[Path]:
    """Return the files that the folder's manifest lists. A download's list gives no right to anything outside."""
    paths = (folder / name for name in read_manifest(folder))
    return {path for path in paths if path.is_file() and _is_inside(path.parent, folder)}


def checkpoint_files(folder: Path) -> set[Path]:
    marker = folder / CHECKPOINTS / OUR_CHECKPOINTS
    files = set(marker.parent.glob("step-*/*")) if marker.exists() else set()
    return files | {marker} if files else set()


def run_folders(folder: Path) -> list[Path]:
    """List the runs, finished or not, that a job of several runs has made in `folder` and its subfolders."""
    named = [folder / name for name in read_job(folder)["runs"]]
    parents = {folder, *(path.parent for path in named)}
    record = read_record(folder)
    if record.tasks:  # Summaries of version 1 have no list of their runs.
        parents |= {folder / name for name in record.tasks}
    elif any(folder.glob(f"pretrained/*/{STAGE_TEXT}")):
        parents |= {folder / arm for arm in ("base", "tapt", "dapt", "both")}
        named += [folder / "pretrained" / arm for arm in ("tapt", "dapt", "both")]
    numbered = (path for parent in parents for path in parent.glob("*-*") if RUN_FOLDER.fullmatch(path.name))
    return sorted({path for path in (*named, *numbered) if _is_inside(path, folder) and run_files(path)})


def read_job(folder: Path) -> dict[str, Any]:
    return read_object(folder / JOB, "runs", "settings") if (folder / JOB).is_file() else {"runs": [], "settings": {}}


def run_files(run: Path) -> set[Path]:
    """Return all that tlkit wrote for one run of a job of several."""
    beside = {path for name in (MANIFEST, TRIAL, STAGE_TEXT) if (path := run / name).is_file()}
    return listed_files(run) | checkpoint_files(run) | beside


def owned_files(folder: Path) -> set[Path]:
    """Return every file of the result in `folder`, with its runs, their summaries and any checkpoints."""
    runs = run_folders(folder)
    owned = checkpoint_files(folder).union(*map(run_files, runs))
    for summary in {folder, *(run.parent for run in runs)}:
        owned |= listed_files(summary) | {path for name in (MANIFEST, JOB) if (path := summary / name).is_file()}
    return owned


def replacements(folder: Path) -> list[Path]:
    """List the hidden folders in which jobs of several runs are making a result to replace this one."""
    return sorted(folder.glob(f"{REPLACEMENT}*"))


def edited_files(folder: Path) -> set[Path]:
    """Return the cards, recipes and BRAT files in `folder` that have changed since tlkit wrote them."""
    totals = read_manifest(folder)

    def is_edited(path: Path) -> bool:
        if (total := totals.get(path.relative_to(folder).as_posix())) is not None:
            return checksum(path) != total
        return path.stat().st_mtime > (folder / MANIFEST).stat().st_mtime + SECONDS_TO_COPY

    return {path for path in listed_files(folder) if path.suffix in EDITABLE and is_edited(path)}


def write_manifest(staging: Path, more: dict[str, int | None]) -> None:
    """List the files in `staging`, with a checksum for each that a user might edit, and the entries of `more`."""
    paths = {path.relative_to(staging).as_posix(): path for path in sorted(staging.rglob("*")) if path.is_file()}
    totals = {name: checksum(path) if path.suffix in EDITABLE else None for name, path in paths.items()}
    write_json(staging / MANIFEST, more | totals)


def read_manifest(folder: Path) -> dict[str, int | None]:
    """Return each listed name with its checksum, if it has one. Version 1 is a list of names alone."""
    stored = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else {}
    if not isinstance(stored, dict | list) or not all(isinstance(name, str) for name in stored):
        raise TlkitError(
            f"{folder / MANIFEST} is damaged, so tlkit can't tell its files from yours. Choose another --out."
        )
    return stored if isinstance(stored, dict) else dict.fromkeys(stored)


def _is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(
        folder.resolve()
    )  # Unlike `resolve`, it bears a circle of links.
