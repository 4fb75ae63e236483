"""Measure regret: how far fine-tuning with no flags falls behind the best of five learning rates."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import cyclopts
import yaml

import tlkit
from benchmarks.samples import read_rows, sample
from tlkit.cli.printing import print_tables

MODELS = {
    "small": "google/bert_uncased_L-2_H-128_A-2",
    "medium": "sentence-transformers/all-MiniLM-L6-v2",
    "large": "distilbert/distilbert-base-uncased",
}
MULTIPLES = (0.25, 0.5, 1, 2, 4)  # of the default rate
METRICS = {"classify": "macro_f1", "regress": "spearman", "ner": "f1"}
SCORED_ROWS = 1000
NO_CHOICE_BELOW = 500  # Rows. The default's model is then that of --dev none, which saves the pilot run.


@dataclass(frozen=True)
class Set:
    name: str
    task: str
    train: str
    scored: str
    rows: dict[str, tuple[int, ...]]  # by the model's size
    fixed_the_rules: bool = False


SCIERC = "dont-stop-pretraining/sciie"
SETS = [
    Set("SST-2", "classify", "glue/SST-2/train.tsv", "glue/SST-2/dev.tsv",
        {"small": (200, 3000), "medium": (300,), "large": (100,)}, True),
    Set("CoNLL-2003", "ner", "conll2003/train.txt", "conll2003/valid.txt",
        {"small": (200, 3000), "medium": (200,)}, True),
    Set("STS-B", "regress", "glue/STS-B/train.tsv", "glue/STS-B/dev.tsv",
        {"small": (200, 2000), "medium": (200,)}, True),
    Set("MRPC", "classify", "glue/MRPC/train.tsv", "glue/MRPC/dev.tsv", {"small": (1000,)}, True),
    Set("SciERC", "classify", f"{SCIERC}/train.jsonl", f"{SCIERC}/dev.jsonl",
        {"small": (400, 3000), "medium": (200,), "large": (100,)}),
    Set("BC5CDR", "ner", "bc5cdr/train.tsv", "bc5cdr/devel.tsv", {"small": (200, 3000)}),
    Set("WNUT-17", "ner", "wnut17/wnut17train.conll", "wnut17/emerging.dev.conll", {"small": (3000,)}),
    Set("QNLI", "classify", "glue/QNLI/train.slice.jsonl", "glue/QNLI/dev.tsv", {"small": (1000,)}),
]  # fmt: skip


def run(data: Path, of: Set, size: str, rows: int, **flags: Any) -> tuple[float, float]:
    """Return the score and the learning rate of one run."""
    train = sample(read_rows(of.task, data / of.train), rows)
    scored = sample(read_rows(of.task, data / of.scored), SCORED_ROWS)
    flags = {"dev": "none" if rows < NO_CHOICE_BELOW else None} | flags
    with tempfile.TemporaryDirectory() as out:
        done = tlkit.finetune(of.task, model=MODELS[size], train=train, test=scored, out=out, quiet=True, **flags)
        rate = yaml.safe_load(Path(out, "recipe.yaml").read_text())["learning_rate"]
    return done.metrics["test"][METRICS[of.task]], rate


def grid(data: Path, of: Set, size: str, rows: int) -> list[float]:
    default, rate = run(data, of, size, rows)
    return [default if x == 1 else run(data, of, size, rows, learning_rate=rate * x)[0] for x in MULTIPLES]


def main(data: Path, results: Path, *, sets: list[str] | None = None, sizes: list[str] | None = None) -> None:
    """Run the grids that are not yet in the folder of results, and print all that are.

    Parameters
    ----------
    data
        A folder with glue/, conll2003/, bc5cdr/, wnut17/ and dont-stop-pretraining/.
    results
        A folder that gets one file for each grid. Several processes can share it.
    sizes
        Some of small, medium and large.
    """
    results.mkdir(parents=True, exist_ok=True)
    for fixed, title in ((True, "sets that fixed the rules"), (False, "other sets")):
        table, regrets = [[title, "model", "rows", *(f"{x:g}x" for x in MULTIPLES), "regret"]], []
        cases = [(x, size, n) for x in SETS if x.fixed_the_rules == fixed for size in x.rows for n in x.rows[size]]
        for of, size, rows in cases:
            path = results / f"{of.name}-{size}-{rows}.json"
            if not path.exists() and of.name in (sets or [of.name]) and size in (sizes or MODELS):
                path.write_text(json.dumps(grid(data, of, size, rows)))
            if path.exists():
                points = [100 * score for score in json.loads(path.read_text())]
                regrets.append(max(points) - points[MULTIPLES.index(1)])
                table.append([of.name, size, f"{rows:,}", *(f"{x:.1f}" for x in (*points, regrets[-1]))])
        if regrets:
            print_tables([table])
            print(f"Regret in points: {mean(regrets):.2f} on average, {max(regrets):.2f} at most.\n", flush=True)


if __name__ == "__main__":
    app = cyclopts.App(default_parameter=cyclopts.Parameter(negative=(), consume_multiple=True))
    app.default(main)
    app()
