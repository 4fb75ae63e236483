"""Measure what the classes' names and unlabelled text add to a few labelled rows, and what they cost at worst."""

import json
import random
import tempfile
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cyclopts

import tlkit
from benchmarks.remembered_vectors import RememberedVectors
from benchmarks.samples import Row, class_sets, of_each_class, sample

POOLS = {"CLINC150": 4000, "AG News": 2000}
CASES = ("rows alone", "names", "names and pool", "meaningless names", "skewed pool")
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def skewed(rows: list[Row], others: list[str], size: int, seed: int) -> list[Row]:
    """Return a pool in which one class has half of the rows and a fifth fit none.

    A class with too few rows for that gets more, each made of the halves of two of its own.
    """
    generator = random.Random(seed)
    common = generator.choice(sorted({row["label"] for row in rows}))
    texts = dict.fromkeys(row["text"] for row in rows if row["label"] == common)
    own = [text.split() for text in texts]
    while len(texts) < size // 2:
        first, second = generator.sample(own, 2)
        texts[" ".join(first[: len(first) // 2] + second[len(second) // 2 :])] = None
    rest = sample([row for row in rows if row["label"] != common], 3 * size // 10, seed)
    return [*({"text": text} for text in [*list(texts)[: size // 2], *others[: size // 5]]), *rest]


def flags_of(data: Path, name: str, shots: int, case: str, seed: int, split: str, scored: int) -> dict[str, Any]:
    splits = class_sets(data, name)
    train, test = of_each_class(splits["train"], shots, seed), sample(splits[split], scored)
    rest, classes = [row for row in splits["train"] if row not in train], sorted({x["label"] for x in splits["train"]})
    pool = sample(rest, POOLS[name], seed)
    if case == "skewed pool":
        pool = skewed(rest, (data / "clinc150/out-of-scope.txt").read_text().splitlines(), POOLS[name], seed)
    if case == "meaningless names":
        words = random.Random(seed).sample(list(map("".join, product(SYLLABLES, repeat=3))), len(classes))
        names = dict(zip(classes, words, strict=True))
        train, test = ([row | {"label": names[row["label"]]} for row in rows] for rows in (train, test))
    # Without the pilot run, which only gives dev scores, the same model takes half the time.
    flags = {"train": train, "dev": "none"} if shots else {"labels": classes}
    flags |= {"unlabelled": [{"text": row["text"]} for row in pool]} if case not in CASES[:2] else {}
    return flags | {"test": test} | ({"use_names": False} if case == "rows alone" else {})


def main(
    data: Path,
    *,
    sets: tuple[str, ...] = tuple(POOLS),
    shots: tuple[int, ...] = (2, 5),
    cases: tuple[str, ...] = CASES,
    draws: tuple[int, ...] = (0, 1, 2),
    split: str = "test",
    scored: int = 1000,
    model: str = "auto",
) -> None:
    """Print a line of JSON for each run.

    Parameters
    ----------
    data
        A folder with clinc150/ and ag-news/.
    shots
        The labelled rows of each class. 0 leaves only the names.
    scored
        The most rows of the split that are scored.
    """
    for seed, name, count, case in product(draws, sets, shots, cases):
        flags = flags_of(data, name, count, case, seed, split, scored)
        with (
            tempfile.TemporaryDirectory() as out,
            patch("tlkit.training.unlabelled.self_training.SentenceVectors", RememberedVectors),
        ):
            scores = tlkit.finetune("classify", model=model, out=out, quiet=True, **flags).metrics["test"]
        run = {"set": name, "shots": count, "case": case, "draw": seed}
        print(json.dumps(run | {score: round(scores[score], 4) for score in ("accuracy", "ece")}), flush=True)


if __name__ == "__main__":
    app = cyclopts.App(default_parameter=cyclopts.Parameter(negative=(), consume_multiple=True))
    app.default(main)
    app()
