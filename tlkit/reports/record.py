"""tlkit.json: what prediction needs from a run folder, and what the run recorded about itself."""

import platform
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from tlkit.errors import TlkitError, listing
from tlkit.files import SWAP, check_version, read_json, write_json
from tlkit.reports.record_migration import migrated
from tlkit.version import __version__

FORMAT_VERSION = 6
RECORD = "tlkit.json"
METRICS = "metrics.json"


class _Entries(BaseModel):
    model_config = ConfigDict(extra="allow")

    def entries(self) -> dict[str, Any]:
        """Return what the file holds."""
        return self.model_dump(exclude_unset=True)


class ModelName(_Entries):
    name: str = ""
    revision: str | None = None
    max_length: int | None = None  # of a further encoder of a probe


class DataFacts(_Entries):
    name: str
    found: str  # how it was read
    examples: int


class TrainingFacts(_Entries):
    best_by: str = ""
    lower_is_better: bool | None = None
    chosen: list[str] | None = None  # the settings that tlkit chose
    changes: list[str] = []  # what was changed while the run was stopped
    examples: int = 0
    truncated: int = 0
    parameters: int | None = None
    steps: int = 0
    best_step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    pilot_seconds: float | None = None
    given_up: bool = False
    history: list[dict[str, Any]] = []  # an entry for each score on dev
    losses: list[Any] = []  # pairs of a step and a loss
    penalty: float | None = None  # of a probe that was solved
    penalties: list[Any] = []


class Record(_Entries):
    """A folder's tlkit.json. Any further entries are the task's `state`. It is false where there is no such file."""

    # What prediction needs
    task: str = ""
    labels: list[str] = []
    outputs: list[str] = []  # of the head, if they are not the labels
    head: str | None = None  # if it is not one of transformers'
    has_pooling_layer: bool = False  # whether the stored model takes the mean with one more layer
    has_scope: bool = False  # whether scope.safetensors describes the training texts
    is_embedder: bool = False  # whether it was trained for its sentence vectors
    max_length: int | None = None
    pairs: bool | None = None
    named_columns: dict[str, str] = {}  # by their roles, such as "text"
    task_class: str | None = None  # of a user's own task, with the members that it overrides and its options
    task_overrides: list[str] = []
    task_options: dict[str, Any] = {}
    probe: dict[str, Any] = {}
    stack: list[ModelName] = []

    # How the run was made
    pipeline: str = ""
    base_model: ModelName = ModelName()
    data: dict[str, DataFacts] = {}
    command: str = ""
    flags: list[str] = []  # the settings that the command shows
    notes: list[str] = []
    seed: int = 0
    held_out: bool = False  # whether dev was taken from train
    inputs: dict[str, Any] = {}  # digests of the model and the data, for a job of several runs
    selection: dict[str, Any] | None = None
    training: TrainingFacts = TrainingFacts()
    scoring: TrainingFacts | None = None  # in place of that, in a folder from `evaluate`
    hardware: str = ""
    precision: str = ""
    versions: dict[str, str] = {}

    # How it turned out
    baseline: dict[str, Any] = {}
    collapse: str | None = None
    unbeaten: str | None = None
    unfair: str | None = None  # why the scored rows are no fair sample
    learning_curve: dict[str, Any] = {}
    distillation: dict[str, Any] = {}
    weights_removed: bool = False

    # A summary of several runs has one of these alone.
    best: str | None = None
    tasks: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.model_fields_set)

    @property
    def warning(self) -> str | None:
        return " ".join(filter(None, [self.collapse or self.unbeaten, self.unfair])) or None

    @classmethod
    def stored(cls, entries: Any, where: Path) -> "Record":
        """Return the record that a file of any version holds."""
        check_version(entries, FORMAT_VERSION, where)
        try:
            return cls.model_validate(migrated(entries, entries["format_version"]) | {"format_version": FORMAT_VERSION})
        except ValidationError as error:
            entry = ".".join(map(str, error.errors()[0]["loc"]))
            raise TlkitError(f"{where} is damaged at {entry}. Restore it, or make its folder again.") from error


def write_record(folder: Path, record: Record, metrics: dict[str, Any] | None = None) -> None:
    if metrics is not None:
        write_json(folder / METRICS, metrics)
    write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **record.entries()})


def read_record(folder: Path) -> Record:
    """Read a folder's tlkit.json, or return an empty record if tlkit did not write that folder."""
    return Record.stored(read_json(folder / RECORD), folder / RECORD) if (folder / RECORD).is_file() else Record()


def best_folder(folder: Path, record: Record) -> Path:
    """The folder may be a download, which can name nothing outside itself."""
    if not (name := Path(str(record.best)).name).strip("."):
        raise TlkitError(f"{folder / RECORD} is damaged: it names no best run.")
    return folder / name


def model_folder(folder: Path) -> Path:
    """Return the folder itself, or the best run below it if it sums up several runs of one task."""
    if (folder / SWAP).exists():
        raise TlkitError(
            f"{folder} is being replaced, or a job was killed while replacing it. Wait for that job, or run its "
            "command again."
        )
    record = read_record(folder)
    if record.best:
        return model_folder(best_folder(folder, record))
    if record.weights_removed:
        raise TlkitError(f"{folder} was not the best, so its weights were removed. `tlkit run` trains it again.")
    if record.scoring:
        raise TlkitError(f"{folder} holds the scores and predictions of `evaluate`, and no model.")
    if record.tasks:
        raise TlkitError(f"{folder} holds a model for each of {listing(record.tasks)}. Name one of those folders.")
    return folder


def versions() -> dict[str, str]:
    """Return the versions of the libraries that train a model or, where PyTorch is absent, of the one that runs it."""
    libraries = {
        x: version(x) for x in (("torch", "transformers", "accelerate") if find_spec("torch") else ("onnxruntime",))
    }
    return {"tlkit": __version__, **libraries, "python": platform.python_version()}
