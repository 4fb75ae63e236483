"""Set fine-tuning with no flags beside frozen vectors and SetFit, with a few examples of each intent of CLINC150."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean

import cyclopts
from sklearn.linear_model import LogisticRegression

import tlkit
from benchmarks.samples import Row, of_each_class, read_rows
from tlkit.cli.printing import print_tables

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
INVERSE_PENALTIES = (1, 10, 100, 1000)


def frozen(train: list[Row], dev: list[Row], test: list[Row]) -> float:
    """Return the test accuracy of logistic regression on frozen vectors. It alone may choose its penalty on dev."""
    embedder = tlkit.Embedder(MODEL, layers="-1", normalize=True, quiet=True)
    fitted, chosen_on, scored = (
        (embedder.sentences([row["text"] for row in rows]), [row["label"] for row in rows])
        for rows in (train, dev, test)
    )
    models = [LogisticRegression(C=inverse, max_iter=1000).fit(*fitted) for inverse in INVERSE_PENALTIES]
    return max(models, key=lambda model: model.score(*chosen_on)).score(*scored)


def ours(train: list[Row], test: list[Row]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        metrics = tlkit.finetune("classify", model=MODEL, train=train, test=test, out=out, quiet=True).metrics
        seconds = time.perf_counter() - started
    scores = {name: metrics["test"][name] for name in ("accuracy", "ece")}
    return {"TF-IDF": metrics["baselines"]["test"]["tfidf"]["accuracy"], **scores, "seconds": seconds}


def setfit(python: Path, train: list[Row], test: list[Row]) -> str:
    command = [str(python), str(Path(__file__).with_name("setfit_peer.py")), MODEL]
    return subprocess.check_output(command, input=json.dumps([train, test]), text=True).splitlines()[-1]


def main(data: Path, *, shots: tuple[int, ...] = (5, 10), draws: int = 3, setfit_python: Path | None = None) -> None:
    """Score each draw on the test set.

    Parameters
    ----------
    data
        A folder with clinc150/.
    shots
        The examples of each class.
    setfit_python
        The interpreter of an environment that has SetFit, which then runs on the first draw.
    """
    train, dev, test = (read_rows("classify", data / f"clinc150/{name}.csv") for name in ("train", "dev", "test"))
    for count in shots if draws else ():
        samples = [of_each_class(train, count, seed) for seed in range(draws)]
        runs = [{"frozen": frozen(rows, dev, test), **ours(rows, test)} for rows in samples]
        runs.append({name: mean(run[name] for run in runs) for name in runs[0]})
        names = [*(f"draw {at}" for at in range(draws)), "mean"]
        rows = [[name, *(f"{x:.4f}" for x in run.values())] for name, run in zip(names, runs, strict=True)]
        print_tables([[[f"{count} a class", *runs[0]], *rows]])
        print(flush=True)
    if setfit_python:
        print(f"SetFit, {shots[0]} a class, draw 0: {setfit(setfit_python, of_each_class(train, shots[0], 0), test)}")


if __name__ == "__main__":
    app = cyclopts.App(default_parameter=cyclopts.Parameter(negative=(), consume_multiple=True))
    app.default(main)
    app()
