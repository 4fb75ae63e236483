"""Time and peak memory of searching a large store. Its vectors are random, and its texts are words drawn from FILE."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np

import tlkit
from tlkit.engine.model_choice import MINILM
from tlkit.features.writer import writing_store

WORDS_IN_A_TEXT, WORDS_IN_A_QUERY = 60, 8

app = cyclopts.App()


def drawn(file: Path, count: int, length: int) -> list[str]:
    words = np.array(file.read_text(encoding="utf-8").split(), object)
    return list(map(" ".join, np.random.default_rng(length).choice(words, (count, length))))


@app.command
def write(file: Path, store: Path, size: int) -> None:
    real = tlkit.extract(model=MINILM, data=[{"text": "A text."}], level="passage", out=f"{store}-real", quiet=True)
    random = np.random.default_rng(0)
    with writing_store(store, "", real.features.shape[1:], "float32") as writer:
        for text in drawn(file, size, WORDS_IN_A_TEXT):
            writer.add(
                random.normal(size=real.features.shape), {"text": text, "passages": [text], "offsets": [[0, len(text)]]}
            )
        writer.finish({name: x for name, x in real.meta.items() if name not in ("examples", "rows")})


@app.command
def search(file: Path, store: Path, method: str, queries: int) -> None:
    """Search in a process of its own. The first query loads the model, and makes or opens the index of terms."""
    opened, texts, seconds = tlkit.open_features(store), drawn(file, queries, WORDS_IN_A_QUERY), []
    for asked in (texts[:1], texts, texts[:1]):
        started = time.perf_counter()
        opened.search(asked, 10, method=method)
        seconds.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"| {len(opened):,} | {method} | {seconds[0]:.1f} | {seconds[1]:.1f} | {seconds[2]:.2f} | {peak:,.0f} |")


@app.default
def main(file: Path, *, sizes: tuple[int, ...] = (20_000, 200_000), queries: int = 1000) -> None:
    """FILE is any English text."""
    print(f"| Vectors | Method | First query | {queries:,} queries | One query | Peak MB |", flush=True)
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            for words in (["write", size], ["search", "vectors", queries], ["search", "hybrid", queries]):
                command = [words[0], file, Path(scratch, "store"), *words[1:]]
                subprocess.run([sys.executable, "-m", "benchmarks.searching", *map(str, command)], check=True)


if __name__ == "__main__":
    app()
