"""The baseline that a fine-tuned classifier should beat: logistic regression on the TF-IDF of words and word pairs."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from tlkit.data.examples import Example, Split
from tlkit.data.text.decontamination import WORD

MOST_EXAMPLES = 50_000  # A larger training set is sampled evenly, so that the baseline stays a small part of a run.


def _terms(example: Example) -> list[str]:
    terms = []
    for mark, text in (("", example.text), ("2:", example.pair or "")):
        words = WORD.findall(text.casefold())
        terms += [mark + term for term in (*words, *map(" ".join, pairwise(words)))]
    return terms or [""]


def fit_tfidf(
    train: Split, targets: Callable[[Example], Sequence[int]], classes: int
) -> Callable[[Iterable[Example]], np.ndarray]:
    """Fit one regression for each class, and return the function that gives (examples, classes) of probabilities."""
    from scipy.special import expit
    from sklearn import config_context
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    every = -(-sum(1 for _ in train) // MOST_EXAMPLES)
    sample = [example for at, example in enumerate(train) if at % every == 0]
    vectorizer, members = TfidfVectorizer(analyzer=_terms, sublinear_tf=True), [set(targets(x)) for x in sample]
    vectors = vectorizer.fit_transform(sample)
    weights, biases = np.zeros((classes, vectors.shape[1]), np.float32), np.zeros(classes)
    for index in range(classes):
        has = np.array([index in own for own in members])
        if has.all() or not has.any():
            biases[index] = 30 if has.any() else -30
            continue
        model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear", dual=True, random_state=0)
        # It stops near enough to convergence. With many classes, checking the inputs would take longer than the fits.
        with (
            warnings.catch_warnings(action="ignore"),
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            model.fit(vectors, has)
        weights[index], biases[index] = model.coef_[0], model.intercept_[0]
    return lambda examples: expit(vectorizer.transform(examples) @ weights.T + biases)
