"""A folder or a list of files as one split, in which each example names its file."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tlkit.config.fields import are_paths, is_path
from tlkit.console import warn
from tlkit.data.examples import Example, Split
from tlkit.data.findings import Finding
from tlkit.data.formats.file import extension
from tlkit.data.formats.lines import no_file
from tlkit.data.formats.standoff.brat import annotations_of, text_of
from tlkit.data.formats.table import EXTENSIONS
from tlkit.data.label_kind import LabelKind
from tlkit.data.splits.finding import is_saved_dataset, one_split
from tlkit.data.splits.folders import data_files, label_files, labels_beside
from tlkit.errors import TlkitError, listing

UNLABELLED_FOLDERS = {"unsup", "unlabeled", "unlabelled"}
MOST_TEST_SETS = 30  # More files are the documents of one.
NAMES_SHOWN = 3


@dataclass(frozen=True)
class Files:
    name: str
    folder: Path  # that holds them all
    paths: list[Path]
    left_out: list[Finding] = field(default_factory=list)

    @classmethod
    def of(cls, source: Any, besides: Path | None = None) -> "Files | None":
        """Return the files of a folder or a list, or None for any other source. `besides` is the job's own output."""
        if is_path(source) and Path(source).is_dir() and not is_saved_dataset(Path(source)):
            source = [source]
        if not are_paths(source):
            return None
        given, paths, skipped = list(map(Path, source)), [], []
        for path in given:
            if not path.is_dir() and not path.is_file():
                raise no_file(path)
            read, others = data_files(path) if path.is_dir() else ([Path()], [])
            paths += [path / name for name in read]
            skipped += [path / name for name in others]
        own = besides and os.path.abspath(besides)  # noqa: PTH100
        distinct = {os.path.abspath(path): path for path in map(text_of, paths)}  # noqa: PTH100
        paths = [path for whole, path in distinct.items() if whole != own]
        name = ", ".join(map(str, given[:NAMES_SHOWN])) + f", and {len(given) - NAMES_SHOWN:,} more" * (
            len(given) > NAMES_SHOWN
        )
        if not paths:
            raise TlkitError(
                f"{name} holds no file that tlkit reads" + f", only {listing(skipped)}" * bool(skipped) + "."
            )
        folder = os.path.commonpath([os.path.abspath(x if x.is_dir() else x.parent) for x in given])  # noqa: PTH100
        return cls(name, Path(folder), paths).without(skipped, "tlkit reads no such file")

    def name_of(self, path: Path) -> str:
        """Return a file's path from the folder. Bytes of it that are not UTF-8 are spelled out."""
        return os.fsencode(os.path.relpath(path, self.folder)).decode(errors="backslashreplace").replace(os.sep, "/")

    def without(self, paths: list[Path], reason: str) -> "Files":
        if not paths:
            return self
        finding = Finding("skipped_file", f"left out, as {reason}.", list(map(str, paths[:NAMES_SHOWN])), len(paths))
        unread = set(paths)
        return replace(self, paths=[x for x in self.paths if x not in unread], left_out=[*self.left_out, finding])

    def without_label_files(self) -> "Files":
        """Those are read with their texts."""
        labels = {file for path in self.paths for file in label_files(path)}
        return replace(self, paths=[path for path in self.paths if path not in labels])

    def by_class(self, kind: LabelKind) -> "Files | None":
        """Return the texts that lie in a folder for their class, if that is how these files are labelled."""
        nested = [path for path in self.paths if "/" in self.name_of(path)]
        if not kind.named or kind.within_text or 2 * len(nested) <= len(self.paths):
            return None
        tables = [path for path in nested if extension(path) in EXTENSIONS or labels_beside(path)]
        if 4 * len(tables) > len(nested):
            return None
        unlabelled = [path for path in nested if self.class_of(path).casefold() in UNLABELLED_FOLDERS]
        outside = [path for path in self.paths if "/" not in self.name_of(path)]
        texts = self.without(outside, "it is in no folder of a class").without(unlabelled, "its folder is no class")
        below = {tuple(parts[:2]) for path in texts.paths if len(parts := self.name_of(path).split("/")) > 2}
        if again := sorted(name for name, count in Counter(name for _, name in below).items() if count > 1):
            message = (
                f"the folders directly inside this one are the classes, and their subfolders {listing(again)} are "
                "not. To use the subfolders as classes, move them up a level."
            )
            texts = replace(texts, left_out=[*texts.left_out, Finding("deeper_folders", message, [self.name], 1)])
        return texts.without(tables, "it is not plain text")

    def class_of(self, path: Path) -> str:
        return self.name_of(path).partition("/")[0]

    def joined(self, read: Callable[[Path], Split]) -> Split:
        """Tell each file's format once. A file is open only while it is read."""
        parts = {self.name_of(path): read(path) for path in self.paths}
        descriptions, names, left_out = Counter[str](), dict[str, None](), dict[tuple[str, str], Finding]()
        for part in parts.values():
            descriptions[part.description] += 1
            names |= dict.fromkeys(part.class_names)
            for finding in part.left_out:  # What many files have in common is said once.
                first = left_out.setdefault((finding.kind, finding.message), replace(finding, places=[], count=0))
                first.places, first.count = [*first.places, *finding.places][:NAMES_SHOWN], first.count + finding.count

        def examples() -> Iterator[Example]:
            documents = 0
            for name, part in parts.items():
                previous = None
                for example in part:
                    documents += example.document not in (None, previous)
                    previous = example.document
                    yield replace(example, file=name, document=None if previous is None else documents)

        formats = (f"{count:,} file{'s' * (count > 1)} of {x}" for x, count in descriptions.most_common(NAMES_SHOWN))
        return Split(self.name, examples, "; ".join(formats), list(names), [*self.left_out, *left_out.values()])


def named_sets(
    source: Any, split: str, subset: str | None, kind: LabelKind, besides: Path | None = None
) -> dict[str, Any]:
    """Return the sets that are each to be scored by itself, by name. A single set has the empty name.

    Each file or folder of a list is a set, and each file of a folder, unless the files are single documents.
    """
    sources = [one_split(item, split, subset) for item in (source if are_paths(source) else [source])]
    if len(sources) == 1 and (files := Files.of(sources[0], besides)):
        whole: Any = files
        if kind.has_labels and not files.by_class(kind):
            sources = files.without_label_files().paths
    else:
        whole = (len(sources) > 1 and Files.of(sources)) or sources[0]
    if (
        not 1 < len(sources) <= MOST_TEST_SETS
        or not all(map(is_path, sources))
        or 2 * sum(bool(annotations_of(Path(x))) for x in sources) > len(sources)
    ):
        return {"": whole}
    for finding in whole.left_out if all(Path(x).is_file() for x in sources) else ():  # A folder counts its own.
        warn(str(finding))
    sources = list({Path(x).resolve(): x for x in sources}.values())
    paths = [Path(x).resolve() for x in sources]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        for endings in (False, True):
            if len(set(names := [_set_name(path, depth, endings) for path in paths]) - {""}) == len(paths):
                return dict(zip(names, sources, strict=False))
    return {str(number): path for number, path in enumerate(sources, 1)}


def _set_name(path: Path, depth: int, with_ending: bool) -> str:
    """Name news_test.csv news, with as many of its folders as `depth` asks for."""
    name = path.name if with_ending or path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    words = re.findall(r"[^\W_]+", " ".join([*path.parts[-depth:-1], name]).casefold())
    return "_".join([word for word in words if word != "test"] or words)
