"""Set the default linear probe beside scikit-learn's cross-validated logistic regression on the same vectors."""

import tempfile
import time
import warnings
from pathlib import Path

import cyclopts
import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tlkit
from benchmarks.samples import PROBED_SETS, probed_splits

TRAIN_ROWS, DEV_ROWS = 2000, 1000


def main(data: Path, *, model: str = "sentence-transformers/all-MiniLM-L6-v2", sets: tuple[str, ...] = ()) -> None:
    """DATA holds the public sets. Scores are accuracy on rows that chose nothing, and times are of the heads alone."""
    warnings.simplefilter("ignore")
    for name in sets or PROBED_SETS:
        task, splits = probed_splits(data, name, TRAIN_ROWS, DEV_ROWS)
        task, found = task.replace("ner", "tag"), {}
        splits = {
            x: [{"tokens": y["tokens"], "tags": y["ner_tags"]} if "tokens" in y else y for y in rows]
            for x, rows in splits.items()
        }
        with tempfile.TemporaryDirectory() as folder:
            flags = {"model": model, **splits, "features": "last", "cache": Path(folder, "cache"), "quiet": True}
            flags |= {"control": "none"} if task == "tag" else {}
            for solve in (True, False):
                run = tlkit.probe(task, **flags, solve=solve, out=Path(folder, str(solve)))
                seconds = run.metrics["probing"]["probes"][0]["seconds"]
                found["solved" if solve else "AdamW"] = run.metrics["test"]["accuracy"], seconds
        embedder, arrays = tlkit.Embedder(model, layers="-1", quiet=True), []
        for rows in (splits["train"], splits["test"]):
            if task == "tag":
                arrays += [
                    np.concatenate(embedder.words([x["tokens"] for x in rows])),
                    [t for x in rows for t in x["tags"]],
                ]
            else:
                arrays += [embedder.sentences([x["text"] for x in rows]), [x["label"] for x in rows]]
        for title, steps in {"scikit-learn": [], "the same, standardised": [StandardScaler()]}.items():
            started, peer = time.monotonic(), make_pipeline(*steps, LogisticRegressionCV())
            found[title] = peer.fit(*arrays[:2]).score(*arrays[2:]), time.monotonic() - started
        print(f"{name}:", "; ".join(f"{x} {score:.4f} in {t:.1f} s" for x, (score, t) in found.items()), flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
