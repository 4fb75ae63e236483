"""Seeded samples of public labelled sets, as rows that tlkit takes."""

import random
from collections import defaultdict
from pathlib import Path
from typing import Any

from tlkit.data.reader import Reader
from tlkit.tasks.table import TASKS

Row = dict[str, Any]
# The task, and the files of train, dev and test. SST-2's test labels are hidden, so its dev set is cut in two.
PROBED_SETS = {
    "SST-2": ("classify", "glue/SST-2/train.tsv", "glue/SST-2/dev.tsv", None),
    "CLINC150": ("classify", "clinc150/train.csv", "clinc150/dev.csv", "clinc150/test.csv"),
    "CoNLL-2003": ("ner", "conll2003/train.txt", "conll2003/valid.txt", "conll2003/test.txt"),
}


def read_rows(task: str, path: Path) -> list[Row]:
    kind = TASKS[task].label_kind
    examples = Reader(kind).read(path, labels=True)
    if kind.by_word:
        return [{"tokens": x.words, "ner_tags": x.label} for x in examples]
    return [{"text": x.text, **({} if x.pair is None else {"pair": x.pair}), "label": x.label} for x in examples]


def sample(rows: list[Row], count: int, seed: int = 0) -> list[Row]:
    return random.Random(seed).sample(rows, min(count, len(rows)))


def probed_splits(data: Path, name: str, train_rows: int, dev_rows: int) -> tuple[str, dict[str, list[Row]]]:
    task, *files = PROBED_SETS[name]
    train, dev, test = (read_rows(task, data / file) if file else [] for file in files)
    dev, test = (dev, test) if test else (dev[::2], dev[1::2])
    train = sample(train, train_rows)
    known = {row.get("label") for row in train}  # A sample may lack a class.
    dev, test = ([row for row in rows if row.get("label") in known] for rows in (dev, test))
    return task, {"train": train, "dev": sample(dev, dev_rows), "test": test}


def of_each_class(rows: list[Row], count: int, seed: int) -> list[Row]:
    classes = defaultdict(list)
    for row in rows:
        classes[row["label"]].append(row)
    generator = random.Random(seed)
    return [row for own in classes.values() for row in generator.sample(own, min(count, len(own)))]
