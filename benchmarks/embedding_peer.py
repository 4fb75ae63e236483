"""Train one embedder on the same pairs, batch and steps with tlkit and with sentence-transformers' trainer.

Each time is of a whole call: loading, tokenising, training and saving. tlkit scores both folders.
"""

import csv
import json
import tempfile
import time
from pathlib import Path
from statistics import fmean, stdev
from typing import Literal

import cyclopts
from datasets import Dataset
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

import tlkit

BATCH, WINDOW, SCORED = 32, 256, 1000


def pairs_of(path: Path) -> tuple[list[dict], list[dict]]:
    """Return train and test: SQuAD's questions with their paragraphs, or QQP's duplicates."""
    if path.suffix == ".json":
        paragraphs = [x for article in json.loads(path.read_bytes())["data"] for x in article["paragraphs"]]
        rows = [[{"query": y["question"], "answer": x["context"]} for y in x["qas"]] for x in paragraphs]
        return [row for own in rows[: -SCORED // 2] for row in own], [
            row for own in rows[-SCORED // 2 :] for row in own[:2]
        ]
    with path.open(encoding="utf-8") as file:
        table = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        rows = [{"query": x["question1"], "answer": x["question2"]} for x in table if x["is_duplicate"] == "1"]
    return rows[:-SCORED], rows[-SCORED:]


def ours(model: str, train: list[dict], out: Path, steps: int, rate: float, precision: str, seed: int) -> None:
    flags = {"max_steps": steps, "learning_rate": rate, "precision": precision, "seed": seed, "batch_size": BATCH}
    tlkit.finetune("embed", model=model, train=train, dev="none", max_length=WINDOW, out=out, quiet=True, **flags)


def theirs(model: str, train: list[dict], out: Path, steps: int, rate: float, precision: str, seed: int) -> None:
    embedder = SentenceTransformer(model, device="cpu")
    embedder.max_seq_length = WINDOW
    arguments = SentenceTransformerTrainingArguments(
        str(out),
        max_steps=steps,
        learning_rate=rate,
        per_device_train_batch_size=BATCH,
        warmup_steps=steps // 10,
        weight_decay=0.01,
        bf16=precision == "bf16",
        use_cpu=True,
        seed=seed,
        batch_sampler="no_duplicates",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    loss = MultipleNegativesRankingLoss(embedder)
    SentenceTransformerTrainer(embedder, arguments, Dataset.from_list(train), loss=loss).train()
    embedder.save(str(out), create_model_card=False)


def main(
    data: Path,
    model: str,
    *,
    steps: int = 60,
    rate: float = 5e-5,
    seeds: int = 3,
    precision: Literal["fp32", "bf16"] = "fp32",
) -> None:
    """DATA is SQuAD's dev-v1.1.json, or a file of QQP."""
    (train, test), found = pairs_of(data), {ours: [], theirs: []}

    def score(folder: str | Path) -> float:
        return tlkit.evaluate(model=folder, task="embed", data=test, max_length=WINDOW, quiet=True)["ndcg_at_10"]

    print(f"{len(train):,} pairs; nDCG@10 before training {score(model):.4f}")
    for seed in range(1, seeds + 1):
        for trainer, results in found.items():
            with tempfile.TemporaryDirectory() as scratch:
                started = time.perf_counter()
                trainer(model, train, Path(scratch, "run"), steps, rate, precision, seed)
                results.append((time.perf_counter() - started, score(Path(scratch, "run"))))
    for trainer, results in found.items():
        seconds, scores = zip(*results, strict=True)
        spread = stdev(scores) if seeds > 1 else 0
        print(f"{trainer.__name__}: nDCG@10 {fmean(scores):.4f} +- {spread:.4f}, {fmean(seconds):.1f} s")


if __name__ == "__main__":
    cyclopts.run(main)
