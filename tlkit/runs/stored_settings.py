"""A job that has been begun goes on with the settings that it stored, wherever the command leaves a setting out."""

from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from tlkit.config.fields import Location, flag
from tlkit.config.migrations import migrate
from tlkit.config.recipes import (
    NOT_STORED,
    RECIPE,
    RUNTIME_SETTINGS,
    caller_only,
    map_locations,
    read_stored_recipe,
    resolver,
)
from tlkit.config.training import TrainSettings
from tlkit.console import is_first_process, quietly, say
from tlkit.engine.checkpoints import STATE, read_state
from tlkit.errors import TlkitError
from tlkit.files import CHECKPOINTS
from tlkit.models.files.hub import stored_revision
from tlkit.reports.record import RECORD, read_record
from tlkit.runs.contents import read_job, replacements

S = TypeVar("S", bound=TrainSettings)

NEVER_KEPT = {*RUNTIME_SETTINGS, *NOT_STORED, "precision", "seeds", "folds", "fold", "tasks", "train", "data"}
MAPPINGS = {"dapt", "tapt"}  # These hold settings, of which each that is left out is kept.


def with_stored_settings(
    settings: S, command: str, runs: str | None = None, free: Container[str] = (), *, shares_chosen: bool = True
) -> S:
    """Fill in the settings that the caller left out from the work that --out holds.

    `runs` is a glob pattern for the folders of a job's runs below --out. Without it, --out is the run. The settings
    in `free` differ between those runs, and so do those that tlkit chose unless it `shares_chosen`.
    """
    begun = None if settings.overwrite else next(_begun_with(settings, command, runs), None)
    if begun is None:
        return settings
    (folder, stored, model, chosen), schema = begun, type(settings)
    if not shares_chosen:
        stored = {name: value for name, value in stored.items() if name not in chosen}
    stored = map_locations(schema, stored, resolver(folder))
    for top in (settings.out, *replacements(settings.out)) if runs else ():
        stored = map_locations(schema, read_job(top)["settings"], resolver(top)) | stored
    if runs and _is_complete(settings):  # Nothing is left to go on with, so a flag that is left out is a change.
        stored = {name: stored[name] for name in stored.keys() - read_record(folder).flags}
    left_out = (
        stored.keys() & schema.model_fields.keys() - settings.model_fields_set - NEVER_KEPT - caller_only(stored).keys()
    )
    kept = {
        name: stored[name]
        for name in sorted(left_out)
        if name not in free and stored[name] != getattr(settings, name) and _is_usable(schema, name, stored[name])
    }
    values = {name: getattr(settings, name) for name in settings.model_fields_set} | kept
    for name in MAPPINGS & stored.keys() & settings.model_fields_set - caller_only(stored).keys():
        values[name] = {**(stored[name] or {}), **(values[name] or {})} or None
    try:
        settings = schema.parse(values)
    except TlkitError:  # The command contradicts what is stored, and resuming will name the differences.
        return settings
    if kept:
        words = (
            flag(name if x else f"no_{name}") if isinstance(x, bool) else f"{flag(name)} {x}"
            for name, x in kept.items()
        )
        with quietly(settings.quiet or not is_first_process()):
            say(f"Keeping {' '.join(words)}, with which {settings.out} was begun.")
    revision = settings.revision or stored_revision(settings.model, model)
    return settings.model_copy(update={"revision": revision})


def _is_complete(settings: TrainSettings) -> bool:
    """Tell whether --out holds the summary of just the runs that `settings` ask for."""
    if not ((settings.out / RECIPE).is_file() and read_record(settings.out).best):
        return False
    summary = read_stored_recipe(settings.out, type(settings))
    same = all(summary.get(name) == getattr(settings, name, None) for name in ("seed", "seeds", "trials"))
    return same and not getattr(settings, "folds", None)


def _is_usable(schema: type[TrainSettings], name: str, value: Any) -> bool:
    """A file that has moved since is not filled in."""
    paths = [Path(item) for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
    return not schema.marker(name, Location) or all(path.exists() or not path.is_absolute() for path in paths)


def _begun_with(
    settings: TrainSettings, command: str, runs: str | None
) -> Iterator[tuple[Path, dict[str, Any], str, list[str]]]:
    """Yield each run that the job would go on with: its folder, settings, model's fingerprint and chosen settings."""
    out, schema = settings.out, type(settings)
    for folder in [path for top in (out, *replacements(out)) for path in sorted(top.glob(runs))] if runs else [out]:
        if (
            runs
            and (folder / RECORD).is_file()
            and (stored := read_stored_recipe(folder, schema))["command"] == command
        ):
            record = read_record(folder)
            yield folder, stored, record.inputs.get("model", ""), record.training.chosen or []
        for path in folder.glob(f"{CHECKPOINTS}/step-*/{STATE}"):
            with suppress(TlkitError):  # Resuming warns of a damaged checkpoint.
                job = (state := read_state(path)).get("job", {})
                if job.get("command") == command:
                    stored = migrate(schema, state["settings"], state["recipe_version"])
                    yield folder, stored, job["model"], state["chosen"]
