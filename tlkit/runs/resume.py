"""Deciding whether a training command starts anew or goes on from a checkpoint."""

from pathlib import Path
from typing import Any

from tlkit.config.recipes import stored_values
from tlkit.config.training import TrainSettings
from tlkit.console import say
from tlkit.engine.checkpoints import Checkpoints
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.progress import Resumption
from tlkit.errors import TlkitError
from tlkit.runs.identity import differences


def resumption(out: Path, job: dict[str, Any], settings: TrainSettings) -> Resumption:
    """Find the checkpoint to go on from. Only the writing process reads the folder, so machines need not share it."""
    processes = current_processes()
    start = _find(out, job, settings.overwrite) if processes.is_main_process else Resumption()
    start.notes["settings"] = stored_values(settings, out)
    stored = processes.broadcast(start.stored)
    return start if processes.is_main_process else Resumption(stored=stored)


def _find(out: Path, job: dict[str, Any], overwrite: bool) -> Resumption:
    checkpoints = Checkpoints(out)
    latest = checkpoints.latest()
    if latest is None:
        return Resumption(checkpoints, notes={"job": job, "changes": []})
    path, stored = latest
    changed, step = differences(stored["job"], job), stored["progress"]["steps"]
    # An interrupted command that had --overwrite goes on too: the result is that of starting over.
    if changed and overwrite:
        say(f"Starting over, in place of an unfinished run: {'; '.join(changed.values())}.")
        checkpoints.remove()
        return _find(out, job, overwrite)
    if changed and not (stored.get("diverged") and changed.keys() <= {"learning_rate", "max_grad_norm"}):
        raise TlkitError(
            f"{out} holds an unfinished run at step {step:,}, but {'; '.join(changed.values())}. "
            "Undo that to go on, pass --overwrite to start over, or choose another --out."
        )
    changes = [*stored["changes"], *(f"after step {step:,}, {phrase}" for phrase in changed.values())]
    say(f"Going on from {path}{''.join(f'; {phrase}' for phrase in changed.values())}.")
    return Resumption(checkpoints, path, stored, {"job": job, "changes": changes})
