import numpy as np
import pytest
import torch
import transformers

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.models.heads import sampled_softmax
from tlkit.models.heads.sampled_softmax import FAMILIES, SampledSoftmax, inclusion_probabilities


def test_the_chances_add_up_to_the_sample_and_follow_the_counts():
    counts = np.random.default_rng(0).zipf(1.5, 3000) - 1
    chances = inclusion_probabilities(counts, 200)
    assert chances.sum() == pytest.approx(200) and chances.min() > 0 and chances[counts.argmax()] == 1
    assert (np.diff(chances[counts.argsort()]) >= 0).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_with_every_token_drawn_it_is_transformers_own_loss_and_with_few_it_is_unbiased(model, family):
    torch.manual_seed(0)
    net = transformers.AutoModelForMaskedLM.from_pretrained(model(family)).eval()
    size, layer = net.config.vocab_size, net.get_output_embeddings()
    torch.nn.init.normal_(layer.bias)
    ids, targets = torch.randint(5, size, (2, 1, 12))
    exact = torch.nn.functional.cross_entropy(net(ids).logits[0], targets[0], reduction="none")
    counts = np.random.default_rng(0).integers(0, 50, size)
    whole, few = SampledSoftmax(net, counts, size), SampledSoftmax(net, counts, size // 4)
    assert net(ids).logits.shape[-1] == size
    layer.train()
    states = net(ids).logits[0]
    torch.testing.assert_close(whole.loss(states, targets[0]), exact, atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        odds = torch.stack([few.loss(states, targets[0]).expm1() for _ in range(1000)]).mean(0)
    torch.testing.assert_close(odds, exact.expm1().detach(), atol=0, rtol=0.1)


@pytest.mark.slow
def test_a_run_is_scored_on_the_whole_vocabulary_and_goes_on_to_the_same_result(model, tmp_path, monkeypatch):
    flags = {"model": model(), "train": tiny.reviews(80), "max_steps": 6, "sampled_softmax": True}
    with pytest.raises(TlkitError, match="with a large vocabulary"):
        tlkit.pretrain(**flags, out=tmp_path / "small")
    monkeypatch.setattr(sampled_softmax, "CANDIDATES", 16)
    run = tlkit.pretrain(**flags, dev=tiny.reviews(9, 1), out=tmp_path / "run")
    scored = tlkit.evaluate(model=run, data=tiny.reviews(9, 1))["perplexity"]
    assert run.metrics["before"]["perplexity"] > run.metrics["dev"]["perplexity"] == pytest.approx(scored, rel=1e-4)
    with parts.stopping(4):
        tlkit.pretrain(**flags, dev=tiny.reviews(9, 1), out=tmp_path / "stopped")
    assert tlkit.pretrain(**flags, dev=tiny.reviews(9, 1), out=tmp_path / "stopped").metrics == run.metrics
    exact = tlkit.pretrain(**flags | {"sampled_softmax": False}, dev=tiny.reviews(9, 1), out=tmp_path / "exact")
    assert exact.metrics["before"] == run.metrics["before"] and exact.metrics["dev"] != run.metrics["dev"]
