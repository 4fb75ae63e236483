import numpy as np
import pytest
from scipy import stats

from tlkit.metrics.intervals import score_intervals, wilson
from tlkit.metrics.tallies import mean_tally, number_tally
from tlkit.reports.tables import score_phrase
from tlkit.tasks.classify.task import Classify


def tally(predicted, gold, positive=None):
    return Classify.tally([{"label": x, "gold": y} for x, y in zip(predicted, gold, strict=True)], positive)


@pytest.mark.parametrize(("right", "rows"), [(0, 5), (11, 12), (12, 12), (150, 200), (4000, 5000)])
def test_accuracy_has_wilsons_interval(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert wilson(right / rows, rows) == pytest.approx(expected)
    found = score_intervals(tally("a" * right + "b" * (rows - right), "a" * rows))["accuracy"]
    assert found == pytest.approx(expected, abs=0.06 * (expected.high - expected.low))


def test_a_perfect_score_is_as_unsure_as_its_rarest_class_makes_it():
    gold = "a" * 197 + "b" * 3
    found = score_intervals(tally(gold, gold, "b"))
    assert found["accuracy"][0] > 0.98 and found["macro_f1"][0] < 0.8 and found["recall"] == pytest.approx(wilson(1, 3))


def test_intervals_of_macro_f1_hold_the_true_score_on_small_skewed_samples():
    random, shares = np.random.default_rng(0), [0.6, 0.25, 0.1, 0.05]

    def drawn(rows):
        gold = random.choice(4, rows, p=shares)
        return tally(
            np.where(random.random(rows) < 0.85, gold, random.choice(4, rows, p=shares)).tolist(), gold.tolist()
        )

    truth = drawn(20_000).scores()["macro_f1"]
    held = [low <= truth <= high for low, high in (score_intervals(drawn(60))["macro_f1"] for _ in range(100))]
    assert 0.9 <= np.mean(held) < 1


def test_rows_of_one_document_count_as_one():
    rows = [{"right": float(at // 10 % 4 > 0)} for at in range(400)]
    expected = wilson(0.75, 40)
    assert score_intervals(mean_tally(rows), np.arange(400) // 10)["right"] == pytest.approx(expected, abs=0.02)


def test_a_correlation_has_about_fishers_interval():
    gold, noise = np.random.default_rng(0).normal(size=(2, 3000))
    expected = stats.pearsonr(gold + noise, gold).confidence_interval()
    assert score_intervals(number_tally(gold + noise, gold))["pearson"] == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize(
    ("score", "interval", "shown"),
    [
        (0.9412, [0.6461, 0.9876], "0.94 (0.65 to 0.99)"),
        (0.91234, [0.9041, 0.9203], "0.912 (0.904 to 0.920)"),
        (27.345, [25.9, 28.8], "27.3 (25.9 to 28.8)"),
        (152345.6, [120000.2, 190000.9], "152346 (120000 to 190001)"),
    ],
)
def test_a_score_has_the_digits_that_its_interval_supports(score, interval, shown):
    assert score_phrase({"x": score, "intervals": {"x": interval}}, "x") == shown
