import numpy as np
import pytest
from scipy import stats

from tlkit.jobs.adapt.advice import advice, to_settle

STAGES = {"tapt": {"minutes": 1.0}, "dapt": {"minutes": 10.0}, "both": {"minutes": 2.0}}


def system(name, gains, from_examples, dev):
    """Return a system whose interval is that of the paired t-test, widened by an error from the examples."""
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    gain, margin = np.mean(gains), np.hypot((high - low) / 2, from_examples)
    verdict = "no clear difference" if margin > abs(gain) else "better" if gain > 0 else "worse"
    figures = {"difference": gain, "interval": [gain - margin, gain + margin], "verdict": verdict, "dev": dev}
    return {"name": name, "seeds": [1, 2, 3], "scores": [0.5 + x for x in gains], **figures}


BASE = {"name": "base", "seeds": [1, 2, 3], "scores": [0.5] * 3, "dev": 0.5}


def advised(best, *others, **collapsed):
    compared = {"split": "test", "score": "f1", "examples": 1000, "systems": [BASE, *others]}
    return advice(compared, best, STAGES, {x["name"]: 0 for x in compared["systems"]} | collapsed)


def test_runs_that_collapsed_are_not_taken_for_an_effect_of_pretraining():
    tapt = system("tapt", [0.04, 0.05, 0.06], 0, 0.55)
    assert advised("tapt", tapt, base=1)["lines"][1].startswith("1 of the 6 runs of base and tapt collapsed")
    (line,) = advised("tapt", tapt, base=3, tapt=3)["lines"]
    assert line.startswith("Every run collapsed")


def test_a_clear_gain_names_the_model_its_cost_and_the_smallest_gain():
    said = advised("both", system("tapt", [0, 0.01, 0.02], 0, 0.51), system("both", [0.04, 0.05, 0.06], 0, 0.55))
    assert said["lines"] == [
        "Use both, which this folder opens as, and which is the best on dev. It changes test f1 by +0.05 for 12.0 "
        "minutes of pretraining. To fine-tune again, start from pretrained/both.",
        "With 1,000 test examples and 3 seeds, a gain under about 0.025 could not have been shown.",
    ]


def test_the_advised_seeds_are_the_fewest_with_which_a_t_test_finds_the_difference():
    needed = to_settle(BASE, system("tapt", [-0.01, 0.01, 0.03], 0, 0.5), 1000)
    found = [n for n in range(3, 30) if 2 * stats.t.sf(0.01 / (0.02 / np.sqrt(n)), n - 1) < 0.05]
    assert needed == {"seeds": found[0], "examples": 1000}


def test_where_the_examples_are_too_few_more_seeds_are_not_advised():
    said = advised("tapt", system("tapt", [0.019, 0.02, 0.021], 0.04, 0.52))
    assert said["to_settle"] == {"seeds": 3, "examples": pytest.approx(4000, rel=0.1)}
    assert "which may be chance" in said["lines"][0] and "--seeds" not in said["lines"][2]


def test_a_difference_of_nearly_nothing_is_not_chased():
    said = advised("base", system("tapt", [-0.01, 0, 0.011], 0.02, 0.49), system("dapt", [-0.1, -0.1, -0.11], 0, 0.4))
    assert said["lines"][0].startswith("Use base") and said["about"] == "tapt" and "too small" in said["lines"][2]
