"""Measure how many of the first suspects of `check --suspects` really are wrong labels."""

import random
from pathlib import Path

import cyclopts

import tlkit
from benchmarks.samples import class_sets, of_each_class, read_rows, sample

NOISE, SHOTS, DRAWS = 0.05, 10, 3
FIRST_SENTENCES, SKEWED_ROWS = 100, 200


def planted(data: Path, seed: int) -> float:
    """Change some labels at random, and return their share of as many first suspects."""
    rows, generator = (
        of_each_class(read_rows("classify", data / "clinc150/train.csv"), SHOTS, seed),
        random.Random(seed),
    )
    labels, changed = sorted({row["label"] for row in rows}), generator.sample(rows, round(NOISE * len(rows)))
    for row in changed:
        row["label"] = generator.choice([label for label in labels if label != row["label"]])
    first = tlkit.check("classify", train=rows, suspects=True, quiet=True)["suspects"][: len(changed)]
    return len({row["text"] for row in first} & {row["text"] for row in changed}) / len(changed)


def false_alarms(data: Path, name: str, seed: int) -> float:
    """Return the share of 200 rows that is listed, where the commonest class has about ten times the rarest's."""
    rows, generator = class_sets(data, name)["train"], random.Random(seed)
    if name in ("AG News", "tweets", "CLINC150"):  # The others are skewed as they are.
        labels = sorted({row["label"] for row in rows})
        chosen = generator.sample(labels, min(8, len(labels)))
        shares = {label: 0.1 ** (at / (len(chosen) - 1)) for at, label in enumerate(chosen)}
        rows = [row for row in rows if generator.random() < shares.get(row["label"], 0)]
    rows = sample(rows, SKEWED_ROWS, seed)
    return len(tlkit.check("classify", train=rows, suspects=True, quiet=True)["suspects"]) / len(rows)


def corrected(data: Path) -> tuple[int, int, int]:
    """Count the first suspects of CoNLL-2003's test set that CoNLL++ corrects, all it corrects, and all sentences."""
    test = data / "conll2003/test.txt"
    pairs = list(zip(read_rows("ner", test), read_rows("ner", data / "conllpp/test.txt"), strict=True))
    wrong = [old for old, new in pairs if old["ner_tags"] != new["ner_tags"]]
    first = tlkit.check("ner", train=test, suspects=True, quiet=True)["suspects"][:FIRST_SENTENCES]
    return sum({"tokens": x["words"], "ner_tags": x["label"]} in wrong for x in first), len(wrong), len(pairs)


def main(data: Path) -> None:
    """Print each measure. `data` is the folder of the public sets."""
    for name in ("AG News", "tweets", "SMS spam", "GoEmotions", "CLINC150"):
        print(
            f"{name}, listed:", ", ".join(f"{false_alarms(data, name, seed):.3f}" for seed in range(DRAWS)), flush=True
        )
    print("CLINC150:", ", ".join(f"{planted(data, seed):.3f}" for seed in range(DRAWS)), flush=True)
    found, wrong, sentences = corrected(data)
    print(f"CoNLL-2003 test: {found} of the first {FIRST_SENTENCES}; {wrong} of all {sentences:,} are corrected.")


if __name__ == "__main__":
    cyclopts.run(main)
