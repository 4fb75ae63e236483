"""tlkit.json: what prediction needs from a run folder, and what the run recorded about itself."""

import platform
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tlkit.errors import TlkitError, listing
from tlkit.files import SWAP, check_version, read_json, write_json
from tlkit.version import __version__

FORMAT_VERSION = 2
RECORD = "tlkit.json"
METRICS = "metrics.json"


def write_record(folder: Path, record: dict[str, Any], metrics: dict[str, Any] | None = None) -> None:
    if metrics is not None:
        write_json(folder / METRICS, metrics)
    write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **record})


def read_record(folder: Path) -> dict[str, Any]:
    """Read a folder's tlkit.json, or return an empty dict if tlkit did not write that folder."""
    if not (folder / RECORD).is_file():
        return {}
    record = read_json(folder / RECORD)
    check_version(record, FORMAT_VERSION, folder / RECORD)
    return record


def best_folder(folder: Path, record: dict[str, Any]) -> Path:
    """The folder may be a download, which can name nothing outside itself."""
    if not (name := Path(str(record["best"])).name).strip("."):
        raise TlkitError(f"{folder / RECORD} is damaged: it names no best run.")
    return folder / name


def model_folder(folder: Path) -> Path:
    """Return the folder itself, or the best run below it if it sums up several runs of one task."""
    if (folder / SWAP).exists():
        raise TlkitError(f"{folder} is being replaced, or its job was killed at that. Run that job's command again.")
    record = read_record(folder)
    if "best" in record:
        return model_folder(best_folder(folder, record))
    if record.get("weights_removed"):
        raise TlkitError(f"{folder} was not the best, so its weights were removed. `tlkit run` trains it again.")
    if "scoring" in record:
        raise TlkitError(f"{folder} holds the scores and predictions of `evaluate`, and no model.")
    if "tasks" in record:
        raise TlkitError(f"{folder} holds a model for each of {listing(record['tasks'])}. Name one of those folders.")
    return folder


def versions() -> dict[str, str]:
    """Return the versions of the libraries that train a model or, where PyTorch is absent, of the one that runs it."""
    libraries = {
        x: version(x) for x in (("torch", "transformers", "accelerate") if find_spec("torch") else ("onnxruntime",))
    }
    return {"tlkit": __version__, **libraries, "python": platform.python_version()}
