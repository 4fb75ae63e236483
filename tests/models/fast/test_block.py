"""The written-out backward pass of a layer, against autograd and against finite differences."""

import pytest
import torch

from tests import parts
from tlkit.models.fast import block


@pytest.fixture
def calls(monkeypatch):
    found, call = [], block.Block.__call__
    monkeypatch.setattr(block.Block, "__call__", lambda *given: found.append(1) or call(*given))
    return found


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("task", ["classify", "ner", "qa", "choice", "spans", "mlm"])
def test_a_step_has_the_gradient_of_the_ordinary_path(model, family, task, calls):
    loss, gradient = parts.step(model(family), task, fast=False)
    found_loss, found = parts.step(model(family), task, repeats=2, micro_batch_size=4)
    assert calls and found_loss == pytest.approx(loss, rel=1e-5) and parts.distance(found, gradient) < 1e-4


@pytest.mark.parametrize("task", ["classify", "ner"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.05)])
def test_a_seed_drops_the_same_values_as_under_autograd_in_any_precision(model, task, precision, tolerance):
    gradients = []
    for flags in ({"precision": precision}, {"gradient_checkpointing": True}):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            gradients.append(parts.step(model(), task, dropout=0.3, **flags)[1])
    assert parts.distance(*gradients) < tolerance


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "ner"])
def test_with_dropout_the_gradient_is_the_slope_of_the_loss(model, task, calls):
    network, task, windows, _, runtime = parts.set_up(model(), task, dropout=0.3)
    network.for_training()
    batch = network.collate(windows)

    def loss():
        with runtime.own_randomness(0):
            return task.loss(network(batch), batch["targets"]).mean()

    loss().backward()
    for name, weight in network.model.base_model.encoder.named_parameters():
        if (size := weight.grad.norm()) > 1e-2:
            step, ends = 0.01 * weight.grad / size, []
            for sign in (1, -2, 1):
                weight.data += sign * step
                ends.append(loss().item())
            assert (ends[0] - ends[1]) / 0.02 == pytest.approx(size.item(), rel=0.03), name
    assert len(calls) > 60


@pytest.mark.parametrize("flags", [{"lora_rank": 2}, {"gradient_checkpointing": True}, {"freeze_layers": "all"}])
def test_a_layer_that_is_adapted_recomputed_or_frozen_is_left_to_autograd(model, flags, calls):
    assert parts.step(model(), "ner", **flags)[1].any() and not calls
