"""Logging to Accelerate's trackers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tlkit.errors import TlkitError, listing, quoted, suggestion

LOGS = "logs"  # below --out, for trackers that write files


def check_trackers(names: list[str] | None) -> None:
    """Refuse a tracker that is not installed, which Accelerate would skip in silence."""
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

    for name in names or []:
        if name not in LOGGER_TYPE_TO_CLASS:
            known = sorted(LOGGER_TYPE_TO_CLASS)
            raise TlkitError(f"--log-to {quoted(name)} is not one of {listing(known)}.{suggestion(name, known)}")
        if name not in map(str, get_available_trackers()):
            raise TlkitError(f"--log-to {name} needs a package that is not installed: pip install {name}")


@contextmanager
def tracking(accelerator: Any, done: int) -> Iterator[Callable[[dict[str, float], int], None]]:
    """Yield `log(values, step)`. TensorBoard drops what an interrupted run logged after step `done`."""
    if accelerator.log_with:
        accelerator.init_trackers("tlkit", init_kwargs={"tensorboard": {"purge_step": done + 1}})
    try:
        yield accelerator.log
    finally:
        for tracker in accelerator.trackers:  # not end_training, which would end the process group too
            tracker.finish()
