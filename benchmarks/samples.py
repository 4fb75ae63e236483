"""Seeded samples of public labelled sets, as rows that tlkit takes."""

import random
from collections import defaultdict
from pathlib import Path
from typing import Any

from tlkit.data.reader import Reader
from tlkit.tasks.table import TASKS

Row = dict[str, Any]


def read_rows(task: str, path: Path) -> list[Row]:
    kind = TASKS[task].label_kind
    examples = Reader(kind).read(path, labels=True)
    if kind.by_word:
        return [{"tokens": x.words, "ner_tags": x.label} for x in examples]
    return [{"text": x.text, **({} if x.pair is None else {"pair": x.pair}), "label": x.label} for x in examples]


def sample(rows: list[Row], count: int, seed: int = 0) -> list[Row]:
    return random.Random(seed).sample(rows, min(count, len(rows)))


def of_each_class(rows: list[Row], count: int, seed: int) -> list[Row]:
    classes = defaultdict(list)
    for row in rows:
        classes[row["label"]].append(row)
    generator = random.Random(seed)
    return [row for own in classes.values() for row in generator.sample(own, min(count, len(own)))]
