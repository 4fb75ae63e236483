"""Whether two processes, or two calls of a command, are at the same job."""

import json
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from tlkit.config.fields import Location, flag
from tlkit.config.recipes import NOT_STORED, RUNTIME_SETTINGS
from tlkit.config.training import TrainSettings
from tlkit.data.cache import remembered
from tlkit.data.examples import Split
from tlkit.engine.distributed.process_group import current_processes
from tlkit.errors import TlkitError, quoted
from tlkit.models.stored import StoredModel
from tlkit.tasks.base.task import Task
from tlkit.version import __version__

# `auto` differs between machines, and another precision is the remedy for an overflow. Test is read only at the end.
MAY_CHANGE = {*RUNTIME_SETTINGS, *NOT_STORED, "precision", "revision", "test_split"}
CONTENT = {
    "model": "the model's weights or tokenizer",
    "train": "the training data",
    "dev": "the dev data",
    "test": "the test data",
    "columns": "the data's other columns",
    "general": "the general text",
    "space": "what is searched",
    "teacher": "the teacher or the unlabelled text",
    "corpus": "the corpus",
    "documents": "the documents",
    "pretraining": "the settings of pretraining",
}


@remembered
def digest(split: Split) -> str:
    """Return a digest of the examples, whatever their file is called."""
    hasher = blake2b(digest_size=16)
    for example in split:
        content = (example.text, example.pair, example.words, example.label, example.document, example.spans)
        hasher.update(ascii((*content, *filter(None, (example.choices, example.entities)))).encode())
    return hasher.hexdigest()


@remembered
def columns_digest(split: Split, task: type[Task]) -> str:
    """Return a digest of what is read beside that which `digest` covers. A task of one's own may read any column."""
    hasher, reads_rows = blake2b(ascii(split.class_names).encode(), digest_size=16), reads_whole_rows(task)
    for example in split:
        row = example.source if reads_rows and isinstance(example.source, dict) else None
        cells = json.dumps(row, default=lambda x: x.tolist() if hasattr(x, "tolist") else type(x).__name__)
        hasher.update(ascii((example.groups, example.offsets, cells)).encode() + b"dev" * example.is_dev)
    return hasher.hexdigest()


def reads_whole_rows(task: type[Task]) -> bool:
    return not task.__module__.startswith("tlkit.tasks.")


def settings_digest(*parts: Any) -> str:
    return blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def fingerprint(*parts: Any) -> str:
    """Return a digest of all that some stored work depends on, which includes this release."""
    return blake2b(ascii([__version__, *parts]).encode(), digest_size=16).hexdigest()


def contents(
    pretrained: StoredModel, splits: dict[str, Split], names: Iterable[str], task: type[Task]
) -> dict[str, Any]:
    digests = {name: digest(splits[name]) if name in splits else None for name in names}
    columns = [columns_digest(splits[name], task) for name in sorted(digests.keys() & splits.keys())]
    return {"model": pretrained.fingerprint(), **digests} | (
        {"columns": settings_digest(*columns)} if task.label_kind.has_labels else {}
    )


def identity(
    command: str, settings: TrainSettings, pretrained: StoredModel, splits: dict[str, Split], task: type[Task]
) -> dict[str, Any]:
    """Return all that decides what a run learns, as JSON values."""
    kept = {name for name, _ in settings if name not in MAY_CHANGE and not settings.marker(name, Location)}
    content = contents(pretrained, splits, ("train", "dev", "general"), task)
    return {"command": command, **content, **settings.model_dump(mode="json", include=kept)}


def differences(old: dict[str, Any], new: dict[str, Any]) -> dict[str, str]:
    """Return a phrase for each entry that differs. A setting that one release lacks is no difference."""

    def phrase(name: str) -> str:
        if name in CONTENT:
            return f"{CONTENT[name]} changed"
        was, now = ("unset" if value is None else quoted(value) for value in (old[name], new[name]))
        return f"{'the command' if name == 'command' else flag(name)} was {was}, and is now {now}"

    changed = [name for name in new if old.get(name, new[name]) != new[name]]
    is_told = not set(changed).isdisjoint(("train", "dev", "test"))  # Other rows have other columns too.
    return {name: phrase(name) for name in changed if name != "columns" or not is_told}


def check_same_everywhere(job: dict[str, Any]) -> None:
    """Refuse a job that differs between processes. Machines each have their own files and command line."""
    first, *others = current_processes().gather(job)
    for rank, other in enumerate(others, 1):
        if names := [name if name in (*CONTENT, "data") else flag(name) for name in differences(first, other)]:
            raise TlkitError(
                f"Processes 0 and {rank} differ in {', '.join(names)}. Give each machine the same command and files."
            )


def check_same_input(pretrained: StoredModel, data: Split) -> None:
    if current_processes().size > 1:
        check_same_everywhere({"model": pretrained.fingerprint(), "data": digest(data)})
