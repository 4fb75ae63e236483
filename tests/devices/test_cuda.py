"""Graphs and kernels of CUDA. A test that only a real kernel or a long run makes worth its time needs a real GPU."""

import pytest
import torch

import tlkit
from tests import parts, tiny
from tlkit.engine.devices import has_native_bf16
from tlkit.engine.steps.optimizer import make_schedule
from tlkit.engine.steps.stepper import Stepper

needs_graphs = pytest.mark.usefixtures("fast_cuda")
pytestmark = pytest.mark.usefixtures("cuda")
needs_a_real_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@needs_a_real_gpu
@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("task", ["classify", "ner", "spans", "qa", "choice", "mlm"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.06)])
def test_a_step_matches_the_cpu(model, family, task, precision, tolerance):
    if precision == "bf16" and not has_native_bf16(torch.device("cuda")):
        pytest.skip("needs a GPU with bf16")
    loss, gradient = parts.step(model(family), task, device="cpu")
    # The first repeat runs as usual, the second records a graph and checks it, and the third only replays it.
    found_loss, found = parts.step(model(family), task, repeats=3, device="cuda", precision=precision)
    assert found_loss == pytest.approx(loss, rel=tolerance)
    assert parts.distance(found, gradient) < tolerance


@pytest.mark.slow
@needs_graphs
def test_a_graph_follows_new_batches_and_new_weights(model):
    def losses(**flags):
        rows = tiny.tagged(240, longest=60)
        network, task, windows, settings, runtime = parts.set_up(model(), "ner", rows, learning_rate=1e-3, **flags)
        with runtime.accelerator() as accelerator:
            stepper, found = Stepper(network, task, settings, runtime, accelerator), []
            for start in range(0, 240, 8):
                stepper.accumulate(windows[start : start + 8])
                found.append(stepper.combine().item())
                stepper.update(make_schedule(settings, 30)(start // 8))
        return found, stepper

    expected, _ = losses(device="cpu")
    found, stepper = losses(device="cuda")
    assert len(stepper._graphs._graphs) > 1
    assert expected[-1] < expected[0] / 2
    assert found == pytest.approx(expected, abs=0.02)


@needs_graphs
def test_dropout_in_a_graph_follows_the_seed(model):
    network, task, windows, settings, runtime = parts.set_up(model(), "ner", device="cuda", dropout=0.3)
    with runtime.accelerator() as accelerator, runtime.own_randomness(0):
        stepper, losses = Stepper(network, task, settings, runtime, accelerator), []
        for seed in (1, 1, 2, 1):
            runtime.seed(seed)
            stepper.accumulate(windows)
            losses.append(stepper.combine().item())
    assert losses[0] == losses[1] == losses[3] != losses[2]


@needs_graphs
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_step_never_waits_for_the_gpu(model):
    network, task, windows, settings, runtime = parts.set_up(model(), "mlm", device="cuda")
    with runtime.accelerator() as accelerator:
        stepper = Stepper(network, task, settings, runtime, accelerator)
        try:
            for step in range(4):
                torch.cuda.set_sync_debug_mode("error" if step > 1 else "default")
                stepper.accumulate(windows)
                loss = stepper.combine()
                stepper.update(1)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@needs_a_real_gpu
@pytest.mark.parametrize(
    "flags", [{"precision": "bf16"}, {"precision": "fp16"}, {"precision": "fp32"}, {"fast": False}]
)
def test_a_tagger_learns_and_opens_on_the_cpu(model, tmp_path, flags):
    data = {"train": tiny.tagged(320), "dev": tiny.tagged(40, seed=1)}
    run = tlkit.finetune(
        "ner", model=model(), **data, out=tmp_path, learning_rate=5e-3, epochs=5, device="cuda", **flags
    )
    assert run.metrics["dev"]["f1"] > 0.95
    assert tlkit.evaluate(model=run, data=data["dev"], device="cpu")["f1"] > 0.95


@needs_a_real_gpu
def test_pretraining_lowers_perplexity(model, tmp_path):
    run = tlkit.pretrain(
        model=model("roberta"), train=tiny.reviews(300), out=tmp_path, learning_rate=3e-3, device="cuda"
    )
    assert run.metrics["dev"]["perplexity"] < run.metrics["before"]["perplexity"] / 2


@needs_a_real_gpu
@pytest.mark.parametrize("head", ["linear", "bilstm"])
def test_a_probe_learns(model, tmp_path, head):
    data = {"train": tiny.tagged(320), "dev": tiny.tagged(40, seed=1)}
    run = tlkit.probe("ner", model=model(), **data, head=head, learning_rate=1e-2, out=tmp_path, device="cuda")
    assert run.metrics["dev"]["f1"] > 0.8


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
@pytest.mark.parametrize("fsdp", ["false", "true"])
def test_two_gpus_have_the_losses_of_one(model, tmp_path, monkeypatch, fsdp):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", fsdp)
    flags = {"model": model(), "train": tiny.tagged(80), "dropout": 0, "epochs": 2, "learning_rate": 1e-3}
    flags |= {"device": "cuda", "precision": "fp32"}
    runs = [tlkit.finetune("ner", **flags, processes=count, out=tmp_path / str(count)) for count in (1, 2)]
    one, two = ([loss for _, loss in parts.record(run)["losses"]] for run in runs)
    assert two == pytest.approx(one, rel=1e-3)
