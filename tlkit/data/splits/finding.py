"""The splits of a folder, a Hub data set or a mapping such as a DatasetDict, by their usual names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.data.formats.table import EXTENSIONS, UNREAD_EXTENSIONS, extension
from tlkit.errors import TlkitError, first_line, listing, quoted, suggestion

SPLIT_NAMES = {
    "train": {"train", "training"},
    "dev": {"dev", "devel", "val", "valid", "validation", "testa"},
    "test": {"test", "testb"},
}
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
SHARD = re.compile(r"-\d+-of-\d+.*")
# GLUE's download script makes MRPC's train.tsv, dev.tsv and test.tsv from these, and leaves them there.
LEFT_BY_GLUE = re.compile(r"msr_paraphrase_(train|test)\.txt|(mrpc_)?dev_ids\.tsv")
NOT_DATA = {".py", ".ipynb", ".sh", ".md", ".log", ".yaml", ".yml", ".png", ".lock", ".bak"}


@dataclass(frozen=True)
class Shards:
    """The Parquet files of one split."""

    paths: list[Path]


def no_file(path: Path) -> TlkitError:
    if path.is_dir():
        return TlkitError(f"{path} is a folder, and a file is needed here.")
    if path.exists():
        return TlkitError(f"{path} is a pipe or a device, which can't be read twice. Save it to a file.")
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    return TlkitError(f"{path} does not exist.{suggestion(path.name, siblings)}")


def split_name(name: str) -> str | None:
    """Tell from a file's or a Hub split's name whether it is train, dev or test.

    MNLI's second sets end in _mismatched.
    """
    words = set(re.split(r"[^a-z]+", name.lower()))
    splits = [split for split, names in SPLIT_NAMES.items() if words & names]
    if len(splits) != 1:
        return None
    return splits[0] + ("_mismatched" if "mismatched" in words else "")


class Splits:
    def __init__(self, source: Any, subset: str | None = None, streams: bool = False) -> None:
        self.name = str(source) if is_path(source) else "the data"
        if not is_path(source):
            parts = source
        elif Path(source).is_dir():
            parts = _folder(Path(source))
        elif _is_hub_id(str(source)):
            parts = _hub(str(source), subset, streams)
        elif Path(source).is_file():
            raise TlkitError(f"{source} is a file, and --data takes a folder of splits here. Pass it as --train.")
        else:
            raise no_file(Path(source))
        if not isinstance(parts, Mapping):
            raise TlkitError("`data` should map split names to data, as a DatasetDict does. Pass one split as `train`.")
        self._parts = parts

    def get(self, split: str) -> Any:
        """Return the source of that split, or None.

        A name that is not a usual one may be a file's, less its extension.
        """
        if split in self._parts:
            return self._parts[split]
        usual = split_name(split) if split.removesuffix("_mismatched").isalpha() else None
        names = [name for name in self._parts if (split_name(name) == usual if usual else name.startswith(f"{split}."))]
        if len(names) > 1:
            raise TlkitError(f"{self.name}: {listing(names)} could each be the {split} split. Name one of them.")
        return self._parts[names[0]] if names else None

    def require(self, split: str) -> Any:
        source = self.get(split)
        if source is None:
            raise TlkitError(f"{self.name} has no {quoted(split)} split; it holds {listing(self._parts)}.")
        return source


def is_saved_dataset(path: Path) -> bool:
    """Tell whether it is one split as `datasets.Dataset.save_to_disk` writes it."""
    return (path / "state.json").is_file() and (path / "dataset_info.json").is_file()


def one_split(source: Any, split: str, subset: str | None = None, streams: bool = False) -> Any:
    """Return `source` itself, or its split of that name if it has several."""
    several = isinstance(source, Mapping)
    if is_path(source) and not is_saved_dataset(Path(source)):
        several = Path(source).is_dir() or _is_hub_id(str(source))
    return Splits(source, subset, streams).require(split) if several else source


def _is_hub_id(name: str) -> bool:
    path = Path(name)
    looks_local = path.parent.is_dir() or extension(path) in {*EXTENSIONS, *UNREAD_EXTENSIONS, ".txt"}
    return bool(HUB_ID.fullmatch(name)) and not looks_local


def _folder(folder: Path) -> dict[str, Any]:
    if is_saved_dataset(folder):
        return {"train": folder}
    parts: dict[str, Any] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.suffix in NOT_DATA:
            continue
        if LEFT_BY_GLUE.fullmatch(path.name) and (folder / "dev.tsv").is_file():
            continue
        if path.is_file() and path.suffix == ".parquet":
            parts.setdefault(SHARD.sub(".parquet", path.name), Shards([])).paths.append(path)
        elif path.is_file() or is_saved_dataset(path):
            parts[path.name] = path
    return parts


def _hub(name: str, subset: str | None, streams: bool) -> Any:
    import datasets

    try:
        if streams:  # shuffled, as only its first part is read
            return datasets.load_dataset(name, subset, streaming=True).shuffle(seed=0)
        return datasets.load_dataset(name, subset)
    except Exception as error:  # datasets and its HTTP client raise a dozen unrelated kinds
        raise TlkitError(
            f"{name} is not a local path, and loading it from the Hub failed: {first_line(error)} "
            "Check the name, --config and the network, or pass a folder as --data."
        ) from error
