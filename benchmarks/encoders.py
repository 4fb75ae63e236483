"""Score the frozen vectors of the models that tlkit could choose: from names alone, and with 8 rows a class."""

import time
from pathlib import Path
from statistics import mean

import cyclopts
import numpy as np

from benchmarks.samples import Row, class_sets, of_each_class, sample
from tlkit.cli.printing import print_tables
from tlkit.config.settings import ModelSettings
from tlkit.data.class_names import in_words
from tlkit.features.sentence_vectors import SentenceVectors
from tlkit.models.heads.logistic import fit_logistic
from tlkit.models.pretrained import PretrainedModel

SETS = ("SST-2", "tweets", "SMS spam", "AG News", "GoEmotions", "CLINC150")
MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-base-v2",
)
SHOTS, DEV_ROWS = 8, 300


def accuracies(embed: SentenceVectors, train: list[Row], dev: list[Row]) -> str:
    """A set with few classes is cheap and noisy, so it gets five draws."""
    names = sorted({row["label"] for row in train})
    vectors, gold = embed(row["text"] for row in dev), np.array([names.index(row["label"]) for row in dev])
    by_name = (vectors @ embed.of_classes(in_words(dict.fromkeys(names, "")).values()).T).argmax(1)
    fitted = []
    for seed in range(5 if len(names) < 10 else 1):
        rows = of_each_class(train, SHOTS, seed)
        targets = np.array([names.index(row["label"]) for row in rows])
        weights, biases = fit_logistic(embed(row["text"] for row in rows), targets, np.ones(len(rows)), len(names))
        fitted.append(float(np.mean((vectors @ weights.T + biases).argmax(1) == gold)))
    return f"{np.mean(by_name == gold):.2f} / {mean(fitted):.2f}"


def main(data: Path, *, models: tuple[str, ...] = MODELS) -> None:
    """Print each model's dev accuracy on each set.

    Parameters
    ----------
    data
        The folder of public data sets.
    """
    sets, table = {name: class_sets(data, name) for name in SETS}, [["model", *SETS, "seconds"]]
    for model in models:
        embed, started = SentenceVectors(PretrainedModel(model), ModelSettings(quiet=True)), time.perf_counter()
        scores = [accuracies(embed, own["train"], sample(own["dev"], DEV_ROWS)) for own in sets.values()]
        table.append([model, *scores, f"{time.perf_counter() - started:.0f}"])
    print_tables([table])


if __name__ == "__main__":
    app = cyclopts.App(default_parameter=cyclopts.Parameter(negative=(), consume_multiple=True))
    app.default(main)
    app()
