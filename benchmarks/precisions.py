"""Time word vectors in each precision, and set them beside those of fp32."""

import time
from pathlib import Path
from statistics import median

import cyclopts
import numpy as np
import torch

import tlkit
from benchmarks.samples import read_rows, sample

MODELS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base")


def main(conll: Path, *, models: tuple[str, ...] = MODELS, sentences: int = 500, rounds: int = 3) -> None:
    """CONLL gives the sentences. Opening a model is timed apart."""
    words = [row["tokens"] for row in sample(read_rows("ner", conll), sentences)]
    for model in models:
        exact, slowest = None, None
        for precision in ("fp32", "bf16", "int8"):
            started, times = time.perf_counter(), []
            embedder = tlkit.Embedder(model, precision=precision, device="cpu", quiet=True)
            opening = time.perf_counter() - started
            for _ in range(rounds):
                started = time.perf_counter()
                vectors = torch.from_numpy(np.concatenate(embedder.words(words)))
                times.append(time.perf_counter() - started)
            exact, slowest = vectors if exact is None else exact, slowest or median(times)
            cosines = torch.cosine_similarity(vectors, exact)
            speed = (
                f"{len(vectors) / median(times):,.0f} words/s, {slowest / median(times):.2f}x, opens in {opening:.1f} s"
            )
            print(
                f"{model}, {precision}: {speed}; cosine {cosines.mean():.4f}, at least {cosines.min():.3f}", flush=True
            )


if __name__ == "__main__":
    cyclopts.run(main)
