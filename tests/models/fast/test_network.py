import math

import numpy as np
import peft
import pytest
import torch
from scipy import stats

import tlkit
from tests import parts, tiny
from tlkit.models.fast import attention, linear
from tlkit.models.fast.dropout import dropout
from tlkit.models.fast.network import PackedNetwork


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "electra"])
def test_the_fast_path_is_the_default_where_it_applies(model, family):
    assert isinstance(parts.set_up(model(family), "ner")[0], PackedNetwork) == (family in tiny.FAMILIES)
    assert not isinstance(parts.set_up(model(family), "ner", fast=False)[0], PackedNetwork)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("task", ["classify", "ner", "mlm"])
def test_outputs_agree_with_the_ordinary_path(model, family, task):
    outputs = []
    for fast in (True, False):
        network, _, windows, *_ = parts.set_up(model(family), task, fast=fast)
        outputs.append(network(network.collate(windows)))
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("rate", [0, 0.3])
def test_packed_windows_never_see_each_other(model, family, rate):
    rows = [{"tokens": ["Ana"] * size, "tags": ["B-PER"] * size} for size in (7, 5, 5, 5, 2)]
    network, _, windows, *_ = parts.set_up(model(family), "ner", rows, dropout=rate)
    embedded = []
    network.model.base_model.embeddings.register_forward_hook(lambda module, inputs, output: embedded.append(output))
    middle = network(network.collate(windows))[12:17]
    (influence,) = torch.autograd.grad(middle.sum(), embedded)
    assert influence[0].any(dim=1).nonzero().flatten().tolist() == list(range(16, 23))


def test_training_batches_have_few_shapes_and_only_their_own_picks(model):
    network, _, windows, *_ = parts.set_up(model(), "ner")
    for count in range(1, len(windows) + 1):
        batch, tokens = network.collate(windows[:count]), sum(len(window.ids) for window in windows[:count])
        assert len(batch["input_ids"]) == math.ceil(tokens / 16) * 16
        assert len(network(batch)) == sum(len(window.positions) for window in windows[:count])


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


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("group_cost", [0, 400, 10**6])
def test_attention_with_dropout_agrees_with_the_ordinary_path(model, family, group_cost, monkeypatch):
    monkeypatch.setattr(attention, "GROUP_COST", group_cost)
    attention.padded_layout.cache_clear()
    loss, gradient = parts.step(model(family), "ner", fast=False)
    found_loss, found = parts.step(model(family), "ner", dropout=1e-9)  # too low to drop anything
    assert attention.padded_layout.cache_info().hits
    assert found_loss == pytest.approx(loss, rel=1e-5)
    assert parts.distance(found, gradient) < 1e-5


@pytest.mark.parametrize("onednn", [True, False])
def test_a_vocabulary_in_blocks_gives_the_same_gradient_at_every_step(model, onednn, monkeypatch):
    monkeypatch.setattr(linear, "BLOCK", 1500)
    product = linear._onednn_product if onednn and linear.onednn_works(torch.float32) else torch.nn.functional.linear
    monkeypatch.setattr(linear, "products", lambda dtype: [product] * 2)
    _, gradient = parts.step(model("roberta"), "mlm", fast=False)
    assert parts.distance(parts.step(model("roberta"), "mlm", repeats=2)[1], gradient) < 1e-5


@pytest.mark.parametrize(
    ("name", "avx512", "dtype", "onednn"),
    [
        ("AMD EPYC", True, torch.float32, True),
        ("AMD EPYC", False, torch.float32, False),
        ("AMD EPYC", True, torch.bfloat16, False),
        ("Intel Xeon", True, torch.float32, False),
    ],
)
def test_the_backward_pass_takes_onednn_only_where_mkl_is_slow(name, avx512, dtype, onednn, monkeypatch):
    monkeypatch.setattr(linear, "onednn_works", lambda dtype: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": name})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512" if avx512 else "AVX2")
    _, backward = linear.products.__wrapped__(dtype)
    assert backward is (linear._onednn_product if onednn else torch.nn.functional.linear)


def test_the_padding_tokens_embedding_is_not_trained(model):
    rows = [{"tokens": ["Ana", "[PAD]"], "tags": ["B-PER", "O"]}]
    found, expected = (parts.step(model(), "ner", rows=rows, fast=fast)[1] for fast in (True, False))
    assert parts.distance(found, expected) < 1e-5


@pytest.mark.parametrize("onednn", [True, False])
@pytest.mark.parametrize("activation", ["gelu", "gelu_new", "relu"])
def test_inference_keeps_the_models_activation(model, activation, onednn, monkeypatch):
    if not onednn:
        monkeypatch.setattr(linear, "onednn_works", lambda dtype: False)
        monkeypatch.setattr(linear, "products", lambda dtype: [torch.nn.functional.linear] * 2)
    for folder in (model(hidden_act=activation), model("distilbert", activation=activation)):
        fast, ordinary = (tlkit.Embedder(folder, fast=x).sentences(["we met Omar", "a"]) for x in (True, False))
        np.testing.assert_allclose(fast, ordinary, atol=1e-5)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_lora_gets_the_same_gradient_on_both_paths(model, family):
    gradients = []
    for fast in (True, False):
        network, task, windows, _, runtime = parts.set_up(model(family), "ner", fast=fast)
        targets = ["q_lin", "lin1"] if family == "distilbert" else ["query", "intermediate.dense"]
        targets = ["Wqkv", "Wi"] if family == "modernbert" else targets
        with runtime.own_randomness(0):
            peft.inject_adapter_in_model(
                peft.LoraConfig(target_modules=targets, init_lora_weights=False), network.model
            )
        batch = network.collate(windows)
        task.loss(network(batch), batch["targets"]).mean().backward()
        trained = {name: x.grad for name, x in network.named_parameters() if x.grad is not None}
        assert len(trained) == 16 and all("lora_" in name for name in trained)
        gradients.append(torch.cat([x.flatten() for x in trained.values()]))
    assert parts.distance(*gradients) < 1e-5


@pytest.mark.parametrize("pooling", ["cls", "mean"])
@pytest.mark.parametrize("task", ["classify", "choice", "qa"])
def test_modernberts_heads_and_local_attention_give_the_ordinary_gradient(model, task, pooling, monkeypatch):
    monkeypatch.setattr(attention, "LOCAL_QUERIES", 7)
    folder = model("modernbert", classifier_pooling=pooling)
    (found_loss, found), (loss, gradient) = (parts.step(folder, task, fast=fast) for fast in (True, False))
    assert found_loss == pytest.approx(loss, rel=1e-5) and parts.distance(found, gradient) < 1e-4


def test_a_bf16_step_in_several_passes_does_not_keep_the_step_before(model):
    once = parts.step(model(), "ner", precision="bf16", micro_batch_size=4)[1]
    assert torch.equal(parts.step(model(), "ner", repeats=2, precision="bf16", micro_batch_size=4)[1], once)
