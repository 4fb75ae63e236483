"""What a launcher and the hardware decide. GPUs are stood in for."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from accelerate.state import AcceleratorState

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.engine import accelerate_state, devices
from tlkit.engine.devices import choose_device  # as it is before conftest.py makes "auto" the CPU
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.runtime import Runtime
from tlkit.engine.steps.stepper import Stepper
from tlkit.models.batch import Batch
from tlkit.models.network import Network
from tlkit.models.pretrained import PretrainedModel
from tlkit.reports.record import read_record


@pytest.mark.parametrize(
    ("launched", "flag", "ran"), [("bf16", "auto", "bf16"), ("no", "auto", "fp32"), ("bf16", "fp32", "fp32")]
)
def test_the_launchers_precision_is_trained_in_unless_a_flag_says_otherwise(
    model, tmp_path, monkeypatch, launched, flag, ran
):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launched)
    monkeypatch.setattr(devices, "has_native_bf16", lambda _: True)
    seen = set()

    def note(module, _, output):
        if module.training and getattr(module, "out_features", 0) == 64:
            seen.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        flags = {"max_steps": 1, "precision": flag, "fast": False}  # The fast path calls no single linear layer.
        tlkit.finetune("ner", model=model(), train=tiny.tagged(20), **flags, out=tmp_path)
    assert (
        seen == {torch.bfloat16 if ran == "bf16" else torch.float32}
        and read_record(tmp_path).entries()["precision"] == ran
    )


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ACCELERATE_USE_DEEPSPEED", "true", "DeepSpeed, which tlkit does not support.* FSDP"),
        ("FSDP_OFFLOAD_PARAMS", "true", "offloading"),
        ("ACCELERATE_MIXED_PRECISION", "fp8", "fp8 is not supported"),
        ("ACCELERATE_MIXED_PRECISION", "fp16", "Accelerate's mixed precision fp16 needs a CUDA GPU"),
    ],
)
def test_a_config_that_is_not_followed_is_refused(model, tmp_path, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(TlkitError, match=message):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(20), out=tmp_path)


@pytest.mark.parametrize(
    ("capability", "family", "precision"),
    [((9, 0), "t5", "bf16"), ((7, 5), "bert", "fp16"), ((7, 0), "t5", "fp32"), ((6, 1), "bert", "fp32")],
)
def test_each_generation_of_gpu_has_its_precision(monkeypatch, capability, family, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert devices.choose_precision("auto", torch.device("cuda"), family) == precision


def test_a_scaled_loss_changes_no_step_and_an_overflow_skips_one(model):
    """Accelerate makes a scaler only for a GPU, so this one is given the CPU's."""
    moved = []
    for scale in (None, 1024.0, 1e38):
        network, task, windows, settings, runtime = parts.set_up(model(), "regress", max_grad_norm=0.01, adam_epsilon=1)
        start = torch.nn.utils.parameters_to_vector(network.parameters())
        with runtime.accelerator() as accelerator:
            if scale:
                accelerator.scaler, accelerator.native_amp = torch.amp.GradScaler("cpu", scale * 3), True
                accelerator.state._mixed_precision = "fp16"
                accelerator.autocast_handler.enabled = False
            stepper = Stepper(network, task, settings, runtime, accelerator)
            stepper.accumulate([replace(window, targets=window.targets + 100) for window in windows])
            assert stepper.combine().isfinite()
            stepper.update(1000)
        moved.append(torch.nn.utils.parameters_to_vector(network.parameters()) - start)
    assert parts.distance(moved[1], moved[0]) < 1e-3 and not moved[2].any()
    assert accelerator.scaler.get_scale() == pytest.approx(1.5e38)


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name in ("_cuda_fault", "_warn_once"):
        monkeypatch.setattr(devices, name, devices.cache(getattr(devices, name).__wrapped__))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


def test_a_gpu_that_torch_has_no_kernels_for_gets_one_line(unchecked, monkeypatch, capsys):
    def no_kernel(*arguments, **keywords):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")

    for name, value in {"is_available": True, "device_count": 1, "get_device_name": "Tesla V100"}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert choose_device("auto").type == choose_device("auto").type == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert "can't run on the Tesla V100" in line and "runs on the CPU" in line and "Install the build" in line
    with pytest.raises(TlkitError, match=r"no kernel image.*Install the build"):
        choose_device("cuda")


@pytest.mark.parametrize(("listed", "says"), [("GPU 0: Tesla T4", True), ("No devices were found", False)])
def test_a_gpu_that_torch_does_not_see_gets_one_line(unchecked, monkeypatch, tmp_path, capsys, listed, says):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {listed}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    assert ("This machine has a GPU" in capsys.readouterr().err) == says


@pytest.mark.parametrize(("family", "task"), [("bert", "ner"), ("xlnet", "classify"), ("t5", "seq2seq")])
def test_the_shapes_and_the_attention_for_mps_change_no_gradient(model, monkeypatch, family, task):
    flags, lengths = {"fast": False, "freeze_layers": 1}, set()
    expected, start, collate = parts.step(model(family), task, **flags), Network.__init__, Network.collate

    def collating(network, windows):
        batch = collate(network, windows)
        lengths.add((batch["input_ids"].shape[1] % 32, network.model.config._attn_implementation))
        return batch

    monkeypatch.setattr(
        Network, "__init__", lambda x, *rest, **more: start(x, *rest, **more) or setattr(x, "on_mps", 1)
    )
    monkeypatch.setattr(Network, "collate", collating)
    loss, gradient = parts.step(model(family), task, **flags)
    assert loss == pytest.approx(expected[0], rel=1e-5) and parts.distance(gradient, expected[1]) < 1e-5
    assert lengths == {(0, "eager")}


@pytest.mark.parametrize(
    ("gigabytes", "width", "tokens"), [(80, 768, 65_536), (16, 768, 16_384), (8, 1024, 4096), (1, 768, 2048)]
)
def test_a_pass_of_inference_follows_the_gpus_memory(monkeypatch, gigabytes, width, tokens):
    monkeypatch.setattr(devices, "memory_of", lambda _: gigabytes * 2**30)
    assert devices.batch_tokens(torch.device("cuda"), SimpleNamespace(hidden_size=width)) == tokens


def test_a_large_gpu_gets_enough_text_at_a_time_to_fill_its_passes(model, monkeypatch, device):
    sizes, to = [], Batch.to
    monkeypatch.setattr(Batch, "to", lambda batch, there: sizes.append(len(batch.lengths)) or to(batch, there))
    monkeypatch.setattr(devices, "memory_of", lambda _: 80 * 2**30)
    tlkit.Embedder(model(), precision="fp32").sentences(["we met" + " " * 400] * 400)
    assert sizes == [400]


def test_no_layer_is_swapped_for_code_from_the_hub(model):
    assert not PretrainedModel(model()).load("none").use_kernels


def test_a_job_runs_where_accelerate_keeps_its_state_in_another_place(monkeypatch):
    for name in ("AcceleratorState", "GradientState", "PartialState"):
        monkeypatch.setattr(accelerate_state, name, object)
    runtime = Runtime(torch.device("cpu"), "fp32", True, 1, current_processes())
    try:
        with runtime.accelerator() as accelerator:
            assert accelerator.num_processes == 1
    finally:
        AcceleratorState._reset_state(True)
