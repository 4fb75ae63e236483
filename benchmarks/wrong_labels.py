"""Measure how many of the first suspects of `check --suspects` really are wrong labels."""

import random
from pathlib import Path

import cyclopts

import tlkit
from benchmarks.samples import of_each_class, read_rows

NOISE, SHOTS, DRAWS = 0.05, 10, 3
FIRST_SENTENCES = 100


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


def corrected(data: Path) -> tuple[int, int, int]:
    """Count the first suspects of CoNLL-2003's test set that CoNLL++ corrects, all it corrects, and all sentences."""
    test = data / "conll2003/test.txt"
    pairs = list(zip(read_rows("ner", test), read_rows("ner", data / "conllpp/test.txt"), strict=True))
    wrong = [old for old, new in pairs if old["ner_tags"] != new["ner_tags"]]
    first = tlkit.check("ner", train=test, suspects=True, quiet=True)["suspects"][:FIRST_SENTENCES]
    return sum({"tokens": x["words"], "ner_tags": x["label"]} in wrong for x in first), len(wrong), len(pairs)


def main(data: Path) -> None:
    """Print both measures. `data` is a folder with clinc150/, conll2003/ and conllpp/."""
    print("CLINC150:", ", ".join(f"{planted(data, seed):.3f}" for seed in range(DRAWS)), flush=True)
    found, wrong, sentences = corrected(data)
    print(f"CoNLL-2003 test: {found} of the first {FIRST_SENTENCES}; {wrong} of all {sentences:,} are corrected.")


if __name__ == "__main__":
    cyclopts.run(main)
