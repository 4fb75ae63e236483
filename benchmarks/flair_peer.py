"""Flair's word features. Flair pins its own transformers, so this runs as a script in its own environment."""

import json
import resource
import sys
import time
from pathlib import Path

import flair
import numpy as np
import torch
from flair.data import Sentence
from flair.embeddings import TransformerWordEmbeddings


def main(model: str, data: str, out: str, device: str) -> None:
    flair.device = torch.device(device)
    started = time.perf_counter()
    embeddings = TransformerWordEmbeddings(model, layers="-1,-2,-3,-4", layer_mean=False, fine_tune=False)
    sentences = [Sentence(json.loads(line)["tokens"]) for line in Path(data).read_text(encoding="utf-8").splitlines()]
    with torch.no_grad():
        for start in range(0, len(sentences), 32):
            embeddings.embed(sentences[start : start + 32])
    vectors = torch.stack([token.embedding for sentence in sentences for token in sentence])
    np.save(Path(out) / "features.npy", vectors.cpu().numpy())
    seconds = time.perf_counter() - started
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps([seconds, torch.cuda.max_memory_allocated() if device == "cuda" else on_host]))


if __name__ == "__main__":
    main(*sys.argv[1:])
