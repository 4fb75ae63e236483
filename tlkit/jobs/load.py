"""`tlkit.load`."""

import os
from typing import Any

from tlkit.jobs.signatures import with_settings
from tlkit.prediction.predictor import Predictor
from tlkit.runs.commands import settings_class


@with_settings("load")
def load(model: str | os.PathLike[str], **flags: Any) -> Predictor:
    """Open a run folder, an export or anyone's checkpoint."""
    predictor = Predictor(settings_class("load", flags.get("task")).parse({"model": model, **flags}))
    predictor.network  # noqa: B018  (a broken checkpoint should fail here, not at first use)
    return predictor
