"""Pretraining text of any size: its files, a stream's first part, and a held-out set that stays small."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.data.examples import Example, Split
from tlkit.data.holdout import hold_out
from tlkit.data.splits import NOT_DATA, is_saved_dataset, split_name
from tlkit.errors import TlkitError

SAMPLE_CHARACTERS = 5_000_000  # the held-out text is a tenth of at most about this much
DOCUMENT_CHARACTERS = 250  # the least that a document counts for, as each has its own cost


def corpus_files(source: Any) -> list[Any]:
    """A folder stands for the files in and below it or, where some are named as training data, for those."""
    if not is_path(source) or not Path(source).is_dir() or is_saved_dataset(Path(source)):
        return [source]
    folder = Path(source)
    if (folder / "dataset_dict.json").is_file():
        return [source]
    names = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    names = [name for name in names if not any(part.startswith((".", "~$")) for part in name.parts)]
    data = [name for name in names if name.suffix not in NOT_DATA] or [x for x in names if x.suffix == ".md"]
    if not data:
        raise TlkitError(f"{folder} holds no text files.")
    train = [name for name in data if split_name(name.as_posix()) == "train"]
    return [folder / name for name in train or data]


def spooled(split: Split, examples: Iterable[Example], cleanup: ExitStack) -> Split:
    """`examples`, read once into a private file, which the system removes however the process ends."""
    file = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    for example in examples:
        pickle.dump(replace(example, source=None), file)
    end = file.tell()

    def read() -> Iterator[Example]:
        place = 0
        while place < end:
            file.seek(place)
            example, place = pickle.load(file), file.tell()
            yield example

    return replace(split, read=read)


def hold_out_documents(corpus: Split) -> tuple[Split, Split] | None:
    """Train and dev, with copies of a document on one side. None where all are copies of one."""
    size = sum(max(len(example.text), DOCUMENT_CHARACTERS) for example in corpus)
    bound = 2**64 * SAMPLE_CHARACTERS // size
    while len(set(map(_key, sample := [example for example in corpus if _key(example) < bound]))) < 2:
        if bound >= 2**64:
            return None
        bound *= 4  # the corpus is of few distinct documents
    dev = hold_out(replace(corpus, read=lambda: sample), lambda example: ())[1]
    held = list(dev)
    keys = set(map(_key, held))
    return replace(corpus, read=lambda: (x for x in corpus if _key(x) not in keys)), replace(dev, read=lambda: held)


def _key(example: Example) -> int:
    return int.from_bytes(blake2b(" ".join(example.text.casefold().split()).encode(), digest_size=8).digest())
