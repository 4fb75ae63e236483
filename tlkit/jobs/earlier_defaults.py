"""Work that was begun under an earlier release's defaults goes on with them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import yaml

from tlkit.config.fields import flag
from tlkit.config.settings import TrainSettings
from tlkit.console import quietly, say
from tlkit.engine.checkpoints import FOLDER, STATE
from tlkit.errors import TlkitError
from tlkit.files import read_json
from tlkit.reports.record import RECORD

S = TypeVar("S", bound=TrainSettings)

# A training default that changes is entered here with its old value, and in docs/running.md.
EARLIER = {"decoding": "word"}


def with_earlier_defaults(settings: S, runs: str | None = None) -> S:
    """`runs` matches the folders of a job's runs below --out. Without it, --out is the run."""
    left_out = EARLIER.keys() & (type(settings).model_fields.keys() - settings.model_fields_set)
    if settings.overwrite or not left_out:
        return settings
    stored = next(_begun_with(settings.out, runs), {})
    kept = {name: EARLIER[name] for name in sorted(left_out) if stored.get(name) == EARLIER[name]}
    with quietly(settings.quiet):
        for name, value in kept.items():
            say(f"Keeping {flag(name)} {value}, with which {settings.out} was begun.")
    return settings.model_copy(update=kept)


def _begun_with(out: Path, runs: str | None) -> Iterator[dict[str, Any]]:
    """The settings of each run that the job would go on with or add to."""
    for folder in sorted(out.glob(runs)) if runs else [out]:
        if runs and (folder / RECORD).is_file():
            yield yaml.safe_load((folder / "recipe.yaml").read_bytes())
        for state in folder.glob(f"{FOLDER}/step-*/{STATE}"):
            with suppress(TlkitError):  # resuming warns of a damaged one
                yield read_json(state).get("job", {})
