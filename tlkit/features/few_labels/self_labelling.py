"""Guessing the classes of unlabelled rows from frozen vectors, the classes' names and any labelled rows.

docs/reference/few-labels.md describes the method.

Its constants were chosen on the dev rows of seven sets, each also with a
skewed pool.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tlkit.features.neighbours import nearest_rows
from tlkit.metrics.cosines import unit_length

NAME_WEIGHT = 2.0  # A name that fits its class counts as so many labelled rows.
LEAST_FIT = 0.2
NEIGHBOURS, SPREAD, SPREADING_STEPS = 10, 0.85, 10
ROUNDS, TEMPERATURE = 3, 0.04
# The share of the scores' variance that neighbours have in common: below the first, the classes are no clusters (as
# sentiments are not), and above the second they are (as topics are).
NO_CLUSTERS, CLUSTERS = 0.45, 0.75
TRULY_COMMON = 2.5  # A class with over so many times the median class's rows is taken to be that common.
TYPICAL_ROWS = 5
MOST_TRUST = 0.99  # Only a labelled row has a weight of 1.


@dataclass(frozen=True)
class Evidence:
    """What is known of the classes. All vectors have a length of 1."""

    rows: np.ndarray  # the labelled rows
    classes: np.ndarray  # the number of each one's class
    names: np.ndarray  # a vector for the words of each class
    has_words: np.ndarray  # for each class, whether its words could mean something

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.classes, minlength=len(self.names))

    @property
    def means(self) -> np.ndarray:
        """The mean of each class that has rows."""
        return _sums(self.rows, self.classes, len(self.names))[self.counts > 0] / self.counts[self.counts > 0, None]

    @property
    def directions(self) -> np.ndarray:
        """What sets each name apart from the others."""
        centre = self.names[self.has_words].mean(0) if self.has_words.sum() > 1 else self.names.mean(0)
        return unit_length(self.names - centre) * self.has_words[:, None]

    def name_weights(self) -> np.ndarray:
        """Return how many rows each name is worth. That follows how plainly the labelled rows lie toward their own."""
        fit, has_rows = 1.0, self.counts > 0
        if (has_rows & self.has_words).sum() > 1:
            tested = self.has_words[self.classes]
            scores = (self.rows[tested] - self.means.mean(0)) @ self.directions.T
            own, root = scores[np.arange(len(scores)), self.classes[tested]], len(scores) ** 0.5
            # Under names that mean nothing, this is about standard normal.
            evidence = root * own.mean() / max(float(np.sqrt(np.square(scores[:, self.has_words]).mean())), 1e-12)
            fit = min(1.0, (evidence - 0.5) / max(2, root / 2))
        return NAME_WEIGHT * self.has_words * np.where(has_rows, fit * (fit >= LEAST_FIT), 1)


def _sums(rows: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros((size, rows.shape[1]), np.float32)
    np.add.at(sums, classes, rows)
    return sums


def _graph(rows: np.ndarray) -> Any:
    """Return the sparse matrix that takes the weighted mean over each row's neighbours."""
    from scipy import sparse

    centred = unit_length(rows - rows.mean(0))
    cosines, numbers = nearest_rows(centred, centred, NEIGHBOURS + 1)
    weights = np.maximum(cosines, 0) ** 3 * (numbers != np.arange(len(rows))[:, None])
    starts = np.arange(len(rows) + 1) * numbers.shape[1]
    edges = sparse.csr_array((weights.ravel(), numbers.ravel(), starts), shape=(len(rows), len(rows)))
    edges = edges + edges.T
    return (sparse.diags_array(1 / (edges.sum(1) + 1e-9)) @ edges).astype(np.float32)


def _balanced(probabilities: np.ndarray) -> np.ndarray:
    """Even out small differences in the classes' sizes, which come from their names, and keep the large ones.

    With few classes the median says little, so less is evened out.
    """
    sizes = probabilities.sum(0) + 1e-9
    ratios = sizes / np.median(sizes)
    is_common, evened = 1 / (1 + (TRULY_COMMON / np.maximum(ratios, 1e-3)) ** 4), (1 - 1 / len(sizes)) ** 3
    wanted = ratios ** (1 - evened * (1 - is_common))
    for _ in range(2):
        probabilities = probabilities * (wanted / wanted.sum() / (probabilities.mean(0) + 1e-12))
        probabilities /= probabilities.sum(1, keepdims=True) + 1e-30
    return probabilities


def _typicality(scores: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Return each row's score as a share of the best in its class. It is low for a row that fits no class."""
    own, best = scores[np.arange(len(scores)), guesses], np.ones(scores.shape[1])
    for guess in np.unique(guesses):
        best[guess] = np.sort(own[guesses == guess])[-TYPICAL_ROWS:].mean()
    return np.clip(own / np.maximum(best[guesses], 1e-3), 0.01, 1)


def guess_classes(known: Evidence, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability of each class for each row of the pool, and from 0 to 1 how far to trust the likeliest."""
    from scipy.special import softmax

    size, labelled = len(known.names), len(known.rows)
    rows = np.concatenate([known.rows, pool])
    centre, graph = rows.mean(0), _graph(rows)
    start = known.name_weights()[:, None] * known.directions * np.linalg.norm(rows - centre, axis=1).mean()
    if labelled:  # The pool's own mean lies toward its commonest class, so the classes' mean takes its place.
        shots = labelled / size * (len(known.means) / size) ** 2
        centre = (shots * known.means.mean(0) + centre) / (shots + 1)
        level = known.means.mean(0) if len(known.means) == size else centre
        start += _sums(known.rows - level, known.classes, size)
    directions = start = unit_length(start).astype(np.float32)
    varying = (scores := unit_length(rows - centre) @ start.T) - scores.mean(0)
    shared = (varying * (graph @ varying)).sum() / max(float(np.square(varying).sum()), 1e-12)
    trust = float(np.clip((shared - NO_CLUSTERS) / (CLUSTERS - NO_CLUSTERS), 0.05, 1))
    given, is_known = np.equal.outer(known.classes, np.arange(size)), start.any(1) | (not start.any())
    for _ in range(ROUNDS):
        scores = (centred := unit_length(rows - centre)) @ directions.T
        logits = np.where(is_known, scores[labelled:] / TEMPERATURE, -np.inf)  # Some have neither words nor rows.
        probabilities = own = np.concatenate([given, softmax(logits, 1)], dtype=np.float32)
        for _ in range(SPREADING_STEPS):
            probabilities = trust * SPREAD * (graph @ probabilities) + (1 - trust * SPREAD) * own
        probabilities[:, is_known] = _balanced(probabilities[:, is_known] / probabilities.sum(1, keepdims=True))
        probabilities[:labelled] = given
        guesses = probabilities.argmax(1)
        # By the first directions, as a cluster that fits no class would look typical once it had drawn one to itself.
        weights = probabilities.max(1) * _typicality(graph @ (centred @ start.T), guesses)
        weights[:labelled] = 1
        totals = np.bincount(guesses, weights, size)[:, None]
        means = _sums(rows * weights[:, None], guesses, size) / np.maximum(totals, 1e-12)
        centre = means[totals[:, 0] > 0].mean(0).astype(np.float32)
        directions = unit_length(start + trust * unit_length(means - centre) * (totals > 0)).astype(np.float32)
    return probabilities[labelled:], np.minimum(weights[labelled:], MOST_TRUST)
