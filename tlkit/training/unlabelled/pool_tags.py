"""Making better tags for a pool of sentences than a first tagger gives, from what all of its sentences show."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from tlkit.data.names import Match
from tlkit.data.tagging.tags import split_tag

AGREEMENT = 0.5  # the share of a word's type that comes from its other occurrences
LISTED_BOOST = 30.0
FOLDS, NAMES_MISSED = 3, 0.1  # the share of held-back names that would pass for ordinary words
MOST_FITTED = 30_000  # words


def refined(
    probabilities: np.ndarray, labels: list[str], words: list[str], listed: list[tuple[str, ...]]
) -> np.ndarray:
    """Return the probabilities of each word's tags anew.

    A word mostly has one type throughout a corpus. A word that is part of a `listed` name leans toward its types.
    """
    types, numbers = np.unique([split_tag(label)[1] for label in labels], return_inverse=True)
    own = np.maximum(probabilities @ np.eye(len(types))[numbers], 1e-12)
    forms = np.unique(np.array(words, object), return_inverse=True)[1]
    sums = np.stack([np.bincount(forms, column) for column in own.T], 1)
    mixed = (1 - AGREEMENT) * own + AGREEMENT * (sums / np.bincount(forms)[:, None])[forms]
    for at, kind in enumerate(types):
        mixed[[kind in x for x in listed], at] *= LISTED_BOOST
    return probabilities * (mixed / mixed.sum(1, keepdims=True) / own)[:, numbers]


def like_names(vectors: np.ndarray, sentences: Sequence[list[str]], matches: Sequence[list[Match]]) -> np.ndarray:
    """Tell for each word whether it could be part of a name that the list lacks.

    A linear model learns to tell listed words from all others, with some names held back as spies (Liu et al. 2002).
    Where those score as high as a word does, nothing says that the word is no name.
    """
    from sklearn.linear_model import LogisticRegression

    words, folds = [word for own in sentences for word in own], []
    for own, found in zip(sentences, matches, strict=True):
        folds.append(np.full(len(own), -1))
        for start, end, _ in found:
            folds[-1][start:end] = crc32("".join(own[start:end]).casefold().encode()) % FOLDS
    fold, counts = np.concatenate(folds), np.unique(np.array(words, object), return_inverse=True, return_counts=True)
    shapes = [  # An uncased model can't see these.
        (x[:1].isupper() and at > 0, x[:1].isupper() and at == 0, x.isupper(), x.islower(), any(map(str.isdecimal, x)))
        for own in sentences
        for at, x in enumerate(own)
    ]
    centred = vectors - vectors.mean(0)
    features = np.hstack([centred / centred.std(), 4 * np.array(shapes, np.float32)])
    weights, votes = counts[2][counts[1]] ** -0.5, []
    fitted = np.random.default_rng(0).permutation(len(words))[:MOST_FITTED]
    for number in range(FOLDS):
        is_listed, is_spy = (fold >= 0) & (fold != number), fold == number
        if is_spy.any() and 0 < is_listed[fitted].sum() < len(fitted):
            model = LogisticRegression(C=0.002, class_weight="balanced", max_iter=1000, tol=1e-3)
            scores = model.fit(features[fitted], is_listed[fitted], weights[fitted]).decision_function(features)
            votes.append(
                scores - np.quantile(scores[is_spy], NAMES_MISSED, weights=weights[is_spy], method="inverted_cdf")
            )
    return np.mean(votes, 0) >= 0 if votes else np.zeros(len(words), bool)
