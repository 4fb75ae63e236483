"""The splits of a folder, a Hub data set or a mapping such as a DatasetDict, by their usual names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.console import warn
from tlkit.data.findings import PLACES_SHOWN, Finding
from tlkit.data.formats.file import extension
from tlkit.data.formats.lines import no_file
from tlkit.data.formats.standoff.brat import annotations_of
from tlkit.data.formats.table import EXTENSIONS, UNREAD_EXTENSIONS
from tlkit.data.splits.folders import ABOUT_THE_FOLDER, BRAT_SETTINGS, NOT_DATA, TEXT_ENDINGS, is_hidden, label_files
from tlkit.errors import TlkitError, first_line, listing, quoted

SPLIT_NAMES = {
    "train": {"train", "training"},
    "dev": {"dev", "devel", "development", "val", "valid", "validation", "testa"},
    "test": {"test", "testb"},
}
SPLIT_WORD = re.compile(
    r"(?P<train>train(ing)?)|(?P<dev>dev(el(op(ment)?)?)?|val(id(ation)?)?|testa)|(?P<test>testb?)", re.I
)
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
SHARD = re.compile(r"-\d+-of-\d+.*")
# GLUE's download script makes MRPC's train.tsv, dev.tsv and test.tsv from these, and leaves them there.
LEFT_BY_GLUE = re.compile(r"msr_paraphrase_(train|test)\.txt|(mrpc_)?dev_ids\.tsv")
MOST_BESIDE_SPLITS = 12  # A folder with more text files that are not named as splits holds documents.


@dataclass(frozen=True)
class Shards:
    """The Parquet files of one split."""

    paths: list[Path]


def split_name(name: str) -> str | None:
    """Tell from a file's or a Hub split's name whether it is train, dev or test.

    MNLI's second sets end in _mismatched.
    """
    words = set(re.split(r"[^a-z]+", name.lower()))
    splits = [split for split, names in SPLIT_NAMES.items() if words & names]
    if len(splits) != 1:
        return None
    return splits[0] + ("_mismatched" if "mismatched" in words else "")


def is_test(name: str) -> bool:
    """Tell whether a job's split is its test set, or one of several."""
    return name.partition("_")[0] == "test"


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
        self._parts, self._folder = parts, Path(source) if is_path(source) and Path(source).is_dir() else None

    def unread(self, sources: Iterable[Any]) -> list[Finding]:
        """Return the finding for what a folder holds beside these of its splits, unless that is just other splits."""
        if self._folder is None or is_saved_dataset(self._folder):
            return []
        paths = [x for source in sources for x in (source.paths if isinstance(source, Shards) else [source])]
        read = {*paths, *(x for path in paths for x in label_files(path)), self._folder / "dataset_dict.json"}
        others = [x for x in sorted(self._folder.iterdir()) if x not in read and not is_hidden(x.name)]
        others = [path for path in others if not (ABOUT_THE_FOLDER.fullmatch(path.stem) or path.name in BRAT_SETTINGS)]
        splits = _named(self._parts)
        if all(SHARD.sub(".parquet", path.name) in splits for path in others) and len(set(splits.values())) == len(
            splits
        ):
            return []
        message = (
            "left out, because its folder is read as a folder of splits. This job reads "
            f"{listing(x.name for x in paths)} from that folder."
        )
        return [Finding("skipped_file", message, list(map(str, others[:PLACES_SHOWN])), len(others))] * bool(others)

    def get(self, split: str) -> Any:
        """Return the source of that split, or None.

        A name that is not a usual one may be a file's, less its extension.
        """
        if split in self._parts:
            return self._parts[split]
        usual = split_name(split) if split.removesuffix("_mismatched").isalpha() else None
        named = _named(self._parts)
        names = [name for name in self._parts if (named.get(name) == usual if usual else name.startswith(f"{split}."))]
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


