"""How like its training texts a text is, by which a classifier tells the texts that fit none of its classes.

The measure is the Mahalanobis distance to the nearest class (Lee et al. 2018). Its form and its constants were chosen
on seven small models, with classes that were left out of their training as the texts that fit none.
"""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from tlkit.errors import TlkitError, first_line
from tlkit.metrics.cosines import unit_length

SCOPE = "scope.safetensors"
DIRECTIONS = 64  # in which a class varies the most, and in which a distance therefore counts for less
SHRINKAGE = 2.0  # times the mean variance, added to that of every direction
# The log-odds of being in scope at the median distance of new texts that are, and their fall up to its 90th percentile.
AT_MEDIAN, FALL = 4.0, 2.5
LEAST_SPREAD = 0.05
FOLDS = 4


@dataclass(frozen=True)
class Scope:
    centre: np.ndarray
    means: np.ndarray  # of each class
    directions: np.ndarray  # (width, directions), each the longer the more of it is discounted
    usual: np.ndarray  # the median and the 90th percentile of `distances`, for new texts that are in scope

    @classmethod
    def of(cls, vectors: np.ndarray, classes: np.ndarray) -> Self:
        """Describe the training texts. It still has to be `calibrated`."""
        centre, classes = vectors.mean(0), np.unique(classes, return_inverse=True)[1]
        rows = unit_length(vectors - centre)
        means = np.zeros((classes.max() + 1, rows.shape[1]), np.float32)
        np.add.at(means, classes, rows / np.bincount(classes)[classes, None])
        rest = rows - means[classes]
        variances, directions = np.linalg.eigh(rest.T @ rest)
        largest = np.maximum(variances[-DIRECTIONS:], 0)
        shares = largest / np.maximum(largest + SHRINKAGE * variances.mean(), 1e-12)
        return cls(centre, means, directions[:, -DIRECTIONS:] * np.sqrt(shares), np.zeros(2))

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """Return the logarithm of each vector's squared distance to the nearest class."""
        rows = unit_length(vectors - self.centre)

        def squares(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.square(first).sum(1)[:, None] - 2 * first @ second.T + np.square(second).sum(1)

        discounted = squares(rows, self.means) - squares(rows @ self.directions, self.means @ self.directions)
        return np.log(np.maximum(discounted.min(1), 1e-4))

    def calibrated(self, distances: np.ndarray) -> Self:
        """Take the distances of texts that are in scope and were not trained on."""
        return replace(self, usual=np.quantile(distances, [0.5, 0.9]))

    def chance(self, distances: np.ndarray) -> np.ndarray:
        """Return how likely each text is to be in scope, from 0 to 1."""
        beyond = (distances - self.usual[0]) / max(self.usual[1] - self.usual[0], LEAST_SPREAD)
        return np.exp(-np.logaddexp(0, FALL * beyond - AT_MEDIAN))

    def write(self, path: Path) -> None:
        save_file({name: np.ascontiguousarray(x, np.float32) for name, x in asdict(self).items()}, path)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(**load_file(path))
        except (OSError, SafetensorError, TypeError) as error:
            raise TlkitError(
                f"{path} is missing or damaged: {first_line(error)}. Restore it, or give --abstain-by score."
            ) from error


def out_of_fold_distances(vectors: np.ndarray, classes: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Stand in for new texts with the training texts that are `counted`, each measured against the others."""
    folds = np.full(len(classes), -1)
    folds[np.flatnonzero(counted)[np.argsort(classes[counted], kind="stable")]] = np.arange(counted.sum()) % FOLDS
    held = [folds == fold for fold in range(FOLDS) if 0 < np.sum(folds == fold) < len(folds)]
    return np.concatenate([[], *(Scope.of(vectors[~x], classes[~x]).distances(vectors[x]) for x in held)])
