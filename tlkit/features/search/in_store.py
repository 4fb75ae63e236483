"""Searching a feature store of passages or sentences."""

from collections.abc import Iterator
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.console import quietly, say
from tlkit.data.content import Content
from tlkit.data.examples import Example, Split
from tlkit.errors import TlkitError, listing, quoted
from tlkit.features.columns import own_columns
from tlkit.features.embed import OF_TEXTS
from tlkit.features.search.bm25 import Bm25
from tlkit.features.search.duplicates import near_copies, usual_threshold
from tlkit.features.search.ranking import HYBRID, METHODS, QUERIES_AT_A_TIME, VECTORS, Ranking, rank
from tlkit.features.search.vectors import Documents, unit_rows
from tlkit.models.sentence_head import search_prompts

if TYPE_CHECKING:
    from tlkit.features.store import FeatureStore

Hit = dict[str, Any]
TERMS_FOR_HYBRID = 12  # Among shorter documents, BM25 adds nothing to an embedder's vectors.


class _WithoutBlanks:
    """A store of sentences, in which a blank text has no row."""

    def __init__(self, store: "FeatureStore") -> None:
        filled = np.fromiter((bool(text.strip()) for text in store.texts()), bool)
        self._store, self._rows, self.offsets = store, np.flatnonzero(filled), np.r_[0, filled.cumsum()]

    def read_rows(self, rows: slice) -> np.ndarray:
        own = self._rows[rows]
        return self._store.read_rows(slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own)


class StoreSearch:
    def __init__(self, store: "FeatureStore") -> None:
        if (level := store.meta["level"]) not in OF_TEXTS:
            raise TlkitError(
                f"{store.path} has a vector for each {level}. To search texts, make a store with "
                "`tlkit extract --level passage`."
            )
        self.store = store
        self._documents: Documents = store if level == "passage" else _WithoutBlanks(store)

    @cached_property
    def index(self) -> Bm25:
        store = self.store
        return Bm25.of(Split("", Content(lambda: map(Example, store.texts()), [store.rows_file], "texts")))

    def method(self, asked: str) -> str:
        if asked not in ("auto", *METHODS):
            raise TlkitError(f"The method can't be {quoted(asked)}: it is one of {listing(['auto', *METHODS])}.")
        if asked != "auto":
            return asked
        is_embedder = self.store.meta["sentence_pool"] == "model"
        return VECTORS if is_embedder and self.index.mean_length < TERMS_FOR_HYBRID else HYBRID

    def search(self, queries: list[str], k: int, method: str, prompt: str | None, **flags: Any) -> Iterator[list[Hit]]:
        """Yield the hits of each query. `flags` go to the `Embedder`."""
        if not isinstance(k, Integral) or k < 1:
            raise TlkitError("`k` is a whole number from 1.")
        for number, query in enumerate(queries, 1):
            if not isinstance(query, str) or not query.strip():
                raise TlkitError(f"Query {number} is {quoted(query)}. Each query is a text that is not blank.")
        method, embedder = self.method(method), self.store.embedder(**flags)
        prompts = [search_prompts(encoder.pretrained) for encoder in embedder.encoders]
        if prompt is None and len(prompts) == 1:
            prompt = prompts[0].query if any(prompts[0]) else embedder.tasks(self.store.meta["level"])[0].prompt
        for first in range(0, len(queries), QUERIES_AT_A_TIME):
            texts = queries[first : first + QUERIES_AT_A_TIME]
            with quietly():
                results = embedder.stream(map(Example, texts), "sentence", len(texts), prompt)
                vectors = unit_rows(np.concatenate([result.prediction for result in results]))
            rankings = rank(
                texts, vectors, self._documents, None if method == VECTORS else self.index, int(k), [method]
            )
            passages: dict[int, Any] = {}
            for vector, ranking in zip(vectors, rankings, strict=True):
                yield self._hits(vector, ranking[method], embedder, passages)

    def _hits(self, query: np.ndarray, ranking: Ranking, embedder: Any, passages: dict[int, Any]) -> list[Hit]:
        """`passages` keeps those of the long texts of a store of sentences, once they are read."""
        store, hits = self.store, list[Hit]()
        rows = [np.arange(store.offsets[at], store.offsets[at + 1]) for at in ranking.documents]
        cosines = unit_rows(store.read_rows(np.concatenate(rows))) @ query if rows else np.zeros(0)
        by_document = np.split(cosines, np.cumsum(list(map(len, rows)), dtype=int))
        for at, score, own in zip(ranking.documents.tolist(), ranking.scores.tolist(), by_document, strict=False):
            example, best = store.example(at), own.argmax()
            if (places := example.get("offsets")) is None:
                places, vectors = passages[at] = passages.get(at) or _passages(embedder, example["text"])
                best = 0 if vectors is None else (vectors @ query).argmax()
            text, (start, end) = example["text"], places[best]
            hit = {"rank": len(hits) + 1, "score": score, "cosine": float(own.max()), "example": at}
            hits.append(
                hit | own_columns(example) | {"passage": text[start:end], "start": start, "end": end, "text": text}
            )
        return hits

    def duplicates(self, least: float | None) -> list[list[Hit]]:
        if least is None:
            say(f"Near copies have a cosine of {(least := usual_threshold(self._documents))} or more (--min-score).")
        if not isinstance(least, Real) or not 0 < least <= 1:
            raise TlkitError("`min_score` is a cosine above 0, and at most 1.")
        return [
            [
                {"group": number, "score": score, "example": at}
                | own_columns(x := self.store.example(at))
                | {"text": x["text"]}
                for at, score in group.items()
            ]
            for number, group in enumerate(near_copies(self._documents, float(least)), 1)
        ]


def _passages(embedder: Any, text: str) -> tuple[list[tuple[int, int]], np.ndarray | None]:
    """Divide a text that the store has one vector for. Its passages are read only if there are several."""
    is_plain = len(embedder.encoders) == 1 and embedder.settings.context != "document"
    if not is_plain or len(text) < embedder.max_length / 4:
        return [(0, len(text))], None
    prompt = embedder.tasks("sentence")[0].prompt
    if len(places := embedder.tasks("passage", prompt)[0].places([text])[0]) < 2:
        return [(0, len(text))], None
    with quietly():
        (result,) = embedder.stream([Example(text)], "passage", 1, prompt)
    return places, unit_rows(result.prediction)
