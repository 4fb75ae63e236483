import numpy as np
import pytest
import torch
from scipy import stats

import tlkit
from tests import parts, tiny
from tlkit.models.dropout import dropout
from tlkit.models.fast import PackedNetwork


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_fast_path_is_the_default_where_it_applies(model, family):
    assert isinstance(parts.set_up(model(family), "ner")[0], PackedNetwork) == (family in tiny.FAST_FAMILIES)
    assert not isinstance(parts.set_up(model(family), "ner", fast=False)[0], PackedNetwork)


@pytest.mark.parametrize("family", tiny.FAST_FAMILIES)
@pytest.mark.parametrize("task", ["classify", "ner", "mlm"])
def test_outputs_agree_with_the_ordinary_path(model, family, task):
    outputs = []
    for fast in (True, False):
        network, _, windows, *_ = parts.set_up(model(family), task, fast=fast)
        outputs.append(network(network.collate(windows)))
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", tiny.FAST_FAMILIES)
@pytest.mark.parametrize("rate", [0, 0.3])
def test_packed_windows_never_see_each_other(model, family, rate):
    rows = [{"tokens": ["Ana"] * size, "tags": ["B-PER"] * size} for size in (7, 5, 5, 5, 2)]
    network, _, windows, *_ = parts.set_up(model(family), "ner", rows, dropout=rate)
    embedded = []
    network.model.base_model.embeddings.register_forward_hook(lambda module, inputs, output: embedded.append(output))
    middle = network(network.collate(windows))[12:17]
    (influence,) = torch.autograd.grad(middle.sum(), embedded)
    assert influence[0].any(dim=1).nonzero().flatten().tolist() == list(range(16, 23))


def test_a_spelled_out_padding_token_keeps_robertas_positions(model):
    fast, ordinary = (tlkit.Embedder(model("roberta"), fast=x).tokens(["we <pad> met", "a"]) for x in (True, False))
    np.testing.assert_allclose(fast[0], ordinary[0], atol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_its_rate_its_mean_and_its_independence(rate):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        values = torch.ones(1001, 767, requires_grad=True)
        first, second = dropout(values, rate), dropout(values, rate)
        torch.manual_seed(0)
        assert torch.equal(dropout(values, rate), first)
    assert torch.equal(torch.autograd.grad(first.sum(), values)[0], first)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    mask, other = (first == 0).numpy().ravel(), (second == 0).numpy().ravel()
    assert stats.binomtest(int(mask.sum()), mask.size, rate).pvalue > 1e-3
    neighbours = [(mask[:-lag], mask[lag:]) for lag in (1, 2, 3, 4, 767)]
    for left, right in [(mask, other), *neighbours]:
        assert abs(np.corrcoef(left, right)[0, 1]) < 4 / mask.size**0.5


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_bf16_stays_close_to_fp32(model, family):
    sentences = [row["tokens"] for row in tiny.tagged(20)]
    full, half = (np.vstack(tlkit.Embedder(model(family), precision=x).words(sentences)) for x in ("fp32", "bf16"))
    assert torch.cosine_similarity(torch.tensor(full), torch.tensor(half)).min() > 0.999
    assert (
        0
        < parts.distance(parts.step(model(family), "ner", precision="bf16")[1], parts.step(model(family), "ner")[1])
        < 0.05
    )
