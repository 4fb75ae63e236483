"""Seeded samples of public labelled sets, as rows that tlkit takes."""

import random
from collections import defaultdict
from pathlib import Path
from typing import Any

from tlkit.data.columns import Columns
from tlkit.data.reader import Reader
from tlkit.data.tables.kinds import CLASS, CLASSES
from tlkit.tasks.table import TASKS

Row = dict[str, Any]
# The task, and the files of train, dev and test. SST-2's test labels are hidden, so its dev set is cut in two.
PROBED_SETS = {
    "SST-2": ("classify", "glue/SST-2/train.tsv", "glue/SST-2/dev.tsv", None),
    "CLINC150": ("classify", "clinc150/train.csv", "clinc150/dev.csv", "clinc150/test.csv"),
    "CoNLL-2003": ("ner", "conll2003/train.txt", "conll2003/valid.txt", "conll2003/test.txt"),
}
# The file, its columns, and the shares of train and of dev.
SINGLE_FILES = {
    "AG News": ("ag-news/test.csv", Columns(), 3600 / 7600, 1500 / 7600),
    "SMS spam": ("sms-spam/SMSSpamCollection", Columns("2", None, "1"), 0.5, 0.25),
    "SST-2": ("glue/SST-2/dev.tsv", Columns(), 0.5, 0.5),
    "tweets": ("tweet-rationales/rows.csv", Columns(), 0.5, 0.25),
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


def class_sets(data: Path, name: str) -> dict[str, list[Row]]:
    """Return train, dev and test of a set whose classes have names. One that comes as a single file is divided."""
    if name == "CLINC150":
        return {split: read_rows("classify", data / f"clinc150/{split}.csv") for split in ("train", "dev", "test")}
    if name == "GoEmotions":  # the rows that have one emotion
        names, reader = (
            (data / "goemotions/labels.txt").read_text().split(),
            Reader(CLASSES, columns=Columns("1", None, "2")),
        )
        splits = {x: reader.read(data / f"goemotions/{x}.tsv", labels=True) for x in ("train", "dev", "test")}
        rows = {
            x: [{"text": y.text, "label": names[int(y.label[0])]} for y in own if len(y.label) == 1]
            for x, own in splits.items()
        }
        return {split: [row for row in own if row["label"] != "neutral"] for split, own in rows.items()}
    file, columns, train_share, dev_share = SINGLE_FILES[name]
    examples = Reader(CLASS, columns=columns).read(data / file, labels=True)
    rows = [{"text": x.text, "label": {"0": "negative", "1": "positive"}.get(x.label, x.label)} for x in examples]
    random.Random(0).shuffle(rows)
    first, second = round(train_share * len(rows)), round((train_share + dev_share) * len(rows))
    return {"train": rows[:first], "dev": rows[first:second], "test": rows[second:]}
