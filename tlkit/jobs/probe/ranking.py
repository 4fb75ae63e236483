"""Ranking checkpoints by their best probe."""

import time
from pathlib import Path
from typing import Any

from tlkit.config.fields import Location
from tlkit.console import warn
from tlkit.data.examples import Split
from tlkit.errors import TlkitError
from tlkit.jobs.probe.probing import Probing
from tlkit.reports.card import public_name
from tlkit.tasks.base.task import Task

# These are among the best for most models, whatever their depth, and take two solutions in place of seventeen.
FEATURES = ["last", "sum:all"]


def model_names(settings: Any) -> list[str]:
    """Return a short name for each model, which tells it from the others."""
    given = [own.model for own in settings.each_model]
    names = [public_name(name, Location(hub=True)) for name in given]
    for depth in range(2, max(len(Path(name).parts) for name in given) + 1):
        names = names if len(set(names)) == len(names) else ["/".join(Path(name).parts[-depth:]) for name in given]
    return names


def rank_models(
    data: tuple[type[Task], dict[str, Split]], settings: Any, work: Path
) -> tuple[Probing, list[dict[str, Any]]]:
    """Return the probes of the best model, and a row for each model, the best first and those that failed last."""
    quick = {"features": settings.features or FEATURES}
    if "control" in type(settings).model_fields:
        quick["control"] = settings.control or "none"
    ranked, failed, errors = [], [], []
    for name, own in zip(model_names(settings), settings.each_model, strict=True):
        started = time.monotonic()
        try:
            probing = Probing(data, own.model_copy(update=quick), work)
        except TlkitError as error:
            errors.append(str(error))
            failed.append({"model": name, "error": errors[-1].replace(own.model, name)})
            continue
        best, by = probing.table["probes"][0], probing.setup.best_by
        row = {"model": name, "score": best["dev"][by], "features": best["features"], "dev": best["dev"]}
        row |= probing.trainer.features.encoder | {"seconds": time.monotonic() - started}
        ranked.append((probing.setup.criterion.merit(row["score"]), probing, row))
    if not ranked:
        raise TlkitError("\n".join(dict.fromkeys(errors)))
    for row, cause in zip(failed, errors, strict=True):
        warn(f"{row['model']} is left out of the ranking: {cause}")
    ranked.sort(key=lambda entry: -entry[0])
    return ranked[0][1], [row for _, _, row in ranked] + failed
