"""From what the user named (a file, a folder, a Hub id, data in memory) to splits of examples."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.config.settings import ReadSettings
from tlkit.data.columns import Columns, table_split
from tlkit.data.conll import looks_like_conll, read_conll
from tlkit.data.delimited import read_delimited
from tlkit.data.examples import Shape, Split, Table
from tlkit.data.lines import read_text
from tlkit.data.records import read_json, read_memory, read_parquet
from tlkit.errors import TlkitError, first_line, listing, quoted, suggestion

EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".conll": "conll",
    ".iob": "conll",
    ".bio": "conll",
}
UNREAD_EXTENSIONS = {".xlsx", ".xls", ".ods", ".docx", ".pdf", ".gz", ".zip", ".conllu", ".arrow"}
SPLIT_NAMES = {
    "train": {"train", "training"},
    "dev": {"dev", "devel", "val", "valid", "validation", "testa"},
    "test": {"test", "testb"},
}
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
SHARD = re.compile(r"-\d+-of-\d+.*")


@dataclass(frozen=True)
class Shards:
    """The Parquet files of one split."""

    paths: list[Path]


@dataclass(frozen=True)
class Reader:
    shape: Shape
    format: str | None = None
    encoding: str = "utf-8"
    columns: Columns = field(default_factory=Columns)

    @classmethod
    def of(cls, shape: Shape, settings: ReadSettings) -> "Reader":
        others = (getattr(settings, name, None) for name in ("pair_column", "label_column"))
        return cls(shape, settings.format, settings.encoding, Columns(settings.text_column, *others))

    def read(self, source: Any, *, labels: bool | None, name: str = "the data") -> Split:
        """One split. `labels` is True where they are needed, False where not read, None where optional."""
        if isinstance(source, Split):
            return source
        table = self._table(source, name) if not is_path(source) else self._file(Path(source), labels)
        return table_split(table, self.shape, self.columns, labels=labels) if isinstance(table, Table) else table

    def _table(self, source: Any, name: str) -> Table:
        return read_parquet(source.paths) if isinstance(source, Shards) else read_memory(source, name)

    def _file(self, path: Path, labels: bool | None) -> Table | Split:
        if not path.is_file():
            raise _no_file(path)
        format = self.format or self._format(path, labels)
        if format in ("csv", "tsv"):
            return read_delimited(path, self.encoding, format, self.columns.is_header)
        if format in ("json", "jsonl"):
            return read_json(path, self.encoding)
        if format == "parquet":
            return read_parquet([path])
        if labels and (format == "text" or self.shape != "tags"):
            kind = "plain text" if format == "text" else "CoNLL columns"
            raise TlkitError(f"{path} was read as {kind}, which has no labels for this task. Set --format.")
        if format == "text":
            return Split(str(path), partial(read_text, path, self.encoding), "plain text")
        labelled = labels is not False and self.shape == "tags"
        columns = {"word_column": self.columns.text, "tag_column": self.columns.label}
        return Split(str(path), partial(read_conll, path, self.encoding, labelled=labelled, **columns), "CoNLL")

    def _format(self, path: Path, labels: bool | None) -> str:
        suffix = path.suffix.lower()
        if suffix in UNREAD_EXTENSIONS:
            raise TlkitError(f"{path}: tlkit does not read {suffix} files. Save it as CSV, JSON Lines or text.")
        format = EXTENSIONS.get(suffix, "text")
        if format not in ("tsv", "text") or self.shape in ("class", "number"):
            return format
        return (
            "conll"
            if (labels is not False and self.shape == "tags") or looks_like_conll(path, self.encoding)
            else format
        )


def _no_file(path: Path) -> TlkitError:
    if path.is_dir():
        return TlkitError(f"{path} is a folder, and a file is needed here.")
    if path.exists():
        return TlkitError(f"{path} is a pipe or a device, which can't be read twice. Save it to a file.")
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    return TlkitError(f"{path} does not exist.{suggestion(path.name, siblings)}")


def split_name(name: str) -> str | None:
    """train, dev or test, told from a file's or a Hub split's name. MNLI's second sets end in _mismatched."""
    words = set(re.split(r"[^a-z]+", name.lower()))
    found = [split for split, names in SPLIT_NAMES.items() if words & names]
    if len(found) != 1:
        return None
    return found[0] + ("_mismatched" if "mismatched" in words else "")


class Splits:
    """The splits of a folder, a Hub data set or a mapping such as a DatasetDict, by their usual names."""

    def __init__(self, source: Any, subset: str | None = None) -> None:
        self.name = str(source) if is_path(source) else "the data"
        if not is_path(source):
            parts = source
        elif Path(source).is_dir():
            parts = _folder(Path(source))
        elif _is_hub_id(str(source)):
            parts = _hub(str(source), subset)
        elif Path(source).is_file():
            raise TlkitError(f"{source} is a file, and --data takes a folder of splits here.")
        else:
            raise _no_file(Path(source))
        if not isinstance(parts, Mapping):
            raise TlkitError("`data` should map split names to data, as a DatasetDict does. Pass one split as `train`.")
        self._parts = parts

    def get(self, split: str) -> Any:
        """The source of that split, or None."""
        if split in self._parts:
            return self._parts[split]
        found = [name for name in self._parts if split_name(name) == (split_name(split) or split)]
        if len(found) > 1:
            raise TlkitError(f"{self.name}: {listing(found)} could each be the {split} split. Name the file itself.")
        return self._parts[found[0]] if found else None

    def require(self, split: str) -> Any:
        source = self.get(split)
        if source is None:
            raise TlkitError(f"{self.name} has no {quoted(split)} split; it holds {listing(self._parts)}.")
        return source


def one_split(source: Any, split: str) -> Any:
    """`source` itself, or its split of that name if it has several."""
    several = Path(source).is_dir() or _is_hub_id(str(source)) if is_path(source) else isinstance(source, Mapping)
    return Splits(source).require(split) if several else source


def _is_hub_id(name: str) -> bool:
    path = Path(name)
    looks_local = path.parent.is_dir() or path.suffix.lower() in {*EXTENSIONS, *UNREAD_EXTENSIONS, ".txt"}
    return bool(HUB_ID.fullmatch(name)) and not looks_local


def _folder(folder: Path) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for path in sorted(folder.iterdir()):
        if not path.is_file() or path.name.startswith((".", "~$")):
            continue
        if path.suffix == ".parquet":
            parts.setdefault(SHARD.sub(".parquet", path.name), Shards([])).paths.append(path)
        else:
            parts[path.name] = path
    return parts


def _hub(name: str, subset: str | None) -> Any:
    import datasets

    try:
        return datasets.load_dataset(name, subset)
    except Exception as error:  # datasets and its HTTP client raise a dozen unrelated kinds
        raise TlkitError(
            f"{name} is not a local path, and loading it from the Hub failed: {first_line(error)} "
            "Check the name and the network, or pass a folder as --data."
        ) from error
