"""Pretraining text of any size: its files, a stream's first part, and a held-out set that stays small."""

import math
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.console import warn
from tlkit.data.cache import remembered
from tlkit.data.content import derived
from tlkit.data.examples import Example, Split
from tlkit.data.splits.finding import SPLIT_NAMES, is_saved_dataset, split_name
from tlkit.data.splits.folders import files_below
from tlkit.data.splits.holdout import SHARE, AllSeen, hold_out
from tlkit.data.splits.seen import NOTHING, Seen
from tlkit.data.text.words import Splitter
from tlkit.errors import TlkitError, listing

SAMPLE_CHARACTERS = 5_000_000  # the held-out text is a tenth of at most about this much
DOCUMENT_CHARACTERS = 250  # the least that a document counts for, as each has its own cost


def corpus_files(source: Any) -> list[Any]:
    """List the text files in and below a folder, and say which others are skipped. Any other source stands alone."""
    if not is_path(source) or not Path(source).is_dir() or is_saved_dataset(Path(source)):
        return [source]
    folder = Path(source)
    if (folder / "dataset_dict.json").is_file():
        return [source]
    texts, others = files_below(folder)
    if not (read := _without_other_splits(sorted(texts))):
        raise TlkitError(f"{folder} holds no text files.")
    names = [*texts, *others]
    if skipped := sorted(set(names).difference(read)):
        warn(
            f"{folder}: {len(skipped):,} of {len(names):,} files are skipped, as they are not training text: "
            f"{listing(skipped, 5)}. Name one in --train to read it."
        )
    return [folder / name for name in read]


def _without_other_splits(names: list[Path]) -> list[Path]:
    """Keep only the training files of a folder of splits. Among notes, a name such as staff-training.txt is none."""
    splits = {name: split_name(name.as_posix()) for name in names}
    train, named = [name for name in names if splits[name] == "train"], sum(map(bool, splits.values()))
    if train and named > len(train) and 2 * named >= len(names):
        return train
    held_out = SPLIT_NAMES["dev"] | SPLIT_NAMES["test"] if train else set()
    return [name for name in names if name.parts[0].partition(".")[0].lower() not in held_out]


def spooled(split: Split, examples: Iterable[Example], cleanup: ExitStack) -> Split:
    """Return `examples`, read once into a private file, which the system removes however the process ends."""
    file = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    for example in examples:
        pickle.dump(example.without_source(), file)
    end = file.tell()

    def read() -> Iterator[Example]:
        place = 0
        while place < end:
            file.seek(place)
            example, place = pickle.load(file), file.tell()
            yield example

    return replace(split, read=read)


def hold_out_documents(corpus: Split, seen: Seen = NOTHING) -> tuple[Split, Split]:
    """Train and dev, with copies of a document on one side. Of a single document, dev is the end."""
    held = [Example(text, where=where) for text, where in _held_documents(corpus, seen)]
    if not held:
        return _hold_out_end(corpus)
    keys = set(map(_key, held))
    rest = derived(lambda: (x for x in corpus if _key(x) not in keys), [corpus.read], "without held-out documents")
    return replace(corpus, read=rest), Split(corpus.name, lambda: held, f"held out from train; {corpus.description}")


@remembered
def _held_documents(corpus: Split, seen: Seen) -> list[tuple[str, str]]:
    """Return the text and the place of each document to hold out, unseen if any is. Of a single one, there is none."""
    size = sum(max(len(example.text), DOCUMENT_CHARACTERS) for example in corpus)
    bound = 2**64 * SAMPLE_CHARACTERS // size
    while len(set(map(_key, sample := [example for example in corpus if _draw(example) < bound]))) < 2:
        if bound >= 2**64:
            return []
        bound *= 4  # the corpus is of few distinct documents
    hold = partial(hold_out, replace(corpus, read=lambda: sample), lambda example: ())
    try:
        _, held = hold(seen=seen)
    except AllSeen:
        _, held = hold()
    return [(example.text, example.where) for example in held]


def _hold_out_end(corpus: Split) -> tuple[Split, Split]:
    document = next(iter(corpus))
    starts = [start for start, _ in Splitter().word_spans(document.text)]
    if len(starts) < 2:
        raise TlkitError(f"{corpus.name} holds one word, which is too little to hold any out. Give more text or --dev.")
    cut = starts[-math.ceil(SHARE * len(starts))]
    train, dev = replace(document, text=document.text[:cut]), replace(document, text=document.text[cut:])
    return replace(corpus, read=lambda: [train]), Split(
        corpus.name, lambda: [dev], f"the end of train; {corpus.description}"
    )


def _draw(example: Example) -> int:
    """Return a number that decides whether a document is in the sample, and is the same for all rows of one group."""
    return _key(Example(example.groups[0]) if example.groups else example)


def _key(example: Example) -> int:
    return int.from_bytes(blake2b(" ".join(example.text.casefold().split()).encode(), digest_size=8).digest())
