"""Simulate rounds of labelling, with `tlkit.select` and at random, and plot the accuracy after each."""

import random
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cyclopts
import numpy as np
from matplotlib.figure import Figure

import tlkit
from benchmarks.remembered_vectors import RememberedVectors
from benchmarks.samples import class_sets, sample
from tlkit.cli.printing import print_tables
from tlkit.config.settings import ModelSettings
from tlkit.models.heads.logistic import fit_logistic
from tlkit.models.pretrained import PretrainedModel

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SETS = {"CLINC150": (4000, 150), "AG News": (2000, 20)}  # the rows of the pool, and of a round
ROUNDS, SCORED = 5, 1500


def curves(data: Path, name: str, split: str, seed: int) -> dict[str, list[float]]:
    """Return the accuracy of logistic regression on frozen vectors after each round. Dev rows count as labels."""
    splits, (size, step) = class_sets(data, name), SETS[name]
    pool, test = sample(splits["train"], size, seed), sample(splits[split], SCORED)
    names, embed = (
        sorted({x["label"] for x in splits["train"]}),
        RememberedVectors(PretrainedModel(MODEL), ModelSettings(quiet=True)),
    )

    def accuracy(rows: list[dict[str, Any]]) -> float:
        targets = np.array([names.index(row["label"]) for row in rows])
        weights, biases = fit_logistic(embed(row["text"] for row in rows), targets, np.ones(len(rows)), len(names))
        guesses = (embed(row["text"] for row in test) @ weights.T + biases).argmax(1)
        return float(np.mean([names[guess] == row["label"] for guess, row in zip(guesses, test, strict=True)]))

    texts, shuffled = [{"text": row["text"]} for row in pool], random.Random(seed).sample(pool, len(pool))
    labelled, scores = list[dict[str, Any]](), {"select": [], "at random": []}
    for done in range(1, ROUNDS + 1):
        with patch("tlkit.jobs.select.opinions.SentenceVectors", RememberedVectors):
            picked = tlkit.select(model=MODEL, data=texts, rows=step, train=labelled or None, seed=seed, quiet=True)
        labelled += [pool[row["row"]] for row in picked]
        scores["select"].append(accuracy(labelled))
        scores["at random"].append(accuracy(shuffled[: done * step]))
    return scores


def main(data: Path, plot: Path, *, draws: int = 3, split: str = "test") -> None:
    """Print the mean accuracy over the draws, and plot it.

    Parameters
    ----------
    data
        A folder with clinc150/ and ag-news/.
    plot
        The .png file to write.
    """
    figure = Figure(figsize=(8, 3), dpi=110, layout="constrained")
    for axes, (name, (_, step)) in zip(figure.subplots(1, len(SETS)), SETS.items(), strict=True):
        runs, counts = [curves(data, name, split, seed) for seed in range(draws)], step * np.arange(1, ROUNDS + 1)
        means = {how: np.mean([run[how] for run in runs], 0) for how in runs[0]}
        print_tables([[[name, *map(str, counts)], *([how, *(f"{x:.3f}" for x in own)] for how, own in means.items())]])
        for how, own in means.items():
            axes.plot(counts, own, marker="o", label=how)
        axes.axhline(means["at random"][-1], color="grey", linestyle=":", linewidth=1)
        axes.set(title=name, xlabel="labelled rows", ylabel=f"{split} accuracy", xticks=counts)
        axes.legend(loc="lower right", frameon=False)
    figure.savefig(plot)


if __name__ == "__main__":
    app = cyclopts.App()
    app.default(main)
    app()
