from contextlib import ExitStack

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from torch.nn import functional

from tlkit.features.probes import linear_fit

RANDOM = np.random.default_rng(0)
FEATURES = (RANDOM.normal(size=(400, 12)) @ RANDOM.normal(size=(12, 12)) / 3).astype(np.float16).astype(np.float32)
SIGNAL = FEATURES @ RANDOM.normal(size=(12, 3)) + RANDOM.normal(size=(400, 3))
CASES = {
    "classes": (SIGNAL.argmax(1), lambda x, y: functional.cross_entropy(x, y, reduction="none")),
    "labels": (
        (SIGNAL > 0).astype(np.float32),
        lambda x, y: functional.binary_cross_entropy_with_logits(x, y.view_as(x), reduction="none"),
    ),
    "numbers": (SIGNAL.astype(np.float32), lambda x, y: (x - y.view_as(x)) ** 2 / 2),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("bytes_in_memory", [2**28, 4000])
@pytest.mark.parametrize("case", CASES)
def test_the_fit_is_scikit_learns_at_the_penalty_with_the_lowest_dev_loss(tmp_path, monkeypatch, case, bytes_in_memory):
    monkeypatch.setattr(linear_fit, "BYTES_IN_MEMORY", bytes_in_memory)
    targets, loss = CASES[case]
    blocks = list(zip(*(torch.from_numpy(x.reshape(400, -1)).split(50) for x in (FEATURES, targets)), strict=True))
    with ExitStack() as cleanup:
        fit = linear_fit.fit_linear(*(linear_fit.Rows(x, tmp_path, cleanup) for x in (blocks[:6], blocks[6:])), 3, loss)
    assert fit.penalty == min(fit.path, key=lambda tried: tried[1])[0] != fit.path[-1][0] or case == "numbers"
    peer = Ridge(fit.penalty) if case == "numbers" else LogisticRegression(C=1 / fit.penalty, tol=1e-8, max_iter=1000)
    columns = targets.T if case == "labels" else [targets]
    expected = np.concatenate([peer.fit(FEATURES[:300].astype(float), column[:300]).coef_ for column in columns])
    assert np.linalg.norm(fit.weight.T.numpy() - expected) < 0.03 * np.linalg.norm(expected)


def test_a_weaker_penalty_is_taken_if_it_clearly_scores_better(tmp_path):
    targets, loss = CASES["classes"]
    blocks = list(
        zip(*(torch.from_numpy(x.reshape(400, -1)).split([20, 380]) for x in (FEATURES, targets)), strict=True)
    )
    rows, merits = [linear_fit.Rows([block], tmp_path, ExitStack()) for block in blocks], iter([0.2, 0.1, 0.3])
    fit = linear_fit.fit_linear(*rows, 3, loss, merit=lambda fit: next(merits, 0.301))
    assert fit.penalty == min(fit.path, key=lambda tried: tried[1])[0] / 16
