"""Measure the time from a command's start to its first training step, with an empty cache and with a full one."""

import csv
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Literal

import cyclopts

import tlkit

MODEL = "google/bert_uncased_L-2_H-128_A-2"
Job = Literal["classify", "ner", "pretrain"]
app = cyclopts.App()


def write_rows(source: Path, job: Job, rows: int, folder: Path) -> Path:
    """Write distinct rows, each of two lines of `source`."""
    lines, generator = [line for line in source.read_text().splitlines() if line.strip()], random.Random(0)
    texts = (" ".join(generator.sample(lines, 2)) for _ in range(rows))
    path = folder / {"classify": "train.csv", "ner": "train.conll", "pretrain": "train.txt"}[job]
    with path.open("w", newline="") as file:
        if job == "classify":
            csv.writer(file).writerow(["text", "label"])
            csv.writer(file).writerows([text, generator.choice("abcd")] for text in texts)
        elif job == "ner":
            tagged = ([f"{x} {'B-NAME' if x.istitle() else 'O'}\n" for x in text.split()] for text in texts)
            file.writelines("".join(words) + "\n" for words in tagged)
        else:
            file.writelines(f"{text}\n" for text in texts)
    return path


@app.command(show=False)
def once(job: Job, train: Path, started: float) -> None:
    def stop(event: Any) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{time.time() - started:.1f} s, {peak:,.0f} MB", flush=True)
        os._exit(0)

    flags: Any = {"model": MODEL, "train": train, "out": train.with_name("run"), "quiet": True, "callbacks": [stop]}
    tlkit.pretrain(**flags) if job == "pretrain" else tlkit.finetune(job, **flags)


@app.default
def main(source: Path, *, job: Job = "classify", rows: int = 200_000) -> None:
    """Run one job twice on rows made from the lines of a text file, and print the time and the peak memory of each."""
    with tempfile.TemporaryDirectory() as folder:
        train = write_rows(source, job, rows, Path(folder))
        for title in ("first run", "second run"):
            print(f"{job}, {rows:,} rows, {title}: ", end="", flush=True)
            command = [sys.executable, "-m", "benchmarks.first_step", "once", job, str(train), str(time.time())]
            subprocess.run(command, env=os.environ | {"TLKIT_CACHE": f"{folder}/cache"}, check=True)


if __name__ == "__main__":
    app()
