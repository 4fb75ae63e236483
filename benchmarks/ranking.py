"""Measure how well `probe` orders checkpoints as fine-tuning does, and what each costs."""

import tempfile
import time
from pathlib import Path

import cyclopts
from scipy.stats import spearmanr

import tlkit
from benchmarks.samples import PROBED_SETS, probed_splits

DEV_ROWS = 600
MODELS = (
    "google/bert_uncased_L-2_H-128_A-2",
    "sentence-transformers/paraphrase-MiniLM-L3-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
)


def main(data: Path, *, models: tuple[str, ...] = MODELS, sets: tuple[str, ...] = (), rows: int = 1000) -> None:
    """DATA holds the public sets. Both jobs have their defaults, and are scored on the same dev rows."""
    for name in sets or PROBED_SETS:
        task, splits = probed_splits(data, name, rows, DEV_ROWS)
        flags = {"train": splits["train"], "dev": splits["dev"], "quiet": True, "overwrite": True}
        with tempfile.TemporaryDirectory() as out:
            started = time.monotonic()
            run = tlkit.probe(task, model=list(models), **flags, out=out)
            seconds, by = time.monotonic() - started, run.metrics["probing"]["ranked_by"]
            pairs, total = [], 0.0
            for row in run.metrics["models"]:
                started = time.monotonic()
                tuned = tlkit.finetune(task, model=row["model"], **flags, out=out).metrics["dev"][by]
                pairs.append((row["score"], tuned))
                total += (own := time.monotonic() - started)
                probed = f"probe {row['score']:.4f} ({row['seconds']:.0f} s)"
                print(f"  {row['model']}: {probed}, fine-tuned {tuned:.4f} ({own:.0f} s)", flush=True)
        print(
            f"{name}: Spearman {spearmanr(pairs).statistic:.2f}; probe {seconds:.0f} s, fine-tuning {total:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    cyclopts.run(main)
