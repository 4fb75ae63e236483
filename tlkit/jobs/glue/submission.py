"""`tlkit glue --submission`."""

import zipfile
from pathlib import Path
from typing import Any

from tlkit.config.training import GlueSettings
from tlkit.console import say, warn
from tlkit.errors import TlkitError
from tlkit.files import atomic_file
from tlkit.jobs.glue.leaderboard import ENTRIES, HEADER, check_test, read_test, spelled
from tlkit.jobs.run import OpenRecipe
from tlkit.prediction.predictor import Predictor
from tlkit.reports.record import model_folder, read_record
from tlkit.runs.commands import settings_class
from tlkit.runs.folder import result_file

FOR_PREDICTION = {"device", "precision", "fast", "batch_tokens", "trust_remote_code"}


def check_replaceable(path: Path) -> None:
    """An earlier submission is replaced, and no other file."""
    if path.suffix.lower() != ".zip":
        raise TlkitError(f"--submission {path} should end in .zip.")
    if path.exists():
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if set(archive.namelist()) <= ENTRIES.keys():
                    return
        raise TlkitError(f"{path} exists, and is not a GLUE submission. Choose another --submission.")


def write_submission(settings: GlueSettings, path: Path, data: Any) -> dict[str, Any]:
    """Predict with each task's best run on dev.

    Without `data`, test sets come from where that run's training data did.
    """
    sets, missing = {}, {}
    for name, entry in ENTRIES.items():
        if not read_record(settings.out / entry.task):
            missing[name] = f"no finished run of {entry.task}"
            continue
        run = model_folder(settings.out / entry.task)
        source = data if data is not None else OpenRecipe.of(run).values["data"]
        if source is None or (split := read_test(source, entry)) is None:
            missing[name] = "no test set in the data"
            continue
        check_test(split, entry)
        sets[name] = run, split
    if not sets:
        raise TlkitError(f"{settings.out} has no finished run whose test set is in the data. Name that with --data.")
    with (
        result_file(path, settings, overwrite=True),
        atomic_file(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, (run, split) in sets.items():
            say(f"{name}: predicting with {run}")
            entry, options = ENTRIES[name], settings.model_dump(include=FOR_PREDICTION)
            predictions = Predictor(settings_class("load").parse({"model": run, **options})).stream(
                split, entry.rows, name
            )
            lines = (f"{index}\t{spelled(entry.task, prediction)}\n" for index, prediction in enumerate(predictions))
            archive.writestr(name, HEADER + "".join(lines))
    if missing:
        lacks = ", ".join(f"{name} ({why})" for name, why in missing.items())
        warn(f"The leaderboard takes only a whole submission, and {path} lacks {lacks}.")
    files = {name: run.relative_to(settings.out).as_posix() for name, (run, _) in sets.items()}
    return {"file": str(path), "files": files, "missing": missing}
