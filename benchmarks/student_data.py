"""Divide CoNLL-2003's training set into some labelled sentences and the others' words alone."""

import json
from pathlib import Path

import cyclopts
import numpy as np

from benchmarks.samples import read_rows


def main(conll: Path, out: Path = Path(), *, labelled: int = 500) -> None:
    """CONLL holds train.txt. Write labelled.jsonl and unlabelled.jsonl. Both hold single sentences, in random order."""
    rows = read_rows("ner", conll / "train.txt")
    rows = [rows[at] for at in np.random.default_rng(0).permutation(len(rows))]
    parts = {"labelled": rows[:labelled], "unlabelled": [{"tokens": row["tokens"]} for row in rows[labelled:]]}
    for name, part in parts.items():
        (out / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in part), encoding="utf-8")


if __name__ == "__main__":
    cyclopts.run(main)
