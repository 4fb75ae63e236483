"""Write the small labelled sets and the corpora on which continued pretraining is measured."""

import random
from pathlib import Path

import cyclopts

from benchmarks.samples import Row, of_each_class, read_rows
from tlkit.files import json_line

SENTENCES, INTENTS, SHOTS = 400, 20, 5


def write(folder: Path, splits: dict[str, list[Row]], **corpora: list[str]) -> None:
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for name, rows in splits.items():
        (folder / f"data/{name}.jsonl").write_text("".join(map(json_line, rows)), encoding="utf-8")
    for name, texts in corpora.items():
        (folder / f"{name}.txt").write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")


def main(data: Path, out: Path) -> None:
    """DATA holds bc5cdr/, clinc150/ and conll2003/. OUT gets a folder for each experiment."""
    train, dev, test = (read_rows("ner", data / f"bc5cdr/{name}.tsv") for name in ("train", "devel", "test"))
    labelled = set(random.Random(0).sample(range(len(train)), SENTENCES))
    rest = [" ".join(row["tokens"]) for at, row in enumerate(train) if at not in labelled]
    news = [" ".join(row["tokens"]) for row in read_rows("ner", data / "conll2003/train.txt")]
    splits = {"train": [train[at] for at in sorted(labelled)], "dev": dev, "test": test}
    write(out / "bc5cdr", splits, rest=rest, news=news)

    splits = {name: read_rows("classify", data / f"clinc150/{name}.csv") for name in ("train", "dev", "test")}
    intents = random.Random(0).sample(sorted({row["label"] for row in splits["train"]}), INTENTS)
    splits = {name: [row for row in rows if row["label"] in intents] for name, rows in splits.items()}
    few = of_each_class(splits["train"], SHOTS, 0)
    write(out / "clinc", splits | {"train": few}, rest=[row["text"] for row in splits["train"] if row not in few])


if __name__ == "__main__":
    cyclopts.run(main)
