"""`tlkit.load`."""

import os
from typing import Any

from tlkit.config.settings import AUTO
from tlkit.console import quietly
from tlkit.jobs.predict.labelled import labelled_rows
from tlkit.jobs.signatures import with_settings
from tlkit.prediction.predictor import Predictor
from tlkit.runs.commands import inference_settings


@with_settings("load")
def load(model: str | os.PathLike[str] = AUTO, **flags: Any) -> Predictor:
    """Open a run folder, an export or anyone's checkpoint. With `labels`, it classifies with no training."""
    predictor = Predictor(inference_settings("load", {"model": model, **flags}))
    with quietly(predictor.settings.quiet):
        predictor.labelled = labelled_rows(predictor)
    predictor.network  # noqa: B018  (a broken checkpoint should fail here, not at first use)
    return predictor
