"""`tlkit compare`."""

import os
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tlkit.config.experiments import READING, CompareSettings
from tlkit.console import quietly
from tlkit.errors import TlkitError, listing
from tlkit.jobs.compare.changes import change_sections
from tlkit.jobs.compare.comparison import Compared, check_one_task
from tlkit.jobs.compare.systems import System, runs_of, stored_system
from tlkit.jobs.compare.writers import WRITERS
from tlkit.jobs.evaluate.command import score
from tlkit.jobs.signatures import with_settings
from tlkit.reports.record import RECORD, model_folder, read_record
from tlkit.reports.results import Comparison
from tlkit.runs.commands import inference_settings
from tlkit.runs.folder import result_file


@with_settings("compare")
def compare(*runs: str | os.PathLike[str], **flags: Any) -> Comparison:
    """Say whether runs differ by more than examples and seeds explain. The others are set against the first."""
    listed = runs[0] if len(runs) == 1 else list(runs)
    settings = CompareSettings.parse({**({"runs": listed} if runs else {}), **flags})
    if settings.out and settings.out.suffix.lower() not in WRITERS:
        raise TlkitError(f"--out {settings.out} should end in .html, .md, .csv or .tex.")
    folders = [Path(run) for run in settings.runs]
    if len(folders) < 2:
        raise TlkitError("Name at least two run folders.")
    claimed = result_file(settings.out, settings, overwrite=settings.overwrite) if settings.out else nullcontext()
    with quietly(settings.quiet), claimed, tempfile.TemporaryDirectory() as scratch:
        named = dict(zip(_names(folders), folders, strict=True))
        if settings.data is None:
            systems, split = [stored_system(*entry) for entry in named.items()], settings.split
        else:
            check_one_task({x: read_record(model_folder(x)) for x in folders if (x / RECORD).is_file()}, settings.task)
            systems = [_scored(*entry, settings, Path(scratch, str(at))) for at, entry in enumerate(named.items())]
            split, *others = read_record(systems[0].runs[0]).data
            if others:
                raise TlkitError(f"--data holds several sets, {listing([split, *others])}. Name one of them.")
        compared = Compared(systems, split, settings.by, settings.task)
        result = Comparison(compared.result())
        if settings.out:
            WRITERS[settings.out.suffix.lower()](settings.out, result, lambda: change_sections(compared))
    return result


def _names(folders: list[Path]) -> list[str]:
    """Return the shortest ends of their paths that tell them apart."""
    parts = [folder.resolve().parts for folder in folders]
    if len(set(parts)) < len(parts):
        raise TlkitError("A folder is named twice.")
    depth = next(n for n in range(1, max(map(len, parts)) + 1) if len({x[-n:] for x in parts}) == len(parts))
    return ["/".join(x[-depth:]) for x in parts]


def _scored(name: str, model: Path, settings: CompareSettings, scratch: Path) -> System:
    """Score a model on --data. Of several seeds, each that still has its weights is scored."""
    seeds = runs_of(model) if (model / RECORD).is_file() else []
    seeds = [run for run in seeds if not (read_record(run).weights_removed or run.name.startswith("fold"))]
    flags = {key: getattr(settings, key) for key in (*READING, "data", "task", "quiet")}
    flags["split"] = settings.split or "test"
    folders = list[Path]()
    for run in seeds or [model]:
        folders.append(scratch / str(len(folders)))
        folders[-1].mkdir(parents=True)
        own = {"model": run.as_posix(), "out": folders[-1]} | ({"seed": read_record(run).seed} if seeds else {})
        score(inference_settings("evaluate", flags | own), folders[-1], to_compare=True)
    return System(name, model, folders, seeds or folders, is_scored_now=True)
