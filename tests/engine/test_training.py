import json

import pytest
import torch
import transformers
from accelerate.state import AcceleratorState
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.engine.batching import passes


def weights(run):
    return torch.cat([tensor.flatten() for tensor in load_file(run.path / "model.safetensors").values()])


def test_the_seed_alone_decides_a_run_and_no_global_state_changes(model, tmp_path):
    def state():
        logging = transformers.logging
        return torch.get_rng_state().tolist(), dict(AcceleratorState._shared_state), logging.get_verbosity()

    runs = []
    for at, seed in enumerate((1, 1, 2)):
        torch.rand(1)
        before = state()
        runs.append(tlkit.finetune("ner", model=model(), train=tiny.tagged(50), out=tmp_path / str(at), seed=seed))
        assert state() == before
    assert torch.equal(weights(runs[0]), weights(runs[1]))
    assert not torch.equal(weights(runs[0]), weights(runs[2]))


def test_training_stops_early_and_keeps_the_best_weights(model, tmp_path):
    train = tiny.rated(64)
    opposite = [{**row, "label": 10000 - row["label"]} for row in train]
    run = tlkit.finetune(
        "regress", model=model(), train=train, dev=opposite, out=tmp_path, learning_rate=5e-3, epochs=20, patience=2
    )
    training = json.loads((tmp_path / "tlkit.json").read_text())["training"]
    losses = [entry["dev"]["loss"] for entry in training["history"]]
    assert training["steps"] == training["best_step"] + 2 * 4 < 80
    assert run.metrics["dev"]["loss"] == min(losses) == losses[-3]
    assert tlkit.evaluate(model=run, data=opposite)["loss"] == pytest.approx(min(losses), rel=1e-5)


@pytest.mark.parametrize("limit", [0.01, 0])
def test_the_optimizer_gets_a_clipped_gradient(model, tmp_path, limit):
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    norms = []

    def record(optimizer, *_):
        norms.append(torch.cat([p.grad.flatten() for group in optimizer.param_groups for p in group["params"]]).norm())

    with register_optimizer_step_pre_hook(record):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(50), out=tmp_path, max_steps=3, max_grad_norm=limit)
    assert len(norms) == 3
    assert norms == pytest.approx([limit] * 3, rel=1e-3) if limit else min(norms) > 0.1


def test_a_run_that_diverges_stops_and_leaves_nothing(model, tmp_path):
    with pytest.raises(TlkitError, match=r"diverged .* --learning-rate"):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(99), out=tmp_path / "run", learning_rate=1e30)
    assert not (tmp_path / "run").exists()


@given(st.lists(st.integers(1, 90), max_size=40), st.none() | st.integers(1, 5), st.none() | st.integers(0, 64))
def test_passes_hold_every_window_once_within_the_budget(lengths, most, cost):
    groups = passes(lengths, max_tokens=64, max_windows=most, pass_cost=cost)
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for sizes in ([lengths[index] for index in group] for group in groups):
        assert len(sizes) == 1 or (sum(sizes) if cost is None else max(sizes) * len(sizes)) <= 64
        assert len(sizes) <= (most or 40)