def one_split(
    source: Any, split: str, subset: str | None = None, streams: bool = False, left_out: list[Finding] | None = None
) -> Any:
    """Return `source` itself, or its split of that name if it has several.

    What else its folder holds is added to `left_out`, or gets a warning.
    """
    several = isinstance(source, Mapping)
    if is_path(source) and not is_saved_dataset(Path(source)):
        several = _holds_splits(Path(source), split) if Path(source).is_dir() else _is_hub_id(str(source))
    if not several:
        return source
    splits = Splits(source, subset, streams)
    for finding in splits.unread([found := splits.require(split)]):
        warn(str(finding)) if left_out is None else left_out.append(finding)
    return found


def _named(names: Iterable[str]) -> dict[str, str]:
    """Return the split of each name that has one. In engtrain beside engtest, its word need not stand alone."""
    found = {name: split_name(name) for name in names}
    for family in _families(found):
        found |= {name: found[name] or split for name, split in family.items()}
    return {name: split for name, split in found.items() if split}


def _families(names: Iterable[str]) -> list[dict[str, str]]:
    """Return the groups of names that differ only in the word for their split, each name with its split."""
    families = defaultdict[tuple[str, str], dict[str, str]](dict)
    for name in names:
        for match in SPLIT_WORD.finditer(name):
            families[name[: match.start()], name[match.end() :]][name] = match.lastgroup or ""
    return [family for family in families.values() if len(set(family.values())) > 1]


def _holds_splits(folder: Path, wanted: str) -> bool:
    """Tell a folder of splits from one whose files are all to be read, though one be named blood-test.txt."""
    if split_name(wanted) is None or (folder / "dataset_dict.json").is_file():
        return True  # --split names a part.
    named = _named(parts := _folder(folder))
    others = [name for name in parts if name not in named]
    plain = [name for name, split in named.items() if name.partition(".")[0].lower() in SPLIT_NAMES.get(split, ())]
    texts = [name for name in others if (folder / name).is_file() and Path(name).suffix.lower() in TEXT_ENDINGS]
    are_classes = len(others) >= max(2, len(named)) and all((folder / name).is_dir() for name in parts)
    if len(texts) > MOST_BESIDE_SPLITS or are_classes or any(annotations_of(folder / name) for name in named):
        return False
    if len(set(named.values())) > 1:
        return bool(plain or _families(named) or not (texts or any(" " in name for name in named)))
    alike = [name for name in others if any(Path(name).suffix == Path(own).suffix for own in named)]
    return len(named) == 1 and (not (alike or texts) or [named[name] for name in plain] == [split_name(wanted)])


def _is_hub_id(name: str) -> bool:
    path = Path(name)
    looks_local = path.parent.is_dir() or extension(path) in {*EXTENSIONS, *UNREAD_EXTENSIONS, ".txt"}
    return bool(HUB_ID.fullmatch(name)) and not looks_local


def _folder(folder: Path) -> dict[str, Any]:
    if is_saved_dataset(folder):
        return {"train": folder}
    parts: dict[str, Any] = {}
    for path in sorted(folder.iterdir()):
        if is_hidden(path.name) or path.suffix in {*NOT_DATA, ".md", ".ann"}:
            continue
        if LEFT_BY_GLUE.fullmatch(path.name) and (folder / "dev.tsv").is_file():
            continue
        if path.is_file() and path.suffix == ".parquet":
            parts.setdefault(SHARD.sub(".parquet", path.name), Shards([])).paths.append(path)
        else:
            parts[path.name] = path
    files = [path for path in parts.values() if isinstance(path, Path) and path.is_file()]
    labels = {file for path in files for file in label_files(path)}
    in_files = {split_name(path.name) for path in files if path.suffix != ".xml"} - {None}
    # Beside train.csv, a folder called train holds what its rows refer to, and train.xml what they were made from.
    beside = (x for x in folder.iterdir() if x.suffix == ".xml" or (x.is_dir() and not is_saved_dataset(x)))
    referred_to = {path for path in beside if split_name(path.name) in in_files}
    unread = {path.name for path in labels | referred_to}
    return {name: part for name, part in parts.items() if name not in unread}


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
