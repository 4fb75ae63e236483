"""Stored predictions as sums over examples, from which the scores of any resample follow at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tlkit.metrics.ngrams import bleu_counts, bleu_of, chrf_counts, chrf_of
from tlkit.metrics.texts import corpus_metrics, output_scores

Row = dict[str, Any]  # a line of predictions/SPLIT.jsonl
Formula = Callable[[np.ndarray], dict[str, np.ndarray]]  # scores from (columns, resamples) of sums


class Item(NamedTuple):
    label: str
    place: Any  # a prediction and a gold label at one place are answers to one question


@dataclass(frozen=True)
class Tally:
    counts: Any  # (examples, columns)
    formula: Formula
    # For each score that is a share, the most right-or-wrong answers that it can be worth.
    trials: Mapping[str, float] = field(default_factory=dict)

    def resampled(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Score each resample. `weights` is (examples, resamples), and says how often each example was drawn."""
        return self.formula(self.counts.T @ weights)

    def scores(self) -> dict[str, float]:
        return {name: float(x[0]) for name, x in self.resampled(np.ones((self.counts.shape[0], 1))).items()}


def label_tally(items: Sequence[tuple[set[Item], set[Item]]], formula: Formula, positive: str | None = None) -> Tally:
    """Count each label's hits among the predicted and the gold items. With `positive`, add that label's own F1."""
    from scipy import sparse

    labels = {} if positive is None else {positive: 0}
    cells: list[tuple[int, int]] = []  # all examples, exact ones, then each label's hits, predictions and gold
    for at, (predicted, gold) in enumerate(items):
        cells += [(at, 0), (at, 1)][: 1 + (predicted == gold)]
        for kind, counted in enumerate((predicted & gold, predicted, gold)):
            cells += [(at, 2 + 3 * labels.setdefault(x.label, len(labels)) + kind) for x in sorted(counted)]
    counts = sparse.csr_array((np.ones(len(cells)), np.array(cells).T), shape=(len(items), 2 + 3 * len(labels)))
    sums = counts.sum(0)
    predicted, gold = sums[3::3], sums[4::3]
    of_classes = np.count_nonzero(gold) ** 2 / max(np.sum(1 / gold[gold > 0]), 1e-12)  # The rare ones count the most.
    trials = {"macro_f1": of_classes, "exact_match": len(items)}
    trials["matthews"] = min(gold.sum(), 4 * (gold.sum() - gold.max(initial=0)))  # One class alone says nothing.
    trials |= dict.fromkeys(("accuracy", "micro_f1"), gold.sum())
    predicted, gold = (x.sum() if positive is None else x[0] for x in (predicted, gold))
    trials |= {"precision": predicted, "recall": gold} | dict.fromkeys(("f1", "partial_f1"), (predicted + gold) / 2)
    return Tally(counts, formula if positive is None else lambda sums: formula(sums) | f1_scores(*sums[2:5]), trials)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


def f1_scores(hits: np.ndarray, predicted: np.ndarray, gold: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "f1": _ratio(2 * hits, predicted + gold),
        "precision": _ratio(hits, predicted),
        "recall": _ratio(hits, gold),
    }


def label_rows(hits: np.ndarray, predicted: np.ndarray, gold: np.ndarray) -> list[dict[str, Any]]:
    """Return each label's own scores, from its counts."""
    scores = f1_scores(hits, predicted, gold)
    return [
        {name: float(scores[name][at]) for name in ("precision", "recall", "f1")} | {"support": int(gold[at])}
        for at in range(len(gold))
    ]


def entity_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    return f1_scores(sums[2::3].sum(0), sums[3::3].sum(0), sums[4::3].sum(0))


def _f1_averages(sums: np.ndarray) -> dict[str, np.ndarray]:
    hits, predicted, gold = sums[2::3], sums[3::3], sums[4::3]
    macro = _ratio(f1_scores(hits, predicted, gold)["f1"].sum(0), (gold > 0).sum(0))  # over the classes that gold has
    return {"micro_f1": entity_scores(sums)["f1"], "macro_f1": macro}


def label_set_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    micro = {name: value for name, value in entity_scores(sums).items() if name != "f1"}
    return _f1_averages(sums) | micro | {"exact_match": sums[1] / sums[0]}


def one_label_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    hits, predicted, gold = sums[2::3].sum(0), sums[3::3], sums[4::3]
    total = gold.sum(0)
    unanswered = total - predicted.sum(0)  # as one more class, which is never right
    spread = np.sqrt((total**2 - (predicted**2).sum(0) - unanswered**2) * (total**2 - (gold**2).sum(0)))
    matthews = _ratio(hits * total - (predicted * gold).sum(0), spread)
    return _f1_averages(sums) | {"accuracy": _ratio(hits, total), "matthews": matthews}


def number_tally(predicted: np.ndarray, gold: np.ndarray) -> Tally:
    """A resample keeps the whole set's ranks, so its Spearman correlation is approximate."""
    from scipy import stats

    columns = [np.ones(len(gold)), (predicted - gold) ** 2]
    for x, y in ((predicted, gold), (stats.rankdata(predicted), stats.rankdata(gold))):
        x, y = ((one - one.mean()) * (np.ptp(one) > 0) for one in (x, y))  # Rounding leaves a constant no spread.
        columns += [x, y, x * x, y * y, x * y]

    def correlation(x: np.ndarray, y: np.ndarray, xx: np.ndarray, yy: np.ndarray, xy: np.ndarray) -> np.ndarray:
        return _ratio(xy - x * y, np.sqrt(np.maximum((xx - x * x) * (yy - y * y), 0)))

    def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
        means = sums / sums[0]
        return {"pearson": correlation(*means[2:7]), "spearman": correlation(*means[7:]), "loss": means[1]}

    return Tally(np.stack(columns, axis=1), formula)


def mean_tally(rows: list[dict[str, float]]) -> Tally:
    names = list(rows[0])
    counts = np.array([[1.0, *row.values()] for row in rows])
    trials = {name: len(rows) for at, name in enumerate(names, 1) if np.isin(counts[:, at], (0, 1)).all()}
    return Tally(counts, lambda sums: dict(zip(names, sums[1:] / sums[0], strict=False)), trials)


def output_tally(outputs: list[str], targets: list[str]) -> Tally:
    """BLEU and chrF are functions of summed counts."""
    means, bleu = mean_tally(list(map(output_scores, outputs, targets))), corpus_metrics(targets)["bleu"]
    counts = [means.counts, *map(np.array, (bleu_counts(bleu, outputs, targets), chrf_counts(outputs, targets)))]

    def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
        first, words, characters = np.split(sums, np.cumsum([part.shape[1] for part in counts])[:-1])
        return {"bleu": bleu_of(bleu, words), "chrf": chrf_of(characters)} | means.formula(first)

    return Tally(np.concatenate(counts, axis=1), formula, means.trials)
