"""Running `evaluate` modules. They are imported late, because that takes seconds."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

from tlkit.errors import TlkitError, first_line


@contextmanager
def _private_cache() -> Iterator[dict[str, Any]]:
    """By default all processes share one cache file, and jobs that score at the same time collide in it."""
    with tempfile.TemporaryDirectory() as folder:
        yield {"cache_dir": folder, "keep_in_memory": True}


def built_in(name: str, predictions: Sequence[Any], references: Sequence[Any], **options: Any) -> dict[str, Any]:
    from tlkit.metrics import modules

    with _private_cache() as cache:
        return getattr(modules, name)(**cache).compute(predictions=predictions, references=references, **options)


def from_module(name: str, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, float]:
    """Return the numbers that any other module gives, by its Hub name or path."""
    import evaluate

    with _private_cache() as cache:
        try:
            scores = evaluate.load(name, **cache).compute(predictions=predictions, references=references)
        except Exception as error:  # the module is the user's, and may raise anything
            raise TlkitError(f"--metric {name} failed: {first_line(error)}") from error
    return {key: float(value) for key, value in scores.items() if isinstance(value, Real)}
