import json
import os
import signal
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.engine.steps.stepper import Stepper
from tlkit.models.fast.network import PackedNetwork


@pytest.fixture
def scarce_memory(monkeypatch):
    """`scarce_memory(n)` makes the allocator really fail in a pass of more than n windows, after some of its work."""
    forward, passes = PackedNetwork.forward, []

    def limit(most):
        def greedy(network, batch):
            outputs = forward(network, batch)
            firsts = batch["input_ids"][batch["bounds"][:-1]]
            passes.append(int((firsts != network.pad_id).sum()))  # a filler is not a window of the data
            if passes[-1] > most:
                torch.empty(2**60, dtype=torch.uint8)
            return outputs

        monkeypatch.setattr(PackedNetwork, "forward", greedy)
        return passes

    return limit


def test_out_of_memory_halves_the_micro_batch_and_changes_no_step(model, tmp_path, scarce_memory, capsys):
    flags = {"model": model(), "train": tiny.tagged(32), "dev": tiny.tagged(9), "batch_size": 16, "dropout": 0}
    with parts.recording() as expected:
        roomy = tlkit.finetune("ner", **flags, out=tmp_path / "roomy", epochs=1)
    passes = scarce_memory(5)
    with parts.recording() as found:
        tight = tlkit.finetune("ner", **flags, out=tmp_path / "tight", epochs=1)
    assert passes[0] == 16 and 5 < passes[1] <= 8 and max(passes[2:-3]) <= 4 and passes[-3:] == [9, 4, 5]
    assert f"Out of memory. Going on with at most {passes[1] // 2} windows" in capsys.readouterr().err
    assert tight.metrics == roomy.metrics
    for step, wanted in zip(found, expected, strict=True):
        assert step["loss"] == pytest.approx(wanted["loss"], rel=1e-5)
        assert parts.distance(step["gradient"], wanted["gradient"]) < 1e-5


def test_a_failure_in_a_later_pass_counts_no_window_twice(model, monkeypatch):
    expected, backward, calls = parts.step(model(), "ner"), Stepper._backward, []

    def failing(stepper, batch):
        calls.append(backward(stepper, batch))
        if len(calls) == 2:
            raise torch.OutOfMemoryError
        return calls[-1]

    monkeypatch.setattr(Stepper, "_backward", failing)
    loss, gradient = parts.step(model(), "ner", micro_batch_size=4)
    assert loss == pytest.approx(expected[0], rel=1e-5) and parts.distance(gradient, expected[1]) < 1e-5


def test_extraction_halves_too_and_one_window_too_many_gets_a_message(model, tmp_path, scarce_memory):
    embedder, sentences = tlkit.Embedder(model()), [row["tokens"] for row in tiny.tagged(11)]
    expected = embedder.words(sentences)
    scarce_memory(2)
    np.testing.assert_allclose(np.vstack(embedder.words(sentences)), np.vstack(expected), atol=1e-5)
    scarce_memory(0)
    with pytest.raises(TlkitError, match=r"Out of memory on one window .* --gradient-checkpointing"):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(30), few_shot=False, out=tmp_path)


@pytest.mark.slow
def test_a_head_starts_from_frozen_vectors_in_passes_that_fit(model, tmp_path, scarce_memory):
    flags = {"model": model(), "train": tiny.tagged(8), "dev": "none", "few_shot": True, "max_steps": 1}
    scarce_memory(20)
    assert parts.weights(tlkit.finetune("ner", **flags, out=tmp_path / "halved")).isfinite().all()
    scarce_memory(0)
    with pytest.raises(TlkitError, match="Out of memory on one window"):
        tlkit.finetune("ner", **flags, out=tmp_path / "none")


def test_a_run_that_diverges_at_once_stops_and_leaves_nothing(model, tmp_path):
    with pytest.raises(TlkitError, match=r"diverged .* --learning-rate"):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(99), out=tmp_path / "run", learning_rate=1e30)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("step", "message"), [(5, "step 6: the loss is nan"), (6, "step 6: the weights' sum is nan")])
def test_divergence_keeps_the_last_good_checkpoint_for_a_lower_rate(model, tmp_path, monkeypatch, step, message):
    flags = {"model": model(), "train": tiny.tagged(40), "out": tmp_path, "max_steps": 9, "save_every": 2}
    flags |= {"eval_every": 9}
    update, calls = Stepper.update, []
    with monkeypatch.context() as patch, pytest.raises(TlkitError, match=f"{message}.* go on from .*step-4"):
        patch.setattr(Stepper, "update", lambda x, share: update(x, np.nan if len(calls) == step else share))
        patch.setattr(Stepper, "accumulate", lambda *x, old=Stepper.accumulate: calls.append(old(*x)))
        tlkit.finetune("ner", **flags)
    assert sorted(path.name for path in tmp_path.glob("checkpoints/step-*")) == ["step-2", "step-4"]
    assert all(x.isfinite().all() for x in load_file(tmp_path / "checkpoints/step-4/weights.safetensors").values())
    with pytest.raises(TlkitError, match="--seed was"):
        tlkit.finetune("ner", **flags, learning_rate=1e-5, seed=2)
    with parts.recording() as steps:
        tlkit.finetune("ner", **flags, learning_rate=1e-5)
    assert len(steps) == 5 and steps[0]["rates"][0] == pytest.approx(1e-5 * 5 / 9)
    assert 'after step 4, --learning-rate was "0.00065"' in (tmp_path / "README.md").read_text()


@contextmanager
def files_of_at_most(size):
    """The system refuses a write past `size`, as it does on a full disk."""
    import resource

    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sets a POSIX limit")
def test_a_full_disk_leaves_earlier_checkpoints_whole(model, tmp_path, capsys):
    flags = {"model": model(), "train": tiny.reviews(40), "epochs": 3, "save_every": 2}
    with parts.stopping(5):
        tlkit.finetune("classify", **flags, out=tmp_path / "run")
    saved = {path: path.read_bytes() for path in tmp_path.glob("run/checkpoints/*/*")}
    room = len(saved[tmp_path / "run/checkpoints/step-4/weights.safetensors"]) + 1000
    with files_of_at_most(room), pytest.raises(TlkitError, match=r"Can't write the checkpoint .*step-6.* Make room"):
        tlkit.finetune("classify", **flags, out=tmp_path / "run")
    assert {path: path.read_bytes() for path in tmp_path.glob("run/checkpoints/*/*")} == saved
    with files_of_at_most(room // 2), pytest.raises(TlkitError, match=r"Can't write the model.* Make room"):
        tlkit.finetune("classify", **flags | {"save_every": 99}, out=tmp_path / "run")
    runs = [tlkit.finetune("classify", **flags, out=tmp_path / name) for name in ("run", "unbroken")]
    assert torch.equal(*map(parts.weights, runs))
    assert json.loads((tmp_path / "run/metrics.json").read_text()) == runs[1].metrics
