"""Learning from a corpus with no labels.

The teacher gives a text the starting model's vector with its TF-IDF beside it. It keeps the directions in which the
corpus varies most, as latent semantic analysis does, and turns them to lie as near to the model's own as they can.
So it knows which of the corpus's words are rare and which go together, and the model is trained to give its vectors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import randomized_svd

from tlkit.data.examples import Example, Split
from tlkit.data.text.language import text_sample
from tlkit.data.text.sentences import sentences_of
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.features.search.terms import Terms
from tlkit.features.search.vectors import unit_rows
from tlkit.training.embedding.pairs import Reading, encoded

# The length of the TF-IDF part beside a vector of length 1, for passages of so many terms. Short texts that mean the
# same often share no term, so for them it falls with the root of their length.
WORDING, LONG = 1.5, 36
NEIGHBOURS, LEANING = 5, 0.2  # A passage leans toward the mean of its nearest, and a short one more.
LEAST_WORDS = 4  # in a sentence that is trained on


@dataclass(frozen=True)
class Texts:
    """Texts that each fit a window. The sentences stand for queries."""

    passages: list[str]
    sentences: list[str]


def training_texts(task: Any, corpus: Split, most_tokens: int) -> Texts:
    """Take documents until they have `most_tokens`. Their order is that of their hashes, so they are a fair sample."""
    passages, sentences, tokens = dict[str, None](), dict[str, None](), 0
    for document in corpus:
        own = [document.text[start:end] for start, end in task.passages.places([document.text])[0]]
        short = [x for x in sentences_of(document.text) if len(x.split()) >= LEAST_WORDS or not x.isascii()]
        for texts, kept in ((own, passages), (short if short[1:] or any(task.prompts) else [], sentences)):
            for text, ids in zip(texts, task.tokens.texts(texts), strict=True):
                if (
                    tokens < most_tokens
                    and text not in kept
                    and (kept is passages or len(ids) < task.tokens.capacity() / 2)
                ):
                    kept[text], tokens = None, tokens + len(ids) + 2
        if tokens >= most_tokens:
            break
    return Texts(list(passages), list(sentences))


def _leaning(vectors: np.ndarray, weight: float) -> np.ndarray:
    count, leaning = min(NEIGHBOURS, len(vectors) // 10), vectors.copy()
    for start in range(0, len(vectors) if count else 0, 1024):
        cosines = vectors[start : start + 1024] @ vectors.T
        np.fill_diagonal(cosines[:, start:], -1)
        leaning[start : start + 1024] += weight * vectors[np.argpartition(cosines, -count)[:, -count:]].mean(1)
    return unit_rows(leaning)


def taught_vectors(texts: Texts, vectors: np.ndarray) -> np.ndarray:
    """Return the teacher's vectors for the passages and then the sentences, given the starting model's."""
    terms, count = Terms.of(text_sample(map(Example, texts.passages))), len(texts.passages)
    if not any(worded := terms(texts.passages)):
        return vectors
    weighing = TfidfVectorizer(analyzer=list, sublinear_tf=True, dtype=np.float32).fit(worded)
    weighing.idf_ = weighing.idf_ - 0.5  # scikit-learn adds 1, which makes too much of terms that most passages have.
    fullness = min(1, max(1, sum(map(len, worded)) / count) / LONG) ** 0.5
    wording = fullness * WORDING * weighing.transform(worded + terms(texts.sentences))
    both, width = sparse.hstack([sparse.csr_array(vectors), wording], "csr"), vectors.shape[1]
    fitted = slice(count if count >= 2 * width else None)  # Few passages would not fill all directions.
    directions = randomized_svd(both[fitted], min(width, both[fitted].shape[0]), random_state=0)[2]
    reduced = np.pad(both @ directions.T, [(0, 0), (0, width - len(directions))])
    taught = unit_rows(reduced @ orthogonal_procrustes(reduced[fitted], vectors[fitted])[0])
    return np.concatenate([_leaning(taught[:count], min(1, LEANING / fullness)), taught[count:]])


def turned_toward(teachers: np.ndarray, students: np.ndarray) -> np.ndarray:
    """Return a --teacher's vectors in the student's width, turned to lie as near to the student's own as they can.

    Turning changes no cosine. A wider teacher keeps the directions in which these vectors vary most.
    """
    width = students.shape[1]
    if teachers.shape[1] > width:
        teachers = teachers @ np.linalg.eigh(teachers.T @ teachers)[1][:, -width:]
    teachers = np.pad(teachers, [(0, 0), (0, width - teachers.shape[1])])
    return unit_rows(teachers @ orthogonal_procrustes(teachers, students)[0])


def vectors_of(task: Any, texts: Texts, read: Reading) -> np.ndarray:
    """Return a model's vectors for the passages and then the sentences."""
    sides = (task.passages, texts.passages), (task.queries, texts.sentences)
    return unit_rows(np.array([x.mean(0) for reader, own in sides for x in read(reader, map(Example, own), len(own))]))


def taught_windows(task: Any, texts: Texts, vectors: np.ndarray) -> WindowStore:
    """Return the windows of the passages and then the sentences, with these vectors as their targets."""
    sides, targets = ((task.passages, texts.passages), (task.queries, texts.sentences)), iter(vectors)

    def windows() -> Iterator[list[Window]]:
        for reader, own in sides:
            yield from ([replace(x[0], targets=next(targets))] for x in encoded(reader, own))

    return WindowStore.of(windows())
