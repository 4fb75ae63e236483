"""Stored predictions as sums over examples, from which the scores of any resample follow at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from tlkit.data.tags import spans
from tlkit.metrics.texts import answer_scores, answer_words, corpus_metrics, output_scores

Row = dict[str, Any]  # a line of predictions/SPLIT.jsonl


class Item(NamedTuple):
    label: str
    place: Any  # a prediction and a gold label at one place are answers to one question


ITEMS: dict[str, tuple[str, Callable[[Any], set[Item]]]] = {
    "classify": ("label", lambda label: {Item(label, 0)}),
    "multilabel": ("labels", lambda labels: {Item(label, label) for label in labels}),
    "tag": ("tags", lambda tags: {Item(tag, (at, at + 1)) for at, tag in enumerate(tags)}),
    "ner": ("tags", lambda tags: {Item(x.type, (x.start, x.end)) for x in spans(tags)}),
    "choice": ("label", lambda position: {Item(str(position), 0)}),
    "seq2seq": ("output", lambda text: {Item(" ".join(text.split()), 0)}),
}


def items(task: str, row: Row) -> tuple[set[Item], set[Item]]:
    """What was predicted, and what is right."""
    if task == "qa":  # of several right answers, the one that was given if it is among them
        found, *right = (" ".join(answer_words(text)) for text in (row["answer"], *_answers(row)))
        return {Item(found, 0)}, {Item(found if found in right else next(iter(right), ""), 0)}
    key, read = ITEMS[task]
    return read(row[key]), read(row["gold"])


def _answers(row: Row) -> list[str]:
    return [answer["text"] for answer in row["gold"]]


@dataclass(frozen=True)
class Tally:
    counts: Any  # (examples, columns)
    formula: Callable[[np.ndarray], dict[str, np.ndarray]]  # from (columns, resamples) of sums

    def resampled(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """`weights` is (examples, resamples): how often each example was drawn."""
        return self.formula(self.counts.T @ weights)

    def scores(self) -> dict[str, float]:
        return {name: float(x[0]) for name, x in self.resampled(np.ones((self.counts.shape[0], 1))).items()}


def tally(task: str, rows: Sequence[Row], positive: str | None = None) -> Tally:
    if task == "regress":
        return _of_numbers(np.array([row["score"] for row in rows]), np.array([row["gold"] for row in rows]))
    if task == "qa":
        return _of_means([answer_scores(row["answer"], _answers(row)) for row in rows])
    if task == "choice":
        return _of_means([{"accuracy": float(row["label"] == row["gold"])} for row in rows])
    if task == "seq2seq":
        return _of_outputs([row["output"] for row in rows], [row["gold"] for row in rows])
    labels = {} if positive is None else {positive: 0}
    cells: list[tuple[int, int]] = []  # all examples, exact ones, then each label's hits, predictions and gold
    for at, row in enumerate(rows):
        found, gold = items(task, row)
        cells += [(at, 0), (at, 1)][: 1 + (found == gold)]
        for kind, counted in enumerate((found & gold, found, gold)):
            cells += [(at, 2 + 3 * labels.setdefault(x.label, len(labels)) + kind) for x in sorted(counted)]
    counts = sparse.csr_array((np.ones(len(cells)), np.array(cells).T), shape=(len(rows), 2 + 3 * len(labels)))
    return Tally(counts, partial(_of_labels, task, positive is not None))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


def _f1(hits: np.ndarray, found: np.ndarray, gold: np.ndarray) -> dict[str, np.ndarray]:
    return {"f1": _ratio(2 * hits, found + gold), "precision": _ratio(hits, found), "recall": _ratio(hits, gold)}


def _of_labels(task: str, binary: bool, sums: np.ndarray) -> dict[str, np.ndarray]:
    hits, found, gold = sums[2::3], sums[3::3], sums[4::3]
    micro = _f1(hits.sum(0), found.sum(0), gold.sum(0))
    if task == "ner":
        return micro
    scores = {"micro_f1": micro.pop("f1")}
    scores["macro_f1"] = _ratio(_f1(hits, found, gold)["f1"].sum(0), (found + gold > 0).sum(0))
    if task == "multilabel":
        return scores | micro | {"exact_match": sums[1] / sums[0]}
    total = gold.sum(0)
    spread = np.sqrt((total**2 - (found**2).sum(0)) * (total**2 - (gold**2).sum(0)))
    scores |= {"accuracy": micro["recall"], "matthews": _ratio(hits.sum(0) * total - (found * gold).sum(0), spread)}
    return scores | (_f1(hits[0], found[0], gold[0]) if binary else {})


def _of_numbers(found: np.ndarray, gold: np.ndarray) -> Tally:
    """A resample keeps the whole set's ranks, so its Spearman correlation is approximate."""
    columns = [np.ones(len(gold)), (found - gold) ** 2]
    for x, y in ((found, gold), (stats.rankdata(found), stats.rankdata(gold))):
        x, y = x - x.mean(), y - y.mean()
        columns += [x, y, x * x, y * y, x * y]

    def correlation(x: np.ndarray, y: np.ndarray, xx: np.ndarray, yy: np.ndarray, xy: np.ndarray) -> np.ndarray:
        return _ratio(xy - x * y, np.sqrt(np.maximum((xx - x * x) * (yy - y * y), 0)))

    def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
        means = sums / sums[0]
        return {"pearson": correlation(*means[2:7]), "spearman": correlation(*means[7:]), "loss": means[1]}

    return Tally(np.stack(columns, axis=1), formula)


def _of_means(rows: list[dict[str, float]]) -> Tally:
    names = list(rows[0])
    counts = np.array([[1.0, *row.values()] for row in rows])
    return Tally(counts, lambda sums: dict(zip(names, sums[1:] / sums[0], strict=False)))


def _of_outputs(outputs: list[str], targets: list[str]) -> Tally:
    """BLEU and chrF are functions of summed counts, which sacrebleu gives as it does to its own bootstrap."""
    means, corpus = _of_means(list(map(output_scores, outputs, targets))), corpus_metrics()
    counts = [means.counts, *(np.array(x._extract_corpus_statistics(outputs, [targets])) for x in corpus.values())]

    def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
        first, *others = np.split(sums, np.cumsum([part.shape[1] for part in counts])[:-1])
        return {
            name: np.array([metric._compute_score_from_stats(one).score for one in own.T.tolist()])
            for (name, metric), own in zip(corpus.items(), others, strict=True)
        } | means.formula(first)

    return Tally(np.concatenate(counts, axis=1), formula)
