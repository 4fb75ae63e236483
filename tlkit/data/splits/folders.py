"""The files of a folder that hold data, and the file of labels that may lie beside one of texts."""

import os
import re
from collections import Counter
from pathlib import Path

from tlkit.data.formats.file import extension
from tlkit.data.formats.table import EXTENSIONS, UNREAD_EXTENSIONS
from tlkit.errors import TlkitError

NOT_DATA = {".py", ".ipynb", ".sh", ".log", ".yaml", ".yml", ".png", ".lock", ".bak", ".conf", ".ini", ".db"}
ABOUT_THE_FOLDER = re.compile("readme|licen[cs]e|copying", re.IGNORECASE)
BRAT_SETTINGS = {"annotation.conf", "visual.conf", "tools.conf", "kb_shortcuts.conf"}
TEXT_ENDINGS = {".txt", ".text", ".md", ""}
TEXTS_IN_A_NAME = re.compile(r"(?<![a-z])(texts?|sentences|words|tokens)(?![a-z])|(?<=^seq\.)in$", re.IGNORECASE)


def in_natural_order(names: list[Path]) -> list[Path]:
    """Sort 2.txt before 10.txt, and in the same way on any system."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda x: x[0].zfill(20), name.as_posix()), name.as_posix()))


def files_below(folder: Path) -> tuple[list[Path], list[Path]]:
    """List the files in and below a folder that may hold text, and those that can't, both relative to it.

    Links are followed. Neither list has hidden files, or the annotations of a BRAT document.
    """
    names, others, entered = list[Path](), list[Path](), set[str]()
    for parent, subfolders, files in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        inside, visible = Path(parent).relative_to(folder), {name for name in files if not is_hidden(name)}
        is_result = inside.parts and any(name.startswith(".tlkit-") for name in (*files, *subfolders))
        subfolders[:] = sorted(name for name in subfolders if not is_hidden(name))
        if (real := os.path.realpath(parent)) in entered:  # A link leads back to a folder that has been read.
            others.append(inside)
            subfolders.clear()
            continue
        entered.add(real)
        documents = {name[:-4] for name in visible if name.endswith(".ann") and f"{name[:-3]}txt" in visible}
        for name in (inside / name for name in visible if not (name.endswith(".ann") and name[:-4] in documents)):
            is_other = is_result or name.suffix in NOT_DATA or ABOUT_THE_FOLDER.fullmatch(name.stem)
            is_beside = name.stem in documents and name.suffix != ".txt"
            (others if is_other or is_beside or not os.path.isfile(folder / name) else names).append(name)  # noqa: PTH113
        if is_result:
            subfolders.clear()
    return in_natural_order(names), sorted(others)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX"))


def _refuse_unreadable(error: OSError) -> None:
    raise TlkitError(f"Can't read the folder {error.filename}: {error.strerror}. Give access to it, or move it.")


def data_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return `files_below`, where an unknown extension is data only if it is the folder's commonest."""
    names, others = files_below(folder)
    endings = Counter(extension(name) for name in names if extension(name) not in UNREAD_EXTENSIONS)
    read = {*EXTENSIONS, *TEXT_ENDINGS, *(ending for ending, _ in endings.most_common(1))}
    if len(endings) > max(3, endings.total() / 2):  # What follows the dot is part of each name.
        read.update(endings)
    unread = {name for name in names if extension(name) not in read and not name.match("seq.*")}
    skipped = unread.union(name for name in others if name.name not in BRAT_SETTINGS)
    return [name for name in names if name not in unread], sorted(skipped)


def labels_beside(path: Path, *, by_word: bool = False) -> Path | None:
    """Return the file that has the labels of a file of texts, as train_labels.txt has those of train_text.txt."""
    if extension(path) in EXTENSIONS or not TEXTS_IN_A_NAME.search(path.name):
        return None
    endings = ("tags", "out", "labels", "label") if by_word else ("labels", "label")
    names = [TEXTS_IN_A_NAME.sub(ending, path.name) for ending in endings] + ["label"] * (path.name == "seq.in")
    return next((other for name in names if (other := path.with_name(name)).is_file()), None)


def label_files(path: Path) -> list[Path]:
    """List the files beside a file of texts that have its labels, of either kind."""
    return [found for by_word in (False, True) if (found := labels_beside(path, by_word=by_word))]
