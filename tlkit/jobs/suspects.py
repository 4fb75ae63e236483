"""`check --suspects`: the labels that are likeliest to be wrong, from out-of-fold predictions on frozen vectors."""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from tlkit.console import say
from tlkit.data.examples import Example, Split
from tlkit.data.splits.groups import text_key
from tlkit.data.text.language import text_sample
from tlkit.engine.model_choice import ENCODER, Need, chosen_model
from tlkit.errors import TlkitError
from tlkit.features.embedder import Embedder
from tlkit.features.sentence_vectors import of_pairs
from tlkit.tasks.base.task import Task

FOLDS = 10
MOST_VECTORS = 400_000  # of rows or words, which are held in memory
MOST_TO_FIT = 20_000  # For each fold, the commonest labels are sampled down to about this many vectors.
INVERSE_PENALTY = 10.0  # for vectors of length 1
FALSE_ALARMS = 0.04  # the share of rows that is expected in the list where every label is right
WRONG_SHARE = 0.03  # of the labels, which calibration allows for, so that they do not make the model look unsure
MOST_TO_CALIBRATE = 2 * 10**6  # probabilities


def suspects(task: type[Task], splits: list[Split], settings: Any) -> list[dict[str, Any]]:
    """List the rows for which a model that never saw them plainly prefers another label, the likeliest error first."""
    by_word = task.label_kind.by_word
    if not (by_word or task.label_kind.one_class):
        raise TlkitError(f"--suspects is for one class for each text, and for tags, not for the task {task.name}.")
    examples = [x for split in splits for x in split if x.label is not None and (x.words or not by_word)]
    labels = [label for example in examples for label in (example.label if by_word else [example.label])]
    if len(labels) > MOST_VECTORS:
        unit = "words" if by_word else "rows"
        raise TlkitError(
            f"--suspects takes up to {MOST_VECTORS:,} {unit}, and there are {len(labels):,}. Check a part."
        )
    names, targets = np.unique(labels, return_inverse=True)
    owners = np.repeat(np.arange(len(examples)), [len(x.label) if by_word else 1 for x in examples])
    probabilities = _out_of_fold(_vectors(examples, by_word, settings), targets, _folds(examples, by_word)[owners])
    # A ratio tells a label that is far off from one that is a near second, which the difference does poorly.
    highest, own = probabilities.max(1).astype(np.float64), probabilities[np.arange(len(targets)), targets]
    margins = (highest - own) / np.maximum(highest, 1e-30)
    least = _least_margin(probabilities, targets, FALSE_ALARMS * len(examples) / len(targets))
    bounds, rows = np.searchsorted(owners, np.arange(len(examples) + 1)), []
    for example, start, end in zip(examples, bounds, bounds[1:], strict=False):
        best, worst = names[probabilities[start:end].argmax(1)].tolist(), int(margins[start:end].argmax())
        suggested = task.label_space.rename(best, {}) if by_word else best[0]  # Renaming nothing makes tags legal.
        if suggested != example.label and margins[start + worst] > least:
            row = {"where": example.where, "text": example.text, "label": example.label, "suggested": suggested}
            row |= {"words": example.words} if by_word else {"pair": example.pair} if example.pair else {}
            rows.append(row | {"score": float(margins[start + worst])})
    return sorted(rows, key=lambda row: -row["score"])


def _least_margin(probabilities: np.ndarray, targets: np.ndarray, share: float) -> float:
    """Return the margin that only this share of right labels would exceed, by the model's calibrated probabilities.

    A model that is often wrong on this data thus has to be much surer before a label is listed.
    """
    judged = np.flatnonzero(probabilities.any(1))
    judged = judged[:: 1 + len(judged) * probabilities.shape[1] // MOST_TO_CALIBRATE]
    if not len(judged):
        return 0.0
    given, own = np.maximum(probabilities[judged].astype(np.float64), 1e-30), (np.arange(len(judged)), targets[judged])

    def loss(scale: float) -> float:
        return -np.log((1 - WRONG_SHARE) * softmax(np.log(given) * scale, 1)[own] + WRONG_SHARE / given.shape[1]).sum()

    calibrated = softmax(np.log(given) * min(np.exp(np.linspace(-1.5, 2, 36)), key=loss), 1).ravel()
    margins = (1 - given / given.max(1, keepdims=True)).ravel()
    order = np.argsort(-margins)
    return float(margins[order[np.searchsorted(calibrated[order].cumsum(), share * len(judged))]])


def _vectors(examples: list[Example], by_word: bool, settings: Any) -> np.ndarray:
    model = settings.model or chosen_model(ENCODER if by_word else Need("embedder"), text_sample(examples), "cpu")
    say(f"Looking for wrong labels with the frozen vectors of {model}.")
    shared = settings.model_dump(include={"revision", "trust_remote_code", "max_length", "quiet"})
    if by_word:
        vectors = np.concatenate(Embedder(model, combine="sum", **shared).words([x.words for x in examples]))
    else:
        embedder = Embedder(model, layers="-1", normalize=True, **shared)
        vectors = embedder.sentences([example.text for example in examples])
        if examples[0].pair is not None:
            vectors = of_pairs(vectors, embedder.sentences([example.pair for example in examples]))
    vectors -= vectors.mean(0)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors


def _folds(examples: list[Example], by_word: bool) -> np.ndarray:
    """Deal out each class's rows in turn. Copies of a text share a fold, and so do the sentences of a document."""
    folds: dict[Any, int] = {}
    keys = [text_key(x) if x.document is None else (x.where.rpartition(" line ")[0], x.document) for x in examples]
    if len(set(keys)) < FOLDS:
        keys = list(map(text_key, examples))
    order = range(len(examples)) if by_word else sorted(range(len(examples)), key=lambda at: examples[at].label)
    for at in order:
        folds.setdefault(keys[at], len(folds) % FOLDS)
    return np.array([folds[key] for key in keys])


def _out_of_fold(vectors: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    counts, random = np.bincount(targets), np.random.default_rng(0)
    cap = next((cap for cap in sorted(counts, reverse=True) if np.minimum(counts, cap).sum() <= MOST_TO_FIT), 0)
    cap = cap + (MOST_TO_FIT - np.minimum(counts, cap).sum()) / max(1, (counts > cap).sum())
    shares = np.minimum(1, cap / counts)[targets]
    sampled, probabilities = random.random(len(targets)) < shares, np.zeros((len(targets), len(counts)), np.float32)
    for fold in np.unique(folds):
        held, fitted = np.flatnonzero(folds == fold), sampled & (folds != fold)
        if len(np.unique(targets[fitted])) > 1:
            with warnings.catch_warnings(action="ignore"):  # The ranking needs no exact convergence.
                model = LogisticRegression(C=INVERSE_PENALTY, max_iter=100)
                model.fit(vectors[fitted], targets[fitted], sample_weight=1 / shares[fitted])
            probabilities[np.ix_(held, model.classes_)] = model.predict_proba(vectors[held])
            # A label that only this fold has could not be predicted, which is no evidence against it.
            probabilities[held[~np.isin(targets[held], model.classes_)]] = 0
    return probabilities
