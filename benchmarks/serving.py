"""Load a server on loopback with many clients, check each answer against `predict`, and watch its memory."""

import http.client
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cyclopts
import numpy as np
import psutil

import tlkit
from benchmarks.samples import read_rows, sample


def _entities(prediction: dict) -> list:
    return [prediction["text"], *((x["label"], x["start"], x["end"]) for x in prediction["entities"])]


def main(model: str, conll: Path, *, clients: tuple[int, ...] = (1, 32, 32, 32), requests: int = 3000) -> None:
    """MODEL is a tagger. Each request is one sentence of CONLL, and each number of --clients is a round."""
    texts = [" ".join(row["tokens"]) for row in sample(read_rows("ner", conll), requests)]
    expected = list(map(_entities, tlkit.load(model, quiet=True).predict(texts)))
    command = [sys.executable, "-m", "tlkit", "serve", "--model", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        port = int(server.stdout.readline().rpartition(":")[2])

        def client(numbers: range) -> list[tuple[float, bool]]:
            results = []
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                for at in numbers:
                    started = time.perf_counter()
                    connection.request("POST", "/predict", json.dumps({"inputs": [texts[at]]}).encode())
                    (prediction,) = json.load(connection.getresponse())
                    results.append((time.perf_counter() - started, _entities(prediction) == expected[at]))
            return results

        try:
            for count in clients:
                started, shares = time.perf_counter(), [range(at, len(texts), count) for at in range(count)]
                with ThreadPoolExecutor(count) as pool:
                    seconds, same = np.concatenate(list(pool.map(client, shares))).T
                rate, (median, slow) = len(texts) / (time.perf_counter() - started), np.percentile(seconds, [50, 99])
                memory = psutil.Process(server.pid).memory_info().rss / 1e6
                right = f"{same.sum():.0f} of {len(texts)} right"
                latency = f"median {median * 1e3:.1f} ms, 99% {slow * 1e3:.1f} ms"
                print(f"{count} clients: {rate:,.0f} requests/s, {latency}, {right}, {memory:.0f} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    cyclopts.run(main)
