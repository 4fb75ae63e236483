"""Scoring an embedder by the documents that it finds, beside BM25 and the two together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tlkit.data.examples import Example, Split
from tlkit.data.retrieval.documents import text_id
from tlkit.data.retrieval.judged import Judged, judged_as
from tlkit.engine.inference import infer
from tlkit.errors import TlkitError
from tlkit.features.search.bm25 import Bm25
from tlkit.features.search.ranking import BM25, HYBRID, METHODS, VECTORS, rank
from tlkit.features.search.vectors import Spooled
from tlkit.metrics.evaluation import Evaluation
from tlkit.metrics.intervals import score_intervals
from tlkit.metrics.retrieval import DEPTH, SCORES, ranking_scores
from tlkit.metrics.tallies import Row, mean_tally
from tlkit.prediction.scoring import Scorer

CHARACTERS_SHOWN = 300  # of the first document that a query finds


class _Judge:
    """Scores rankings. A query's own text among the documents is no answer to it, unless it is judged to be."""

    def __init__(self, split: Judged) -> None:
        self.split, self.ids, self._names = split, list[str](), list[str]()
        self._copies = {text_id(query.text): list[int]() for query in split}
        for at, document in enumerate(split.documents):
            self.ids.append(str(document.id))
            self._names.append(judged_as(document))
            self._copies.get(text_id(document.text), []).append(at)
        self._sizes = Counter(self._names) if split.has_classes else defaultdict(lambda: 1)
        self.depth = DEPTH + min(DEPTH, max(map(len, self._copies.values())))
        self.index = Bm25.of(split.documents)

    def __call__(self, query: Example, found: np.ndarray) -> tuple[list[int], dict[str, float]]:
        grades, names = query.label, self._names
        copies = {x for x in self._copies[text_id(query.text)] if self.split.has_classes or not grades.get(names[x])}
        kept, relevant = [at for at in found.tolist() if at not in copies][:DEPTH], Counter[float]()
        for name, grade in grades.items():
            relevant[grade] += self._sizes[name] - sum(names[at] == name for at in copies)
        counts = {grade: count for grade, count in relevant.items() if grade > 0 and count}
        return kept, ranking_scores([grades.get(names[at], 0) for at in kept], counts)


@dataclass(frozen=True)
class VectorScorer(Scorer):
    task: Any
    _judges: dict[int, _Judge] = field(default_factory=dict, repr=False)  # by the identity of their splits

    def __post_init__(self) -> None:
        if self.modules:
            raise TlkitError("--metric does not apply to an embedder.")

    def __call__(
        self, network: Any, split: Split, total: int, *, tune: bool = False, rows: np.ndarray | None = None
    ) -> Evaluation:
        if not isinstance(split, Judged):
            return super().__call__(network, split, total, rows=rows)
        judge = self._judges[id(split)] = self._judges.get(id(split)) or _Judge(split)
        queries = [query for at, query in enumerate(split) if rows is None or rows[at]]
        documents = Spooled(self.vectors(network, self.task.passages, split.documents, len(judge.ids)))
        vectors = np.concatenate(list(self.vectors(network, self.task.queries, queries, len(queries))))
        rankings = rank([query.text for query in queries], vectors, documents, judge.index, judge.depth, METHODS)
        predictions, first = list[Row](), defaultdict[int, list[Row]](list)
        for query, own in zip(queries, rankings, strict=True):
            found, scores = judge(query, own[VECTORS].documents)
            row: Row = {"id": query.id, "text": query.text, **scores}
            row |= {method: judge(query, own[method].documents)[1] for method in (BM25, HYBRID)}
            row |= {"ranking": [judge.ids[at] for at in found], "found": "", "documents": split.documents_digest}
            predictions.append(row)
            first[found[0] if found else -1].append(row)
        for at, document in enumerate(split.documents):
            for row in first.get(at, ()):
                row["found"] = document.text[:CHARACTERS_SHOWN]
        counts = {"examples": len(queries), "documents": len(judge.ids)}
        return Evaluation(self.scores(predictions, []) | counts, predictions)

    def vectors(self, network: Any, reader: Any, texts: Iterable[Example], total: int) -> Iterator[np.ndarray]:
        """Yield the rows that `reader` makes of each text."""
        options: dict[str, Any] = {"batch_size": self.batch_size, "total": total, "title": "Embedding"}
        return (x.prediction for x in infer(network, reader, (Example(x.text) for x in texts), self.runtime, **options))

    def _with_intervals(
        self, scores: dict[str, Any], predictions: list[Any], gold: list[Any], units: np.ndarray
    ) -> dict[str, Any]:
        scores = super()._with_intervals(scores, predictions, gold, units)
        for method in (method for method in (BM25, HYBRID) if method in scores):
            tally = mean_tally([{name: row[method][name] for name in SCORES} for row in predictions])
            scores = scores | {method: scores[method] | {"intervals": score_intervals(tally, units)}}
        return scores
