"""The simulated devices refuse what real ones do. Each fault is planted in a run that passes without it."""

import pytest
import torch

import tlkit
from benchmarks import gpu_check
from tests import tiny
from tests.devices.conftest import REAL
from tests.devices.simulated import simulated
from tests.devices.test_fallbacks import in_a_loss, trained
from tests.tasks.test_contract import CASES, train
from tlkit.engine.steps import graphs
from tlkit.models.batch import Batch

pytestmark = pytest.mark.skipif(bool(REAL), reason="this machine has a real GPU")


def test_a_double_fails_on_mps(model, tmp_path, monkeypatch):
    in_a_loss(monkeypatch, lambda losses: losses.double().float())
    with simulated("mps"), pytest.raises(TypeError, match="no float64"):
        trained(model, tmp_path)


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_tensor_that_is_left_on_the_host_fails(model, tmp_path, monkeypatch, kind):
    in_a_loss(monkeypatch, lambda losses: losses * torch.ones(len(losses)))
    with simulated(kind), pytest.raises(RuntimeError, match="same device"):
        trained(model, tmp_path)


def test_a_batch_that_is_left_on_the_host_fails(classifier, monkeypatch):
    monkeypatch.setattr(Batch, "to", lambda batch, device: batch)
    with simulated("mps"), pytest.raises(RuntimeError, match="same device"):
        tlkit.evaluate(model=classifier, data=tiny.reviews(4))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x + 0 * x.sum().item(),
        lambda x: x * x.new_tensor([1.0]),
        lambda x: x + 0 * x[x > 0].sum(),
        lambda x: x * torch.ones(1).to(x.device),
    ],
)
def test_a_recorded_pass_may_not_wait_for_the_device(model, tmp_path, monkeypatch, capsys, change):
    """The tests of tasks and jobs fail on this line."""
    in_a_loss(monkeypatch, change)
    monkeypatch.setattr(graphs, "_no_waiting", torch.enable_grad)
    with simulated("cuda"):
        trained(model, tmp_path)
    assert "when stream is capturing), so the job goes on" in capsys.readouterr().err


def test_the_kernels_stand_in_is_called_as_pytorchs_operator_would_take(model, tmp_path, monkeypatch):
    from tests.devices import simulated_cuda

    calls, stand_in = [], simulated_cuda.flash_attention

    def both(*given, **named):
        bare = [x.detach().to("meta") if isinstance(x, torch.Tensor) else x for x in given]
        found = stand_in(*given, **named)
        calls.append(torch.ops.aten._flash_attention_forward(*bare, **named)[0].shape == found[0].shape)
        return found

    monkeypatch.setattr(simulated_cuda, "flash_attention", both)
    with simulated("cuda"):
        trained(model, tmp_path, max_steps=1)
    assert calls and all(calls)


def test_the_block_for_a_bug_report_names_the_gpu_and_each_failure(tmp_path):
    (tmp_path / "tests.xml").write_text(
        '<testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase>'
        '<testcase name="c[cuda]"><failure message="RuntimeError: no kernel&#10;More."/></testcase></testsuite>'
    )
    assert gpu_check.outcome_lines(tmp_path / "tests.xml") == [
        "Tests: 1 passed, 1 failed, 1 for other hardware.",
        "  c[cuda]",
        "    RuntimeError: no kernel",
    ]
    with simulated("cuda") as device:
        assert "Simulated GPU (8.0)" in (line := gpu_check.machine(device.device)[-1]) and line.endswith("16 GB, bf16")


@pytest.mark.slow
@pytest.mark.parametrize("task", [task for task in CASES if task != "seq2seq"])
def test_the_host_waits_for_the_device_no_more_often_with_more_rows(model, tmp_path, task):
    """A translator is left out, as it waits after each token that it writes.

    Saving a checkpoint waits too, so both runs save one. By default the clock would decide.
    """
    waits = []
    for rows in (50, 90):
        data = {"train": CASES[task][1](rows), "dev": CASES[task][1](rows, seed=1), "batch_size": rows // 2}
        with simulated("cuda") as device:
            train(model, task, tmp_path / str(rows), **data, max_steps=1, save_every=1)
        waits.append(device.counts["waits"])
    assert waits[1] <= waits[0] + 10
