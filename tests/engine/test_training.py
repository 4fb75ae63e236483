from types import SimpleNamespace

import pytest
import torch
import transformers
from accelerate.state import AcceleratorState
from hypothesis import given
from hypothesis import strategies as st

import tlkit
from tests import tiny
from tests.parts import record, recording, weights
from tlkit.engine import training
from tlkit.engine.batching import passes, shares
from tlkit.engine.steps.plan import Plan


@pytest.mark.slow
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
    opposite = [{"text": f"{row['text']} .", "label": 10000 - row["label"]} for row in train]
    run = tlkit.finetune(
        "regress", model=model(), train=train, dev=opposite, out=tmp_path, learning_rate=5e-3, epochs=20, patience=2
    )
    losses = [entry["dev"]["loss"] for entry in record(run)["history"]]
    assert record(run)["steps"] == record(run)["best_step"] + 2 * 4 < 80
    assert run.metrics["dev"]["loss"] == min(losses) == losses[-3]
    assert tlkit.evaluate(model=run, data=opposite)["loss"] == pytest.approx(min(losses), rel=1e-5)


@pytest.mark.parametrize("limit", [0.01, 0])
def test_the_optimizer_gets_a_clipped_gradient(model, tmp_path, limit):
    from torch.optim.optimizer import register_optimizer_step_post_hook

    norms = []

    def record(optimizer, *_):
        norms.append(torch.cat([p.grad.flatten() for group in optimizer.param_groups for p in group["params"]]).norm())

    with register_optimizer_step_post_hook(record):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(50), out=tmp_path, max_steps=3, max_grad_norm=limit)
    assert len(norms) == 3
    assert norms == pytest.approx([limit] * 3, rel=1e-3) if limit else min(norms) > 0.1


@given(st.lists(st.integers(1, 90), max_size=40), st.none() | st.integers(1, 5), st.none() | st.integers(0, 64))
def test_passes_hold_every_window_once_within_the_budget(lengths, most, cost):
    groups = passes(lengths, max_tokens=64, max_windows=most, pass_cost=cost)
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for sizes in ([lengths[index] for index in group] for group in groups):
        assert len(sizes) == 1 or (sum(sizes) if cost is None else max(sizes) * len(sizes)) <= 64
        assert len(sizes) <= (most or 40)


@given(st.lists(st.integers(1, 90), min_size=1, max_size=40), st.integers(1, 8))
def test_processes_get_every_window_once_and_about_equal_tokens(lengths, processes):
    found = shares(lengths, processes)
    assert sorted(index for share in found for index in share) == list(range(len(lengths)))
    tokens = [sum(lengths[index] for index in share) for share in found]
    busiest = found[tokens.index(max(tokens))]
    assert max(tokens) - min(tokens) <= min(lengths[index] for index in busiest)


@pytest.mark.slow
def test_a_time_budget_shortens_the_schedule(model, tmp_path, monkeypatch):
    """On a clock that a step moves by a second."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=lambda: clock.now))
    draw = Plan.windows

    def ticking(plan, done):
        for windows in draw(plan, done):
            clock.now += 1
            yield windows

    monkeypatch.setattr(Plan, "windows", ticking)
    flags = {"model": model(), "train": tiny.reviews(64), "dev": tiny.reviews(4), "epochs": 100, "patience": 0}
    with recording() as steps:
        tlkit.finetune("classify", **flags, out=tmp_path / "a", max_minutes=1, learning_rate=1e-3)
    rates = [step["rates"][0] for step in steps]
    assert 58 <= len(rates) <= 60
    assert rates.index(max(rates)) == 6 and max(rates) == pytest.approx(1e-3, rel=0.02) and rates[-1] < 5e-5
    flags["epochs"] = 2
    ample, plain = (tlkit.finetune("classify", **flags, out=tmp_path / str(x), max_minutes=x) for x in (9, None))
    assert torch.equal(weights(ample), weights(plain))


def test_tensorboard_gets_the_loss_the_rate_and_the_scores(model, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = tlkit.finetune("ner", model=model(), train=tiny.tagged(70), out=tmp_path, epochs=2, log_to="tensorboard")
    events = EventAccumulator(str(tmp_path / "logs" / "tlkit")).Reload()
    history = record(run)["history"]
    losses = {event.step: event.value for event in events.Scalars("train/loss")}
    assert list(losses) == [1, 2, 3, 4] and (losses[3] + losses[4]) / 2 == pytest.approx(history[1]["loss"])
    assert events.Scalars("train/learning_rate")[-1].value == pytest.approx(history[1]["learning_rate"])
    assert [event.value for event in events.Scalars("dev/f1")] == pytest.approx([x["dev"]["f1"] for x in history])


@pytest.mark.parametrize(("name", "message"), [("tensorbord", 'mean "tensorboard"'), ("aim", "pip install aim")])
def test_a_tracker_that_is_not_there_is_refused(model, tmp_path, name, message):
    with pytest.raises(tlkit.TlkitError, match=message):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(70), out=tmp_path, log_to=name)


def test_early_stopping_waits_until_the_score_has_left_zero(model, tmp_path):
    dev = [{"tokens": ["we", "met"], "tags": ["O", "O"]}, {"tokens": ["Oslo"] * 30, "tags": ["B-PER"] + ["I-PER"] * 29}]
    run = tlkit.finetune("ner", model=model(), train=tiny.tagged(20), dev=dev, epochs=4, patience=1, out=tmp_path)
    assert [entry["dev"]["f1"] for entry in record(run)["history"]] == [0] * 4
