"""The jobs that are timed. Every contender gets the same files, batch size and dropout."""

import json
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoTokenizer

from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

BLOCK = 128
DEV_ROWS = 4  # tlkit always scores on dev; the peers are spared that


@dataclass(frozen=True)
class Work:
    name: str
    model: str
    rows: dict[str, int]  # by device
    batch_size: dict[str, int]
    trains: bool = True


WORKS = {
    work.name: work
    for work in [
        Work("ner", "google-bert/bert-base-cased", {"cpu": 960, "cuda": 14041}, {"cpu": 32, "cuda": 32}),
        Work("mrpc", "google-bert/bert-base-cased", {"cpu": 320, "cuda": 3668}, {"cpu": 32, "cuda": 32}),
        Work("mlm", "FacebookAI/roberta-base", {"cpu": 128, "cuda": 3200}, {"cpu": 8, "cuda": 32}),
        Work("words", "google-bert/bert-base-cased", {"cpu": 1200, "cuda": 3250}, {"cpu": 32, "cuda": 256}, False),
        Work("sentences", "google-bert/bert-base-cased", {"cpu": 1200, "cuda": 14041}, {"cpu": 32, "cuda": 256}, False),
    ]
}


@dataclass(frozen=True)
class Job:
    work: str
    model: str
    data: Path  # JSON Lines
    out: Path
    device: str
    batch_size: int
    converted: Path  # a folder for the models that peers convert beforehand
    half: bool  # whether tuned contenders use bf16

    def rows(self) -> list[dict[str, Any]]:
        with self.data.open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]


def write_rows(work: Work, shared: Path, model: str, count: int, path: Path) -> int:
    """Write the work's data, and return its real tokens."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    rows: list[dict[str, Any]]
    if work.name == "mrpc":
        pairs = islice(Reader(kinds.CLASS).read(shared / "glue/MRPC/train.tsv", labels=True), count)
        rows = [{"text": x.text, "pair": x.pair, "label": int(x.label)} for x in pairs]
        ids = tokenizer([row["text"] for row in rows], [row["pair"] for row in rows])
    elif work.name == "mlm":
        text = " ".join((shared / "unlabelled/cs-abstracts.txt").read_text(encoding="utf-8").split())
        flat = tokenizer(text[: count * BLOCK * 8], add_special_tokens=False, verbose=False).input_ids
        size = BLOCK - 4  # room for the special tokens, and for a first word that splits anew
        rows = [{"text": tokenizer.decode(flat[at : at + size]).strip()} for at in range(0, len(flat), size)][:count]
        ids = tokenizer([row["text"] for row in rows])
    else:
        name = "valid.txt" if work.name == "words" else "train.txt"
        sentences = list(islice(Reader(kinds.ENTITIES).read(shared / "conll2003" / name, labels=True), count))
        rows = [
            {"text": x.text} if work.name == "sentences" else {"tokens": x.words, "tags": x.label} for x in sentences
        ]
        ids = tokenizer([x.text for x in sentences])
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return sum(map(len, ids.input_ids))


def operations_per_token(work: Work, model: str) -> float:
    """Of the layers' matrix products alone; training does each three times."""
    config = AutoConfig.from_pretrained(model)
    weights = config.num_hidden_layers * config.hidden_size * (4 * config.hidden_size + 2 * config.intermediate_size)
    return (6 if work.trains else 2) * weights
