"""Running the `evaluate` modules that --metric names."""

import tempfile
from collections.abc import Sequence
from numbers import Real
from typing import Any

from tlkit.errors import TlkitError, first_line


def from_module(name: str, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
    """Return the numbers that a module gives, by its Hub name or path."""
    import evaluate

    # By default all processes share one cache file, and jobs that score at the same time collide in it.
    with tempfile.TemporaryDirectory() as folder:
        try:
            module = evaluate.load(name, cache_dir=folder, keep_in_memory=True)
            scores = module.compute(predictions=predictions, references=references)
        except Exception as error:  # the module is the user's, and may raise anything
            raise TlkitError(f"--metric {name} failed: {first_line(error)}") from error
    return {key: float(value) for key, value in scores.items() if isinstance(value, Real)}
