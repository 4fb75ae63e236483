import numpy as np
import pytest
import torch
import transformers

from tests import parts, tiny
from tlkit.config.training import TrainSettings
from tlkit.engine.steps.graphs import filled
from tlkit.engine.steps.optimizer import make_optimizer, make_schedule


def plain_step(folder, name):
    """The same step by transformers alone: one padded batch, and the model's own loss."""
    network, task, windows, *_ = parts.set_up(folder, name, fast=False)
    model = type(network.model)(network.model.config)
    model.load_state_dict(network.model.state_dict())
    features = [{"input_ids": window.ids.tolist()} for window in windows]
    for feature, window in zip(features, windows, strict=True):
        if window.types is not None and model.config.model_type == "bert":
            feature["token_type_ids"] = window.types.tolist()
    batch = transformers.AutoTokenizer.from_pretrained(folder).pad(features, return_tensors="pt")
    if task.head == "sequence":
        labels = torch.tensor([window.targets.item() for window in windows])
    else:
        labels = torch.full_like(batch["input_ids"], -100)
        for row, window in zip(labels, windows, strict=True):
            row[window.positions] = torch.from_numpy(window.targets.astype(np.int64))
    loss = model(**batch, labels=labels).loss
    loss.backward()
    return loss.item(), parts.gradient(model)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("task", ["classify", "regress", "ner", "mlm"])
def test_every_way_to_run_a_step_gives_transformers_loss_and_gradient(model, family, task):
    loss, gradient = plain_step(model(family), task)
    for flags in ({}, {"fast": False}, {"micro_batch_size": 2}, {"micro_batch_size": 4, "fast": False}):
        found_loss, found = parts.step(model(family), task, **flags)
        assert found_loss == pytest.approx(loss, rel=1e-5), flags
        assert parts.distance(found, gradient) < 1e-5, flags


@pytest.mark.parametrize("task", ["classify", "ner", "mlm"])
def test_filling_a_batch_for_a_cuda_graph_changes_no_gradient(model, task):
    found = []
    for fill in (lambda batch: batch, filled):
        network, kind, windows, *_ = parts.set_up(model("roberta"), task)
        batch = network.collate(windows)
        batch.tensors["weights"] = torch.ones(len(batch["positions"]))
        batch = fill(batch)
        (kind.loss(network(batch), batch["targets"]) * batch["weights"]).sum().backward()
        found.append(parts.gradient(network))
    assert sum(batch.lengths) == len(batch["input_ids"]) and sum(batch.lengths) % 256 == 0
    assert max(batch.lengths) <= batch.longest
    assert parts.distance(*found) < 1e-5


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_biases_and_norms_get_no_decay(model, family):
    network, _, _, settings, _ = parts.set_up(model(family), "ner")
    optimizer = make_optimizer(network, settings)
    decay = {parameter: group["weight_decay"] for group in optimizer.param_groups for parameter in group["params"]}
    for name, parameter in network.named_parameters():
        assert decay[parameter] == (0 if "bias" in name or "norm" in name.lower() else 0.01), name
    assert optimizer.defaults["fused"]


@pytest.mark.parametrize(("steps", "expected"), [(1, [1]), (10, [0, 0.5, 1, *np.arange(7, 0, -1) / 8])])
def test_the_rate_warms_up_and_decays(steps, expected):
    schedule = make_schedule(TrainSettings(out="unused", warmup=0.2), steps)
    assert list(map(schedule, range(steps))) == pytest.approx(expected)


def test_the_slanted_triangle_is_ulmfits():
    """Equation 3 of Howard and Ruder (2018), with their cut_frac of 0.1 and ratio of 32."""
    shares = [t / 5 if t < 5 else 1 - (t - 5) / (5 * (1 / 0.1 - 1)) for t in range(50)]
    schedule = make_schedule(TrainSettings(out="unused", schedule="slanted"), 50)
    assert list(map(schedule, range(50))) == pytest.approx([(1 + p * 31) / 32 for p in shares])
