"""Measure how often the 95% interval on dev holds the test score, in runs with few labels and no dev set."""

import json
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import cyclopts

import tlkit
from benchmarks.samples import Row, class_sets, of_each_class, sample

TWO_LAYERS, MINILM = "google/bert_uncased_L-2_H-128_A-2", "sentence-transformers/all-MiniLM-L6-v2"
# The set, the model, and the rows: of each class for CLINC150, of which 30 intents are drawn, and else in all.
CASES = [
    ("AG News", TWO_LAYERS, 100),
    ("AG News", TWO_LAYERS, 300),
    ("AG News", MINILM, 40),
    ("tweets", TWO_LAYERS, 200),
    ("tweets", MINILM, 60),
    ("tweets", MINILM, 200),
    ("SMS spam", TWO_LAYERS, 200),
    ("CLINC150", TWO_LAYERS, 10),
    ("CLINC150", MINILM, 5),
]
INTENTS, TEST_ROWS = 30, 1000


def drawn(sets: dict[str, list[Row]], name: str, rows: int, draw: int, scored: str) -> tuple[list[Row], list[Row]]:
    if name != "CLINC150":
        return sample(sets["train"], rows, draw), sets[scored][:TEST_ROWS]
    intents = {row["label"] for row in sample(of_each_class(sets["train"], 1, 0), INTENTS, draw)}
    train, test = ([row for row in sets[split] if row["label"] in intents] for split in ("train", scored))
    return of_each_class(train, rows, draw), test


def measured(train: list[Row], test: list[Row], **flags: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        metrics = tlkit.finetune("classify", train=train, out=folder, quiet=True, **flags).metrics
        seconds, scores = time.process_time() - started, tlkit.evaluate(model=folder, data=test, quiet=True)
    (low, high), truth = metrics["dev"]["intervals"]["macro_f1"], scores.get("unseen", scores)
    found = {"dev": metrics["dev"]["macro_f1"], "low": low, "high": high, "test": truth["macro_f1"]}
    return found | {"ece": truth["ece"], "seconds": seconds}


def main(data: Path, *, draws: int = 5, first: int = 0, scored: str = "test", out_of_fold: bool = True) -> None:
    """Print a line for each run, and then the share of them whose interval holds the score on `scored`."""
    sets, runs = {name: class_sets(data, name) for name, _, _ in CASES}, []
    for draw in range(first, first + draws):
        for name, model, rows in CASES:
            found = measured(*drawn(sets[name], name, rows, draw, scored), model=model, out_of_fold=out_of_fold)
            runs.append(found)
            figures = {key: round(value, 3) for key, value in found.items()}
            print(json.dumps({"set": name, "model": model[-12:], "rows": rows, "draw": draw} | figures), flush=True)
    held, width = sum(x["low"] <= x["test"] <= x["high"] for x in runs), fmean(x["high"] - x["low"] for x in runs)
    print(f"{held} of {len(runs)} intervals hold the score. Their mean width is {width:.3f}.")
    print(f"On average dev is {fmean(x['dev'] - x['test'] for x in runs):+.3f} from it, and off by", end=" ")
    print(
        f"{fmean(abs(x['dev'] - x['test']) for x in runs):.3f}. A run takes {fmean(x['seconds'] for x in runs):.0f} s."
    )


if __name__ == "__main__":
    cyclopts.run(main)
