import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.calibration import calibration_curve

import tlkit
from tests import tiny
from tlkit.metrics.calibration import calibration_error, logit_scale


def test_the_calibration_error_is_that_of_scikit_learns_curve():
    random = np.random.default_rng(0)
    confidence = np.append(random.uniform(0.3, 1, 500), 1.0)
    is_right = random.random(501) < confidence**2
    accuracies, means = calibration_curve(is_right, confidence, n_bins=15)
    counts = np.histogram(confidence, np.linspace(0, 1, 16))[0]
    expected = np.average(np.abs(accuracies - means), weights=counts[counts > 0])
    assert calibration_error(confidence, is_right) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 20])
@pytest.mark.parametrize("distortion", [0.25, 1, 3])
def test_the_scale_undoes_a_known_distortion(classes, distortion):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (5000, classes))
    gold = (random.random((5000, 1)) > softmax(logits, axis=1).cumsum(1)).sum(1)
    assert logit_scale(log_softmax(distortion * logits, axis=1), gold) == pytest.approx(1 / distortion, rel=0.1)


def test_four_right_answers_do_not_make_a_model_certain():
    log_probabilities = np.log([[0.7, 0.3]] * 4)
    scale = logit_scale(log_probabilities, np.zeros(4, int))
    assert softmax(scale * log_probabilities[0])[0] == pytest.approx(4.5 / 5, abs=1e-3)


@pytest.mark.slow
def test_a_classifier_is_calibrated_on_dev_alone_and_keeps_its_answers(model, tmp_path):
    def noisy(seed):
        rows, other = tiny.reviews(200, seed), {"good": "bad", "bad": "good"}
        return [row | {"label": other[row["label"]]} if at % 5 == 0 else row for at, row in enumerate(rows)]

    flags = {
        "model": model(),
        "train": tiny.reviews(160),
        "dev": noisy(1),
        "learning_rate": 3e-3,
        "epochs": 5,
        "eval_every": 50,  # The last step is kept, and is far too sure.
    }
    raw = tlkit.finetune("classify", **flags, test=noisy(2), calibrate=False, out=tmp_path / "raw")
    run = tlkit.finetune("classify", **flags, test=noisy(2), out=tmp_path / "run")
    assert run.metrics["test"]["accuracy"] == raw.metrics["test"]["accuracy"]
    assert run.metrics["test"]["ece"] < 0.05 and raw.metrics["test"]["ece"] > 0.15
    assert tlkit.evaluate(model=run, data=noisy(2))["ece"] == pytest.approx(run.metrics["test"]["ece"], abs=1e-6)
    blind = tlkit.finetune("classify", **flags, out=tmp_path / "blind")
    assert tlkit.load(blind).predict(["very good"]) == tlkit.load(run).predict(["very good"])
    assert "When to abstain" in (run.path / "report.html").read_text()
