"""The checkpoints of an unfinished run, as safetensors and JSON."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from tlkit.config import migrations
from tlkit.console import warn
from tlkit.errors import TlkitError, first_line
from tlkit.files import CHECKPOINTS, OUR_CHECKPOINTS, check_version, checksum, follow_umask, read_json, write_json

FORMAT_VERSION = 5
STATE = "state.json"  # written last, with the other files' checksums
WEIGHTS, OPTIMIZER, BEST = "weights.safetensors", "optimizer.safetensors", "best.safetensors"
KEPT = 2


class Checkpoints:
    """The checkpoints in a run folder. Only the process that holds that folder's lock uses this."""

    def __init__(self, run: Path) -> None:
        self.folder = run / CHECKPOINTS
        if any(any(step.glob("*")) for step in self._steps()) and not (self.folder / OUR_CHECKPOINTS).exists():
            raise TlkitError(f"{self.folder} holds checkpoints that tlkit did not write. Choose another --out.")

    def _steps(self) -> list[Path]:
        paths = [path for path in self.folder.glob("step-*") if re.fullmatch(r"step-[0-9]+", path.name)]
        return sorted(paths, key=lambda path: int(path.name.removeprefix("step-")))

    def latest(self) -> tuple[Path, dict[str, Any]] | None:
        """Return the newest whole checkpoint and its state."""
        for path in reversed(self._steps()):
            try:
                state = read_json(path / STATE)
            except TlkitError:
                state = None
            if state is not None:
                state = _migrated(state, path / STATE)
                with suppress(OSError):
                    if all(checksum(path / Path(name).name) == total for name, total in state["files"].items()):
                        return path, state
            warn(f"{path} is not whole, so it is passed over.")
        return None

    def save(self, step: int, files: dict[str, dict[str, torch.Tensor]], state: dict[str, Any]) -> None:
        """Write a checkpoint. Earlier checkpoints go only once this one is on the disk."""
        path = self.folder / f"step-{step}"
        try:
            self.folder.mkdir(exist_ok=True)
            (self.folder / OUR_CHECKPOINTS).touch()
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            for name, tensors in files.items():
                save_file({key: tensor.detach() for key, tensor in tensors.items()}, path / name)
                follow_umask(path / name)
                _flush(path / name)
            totals = {name: checksum(path / name) for name in files}
            versions = {"format_version": FORMAT_VERSION, "recipe_version": migrations.FORMAT_VERSION}
            write_json(path / STATE, {**versions, "files": totals, **state})
            _flush(path / STATE)
        except (OSError, SafetensorError) as error:
            shutil.rmtree(path, ignore_errors=True)
            raise TlkitError(
                f"Can't write the checkpoint {path}: {first_line(error)}. "
                "Earlier checkpoints are whole. Make room, and run the command again to go on."
            ) from error
        steps = self._steps()
        kept = [old for old in steps[: steps.index(path) + 1] if (old / STATE).exists()][-KEPT:]
        for old in set(steps) - set(kept):
            shutil.rmtree(old)

    def amend(self, **entries: Any) -> Path | None:
        """Add to the state of the newest whole checkpoint, and give its folder."""
        latest = self.latest()
        if latest:
            write_json(latest[0] / STATE, latest[1] | entries)
        return latest and latest[0]

    def remove(self) -> None:
        for path in self._steps():
            shutil.rmtree(path)
        (self.folder / OUR_CHECKPOINTS).unlink(missing_ok=True)
        with suppress(OSError):  # it is absent, or holds files of the user's
            self.folder.rmdir()


def read_state(path: Path) -> dict[str, Any]:
    return _migrated(read_json(path), path)


def _migrated(state: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return a state with the entries that its version lacked. Its version stays, for `read_tensors`."""
    check_version(state, FORMAT_VERSION, path)
    if state["format_version"] < 4 and "pilot" in state:
        state = state | {"pilot": {"review": {}} | state["pilot"]}
    if state["format_version"] >= 3:
        return state
    of_job = {name: x for name, x in state.get("job", {}).items() if name not in ("model", "train", "dev")}
    lacked: dict[str, Any] = {"settings": of_job, "recipe_version": 2 if "settings" in state else 1, "chosen": []}
    return lacked | {"chooses_by_unseen": False} | state


def read_tensors(path: Path, version: int, parameters: Iterable[str]) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield a file's tensors, each named NAME or KIND/NAME after one of the `parameters`.

    Before version 3 the weights of a `Head` had transformers' names, which are in the same order.
    """
    with safe_open(path.with_name(WEIGHTS), "pt") as weights:
        stored, present = set(weights.keys()), set(parameters)
    renamed = dict(zip(sorted(stored - present), sorted(present - stored), strict=False)) if version < 3 else {}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118  (it is no dict)
            moment, mark, name = key.rpartition("/")
            yield moment + mark + renamed.get(name, name), file.get_tensor(key)


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
