import numpy as np
import pytest
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from tlkit.metrics.intervals import difference_interval
from tlkit.metrics.tallies import Tally
from tlkit.tasks.table import TASKS

NAMES = ["a", "b", "c"]


def resample(task, rows, positive=None):
    """A tally's scores of a resample, and that resample's rows."""
    drawn = np.random.default_rng(1).integers(len(rows), size=len(rows))
    scores = TASKS[task].tally(rows, positive).resampled(np.bincount(drawn, minlength=len(rows))[:, None])
    return {name: x[0] for name, x in scores.items()}, [rows[at] for at in drawn]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_resample_of_classes_scores_as_in_scikit_learn(classes):
    pairs = np.random.default_rng(0).choice(NAMES[:classes], (80, 2)).tolist()
    scores, rows = resample("classify", [{"label": x, "gold": y} for x, y in pairs], "b" if classes == 2 else None)
    both = [row["gold"] for row in rows], [row["label"] for row in rows]
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(*both))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(*both, average="macro"))
    assert scores["matthews"] == pytest.approx(metrics.matthews_corrcoef(*both))
    assert scores.get("f1") == (pytest.approx(metrics.f1_score(*both, pos_label="b")) if classes == 2 else None)


def test_a_resample_of_tags_scores_as_in_seqeval_and_scikit_learn():
    tags = np.random.default_rng(0).choice(["O", "B-X", "I-X", "B-Y"], (60, 2, 5)).tolist()
    for task in ("ner", "tag"):
        scores, rows = resample(task, [{"tags": x, "gold": y} for x, y in tags])
        gold, found = [row["gold"] for row in rows], [row["tags"] for row in rows]
        if task == "ner":
            assert [scores["f1"], scores["recall"]] == pytest.approx(
                [seqeval.f1_score(gold, found), seqeval.recall_score(gold, found)]
            )
        else:
            assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(np.ravel(gold), np.ravel(found)))


def test_a_resample_of_label_sets_and_of_numbers():
    random = np.random.default_rng(0)
    sets = [[np.array(NAMES)[random.random(3) < 0.4].tolist() for _ in range(2)] for _ in range(60)]
    scores, rows = resample("multilabel", [{"labels": x, "gold": y} for x, y in sets])
    both = [MultiLabelBinarizer(classes=NAMES).fit_transform(row[key] for row in rows) for key in ("gold", "labels")]
    for average in ("micro", "macro"):
        assert scores[f"{average}_f1"] == pytest.approx(metrics.f1_score(*both, average=average))
    assert scores["exact_match"] == pytest.approx(metrics.accuracy_score(*both))
    numbers = [{"score": 1e6 + x + y, "gold": 1e6 + round(y)} for x, y in random.normal(size=(60, 2))]
    scores, rows = resample("regress", numbers)
    both = [row["gold"] for row in rows], [row["score"] for row in rows]
    assert [scores["pearson"], scores["loss"]] == pytest.approx(
        [stats.pearsonr(*both)[0], metrics.mean_squared_error(*both)]
    )
    whole = stats.spearmanr([x["gold"] for x in numbers], [x["score"] for x in numbers])[0]
    assert TASKS["regress"].tally(numbers).scores()["spearman"] == pytest.approx(whole)


def accuracy(right):
    return Tally(np.stack([np.ones(len(right)), right], axis=1), lambda sums: {"accuracy": sums[1] / sums[0]})


def share_found(trials, seeds, seed_spread, quirks, gain=0.0, paired=True):
    """Of the simulated comparisons whose interval leaves out zero. A system's quirks on examples are in every seed."""
    random, found = np.random.default_rng(0), 0
    for _ in range(trials):
        ease, systems = random.normal(1, 1, 150), []
        for shift in (0, gain):
            own = ease + shift + random.normal(0, quirks, 150)
            draws = (own + random.normal(0, seed_spread) + random.normal(0, 0.3, 150) for _ in range(seeds))
            systems.append([accuracy(draw > 0) for draw in draws])
        low, high = difference_interval(*systems, "accuracy", paired=paired)
        found += low > 0 if gain else not low <= 0 <= high
    return found / trials


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "seed_spread", "quirks", "paired"),
    [(3, 1, 0, True), (3, 0, 1, True), (3, 0.3, 0.5, True), (2, 1, 0, False), (10, 1, 0, True), (1, 0, 1, True)],
)
def test_two_equal_systems_seldom_seem_to_differ(seeds, seed_spread, quirks, paired):
    assert share_found(300, seeds, seed_spread, quirks, paired=paired) <= 0.07  # 5%, and the simulation's own error


def test_a_planted_gain_is_found():
    assert share_found(50, 3, 0.05, 0.2, gain=0.8) > 0.9


def test_with_one_seed_it_is_scipys_paired_bootstrap():
    first, second = np.random.default_rng(0).random((2, 2000)) < [[0.7], [0.75]]
    expected = stats.bootstrap([second * 1.0 - first], np.mean, method="percentile", n_resamples=2000, random_state=0)
    found = difference_interval([accuracy(first)], [accuracy(second)], "accuracy", paired=True)
    assert found == pytest.approx(tuple(expected.confidence_interval), abs=0.003)


def test_sentences_of_one_document_count_as_one():
    runs = [[accuracy(right.repeat(9))] for right in np.random.default_rng(0).random((2, 100)) < 0.7]
    alone, together = (
        difference_interval(*runs, "accuracy", paired=True, units=x) for x in (None, np.arange(900) // 9)
    )
    assert np.ptp(together) / np.ptp(alone) == pytest.approx(3, rel=0.15)
