"""The best documents for many queries. Memory depends on the size of a block, and not on that of the corpus."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tlkit.features.search.bm25 import BLOCK, Bm25
from tlkit.features.search.vectors import Documents, cosines, unit_rows

VECTORS, BM25, HYBRID = METHODS = "vectors", "bm25", "hybrid"
QUERIES_AT_A_TIME = 1000
WEIGHTS = {VECTORS: 1.0, BM25: 0.5}  # in the hybrid, of each score once it is standardised over the documents

Blocks = Callable[[], Iterator[np.ndarray]]


class Ranking(NamedTuple):
    documents: np.ndarray  # by their numbers, the best first, and the earlier of equal ones
    scores: np.ndarray


class _Best:
    def __init__(self, queries: int, count: int) -> None:
        self.scores = np.full((queries, count), -np.inf, np.float32)
        self.documents = np.full((queries, count), -1)

    def add(self, scores: np.ndarray, start: int) -> None:
        queries, count = self.scores.shape
        better = scores > self.scores[:, -1:]
        if np.count_nonzero(better) > 2 * self.scores.size:
            better &= scores >= np.partition(scores, -count, axis=1)[:, -count, None]
        asking, found = np.nonzero(better)
        owners = np.concatenate([np.repeat(np.arange(queries), count), asking])
        values = np.concatenate([self.scores.ravel(), scores[asking, found]])
        order = np.lexsort((-values, owners))
        kept = order[owners[order].searchsorted(np.arange(queries))[:, None] + np.arange(count)]
        self.scores, self.documents = values[kept], np.concatenate([self.documents.ravel(), start + found])[kept]

    def rankings(self) -> list[Ranking]:
        return [Ranking(x[x >= 0], scores[x >= 0]) for x, scores in zip(self.documents, self.scores, strict=True)]


def _standardiser(blocks: Blocks, weight: float) -> Callable[[np.ndarray], np.ndarray]:
    """Go through all scores once, for each query's mean and spread."""
    count, total, squares, origin = 0, np.zeros(1), np.zeros(1), None
    for scores in blocks():
        if (scores := scores if (filled := np.isfinite(scores[0])).all() else scores[:, filled]).size:
            origin = scores[:, :1].copy() if origin is None else origin  # Sums about it lose no digits.
            scores, count = scores - origin, count + scores.shape[1]
            total, squares = total + scores.sum(1).astype("f8"), squares + np.einsum("ij,ij->i", scores, scores)
    if origin is None:
        return lambda scores: scores
    spread = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    mean, scale = origin + (total / count)[:, None], (weight / np.where(spread > 1e-6, spread, 1))[:, None]
    return lambda scores: (scores - mean.astype("f4")) * scale.astype("f4")


def rank(
    texts: list[str], vectors: np.ndarray, documents: Documents, index: Bm25 | None, count: int, methods: Sequence[str]
) -> Iterator[dict[str, Ranking]]:
    """Yield each query's ranking by each method. BM25 ranks no document that shares no term with the query."""
    count = max(1, min(count, len(documents.offsets) - 1))
    for first in range(0, len(texts), QUERIES_AT_A_TIME):
        some = slice(first, first + QUERIES_AT_A_TIME)
        yield from _rank(texts[some], vectors[some], documents, index, count, methods)


def _rank(
    texts: list[str], vectors: np.ndarray, documents: Documents, index: Bm25 | None, count: int, methods: Sequence[str]
) -> Iterator[dict[str, Ranking]]:
    sources: dict[str, Blocks] = {}
    if {VECTORS, HYBRID}.intersection(methods):
        sources[VECTORS] = lambda: cosines(unit_rows(vectors), documents)
    if index and {BM25, HYBRID}.intersection(methods):
        sources[BM25] = lambda: index.scores(texts)
    scaled = {name: _standardiser(blocks, WEIGHTS[name]) for name, blocks in sources.items() if HYBRID in methods}
    best = {method: _Best(len(texts), count) for method in methods}
    for at, blocks in enumerate(zip(*(source() for source in sources.values()), strict=True)):
        scores = dict(zip(sources, blocks, strict=True))
        if HYBRID in methods:
            scores[HYBRID] = scaled[VECTORS](scores[VECTORS]) + scaled[BM25](scores[BM25])
        if BM25 in methods:
            scores[BM25] = np.where(scores[BM25] > 0, scores[BM25], -np.inf)
        for method, own in best.items():
            own.add(scores[method], at * BLOCK)
    for rankings in zip(*(own.rankings() for own in best.values()), strict=True):
        yield dict(zip(best, rankings, strict=True))
