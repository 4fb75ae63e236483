"""The same jobs in one process, and in two that torchrun starts on one machine or as two machines."""

import functools
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests import parts
from tests.engine import shared_jobs
from tlkit.reports.record import read_record

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def launches(model, tagger, tmp_path_factory):
    return functools.cache(lambda where: launch(where, model, tagger, tmp_path_factory.mktemp("launched")))


@pytest.fixture
def launched(request, launches):
    return launches(getattr(request, "param", "one machine"))


everywhere = pytest.mark.parametrize("launched", ["one machine", "two machines"], indirect=True)


def launch(where, model, tagger, out):
    """Return the folder, and what each process found."""
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    nodes = [["--nproc-per-node=2"]]
    if where == "two machines":
        nodes = [["--nnodes=2", "--nproc-per-node=1", f"--node-rank={rank}"] for rank in (0, 1)]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "ACCELERATE_GRADIENT_ACCUMULATION_STEPS": "4"}
    script = ["--module", "tests.engine.shared_jobs", model(), tagger, out, *map(model, shared_jobs.FAMILIES.values())]
    launchers = [subprocess.Popen([*torchrun, *node, *script], cwd=ROOT, env=environment) for node in nodes]
    try:
        assert [launcher.wait(900) for launcher in launchers] == [0] * len(nodes)
    finally:
        for launcher in launchers:
            launcher.kill()
    return out, [torch.load(out / f"{rank}.pt", weights_only=False) for rank in (0, 1)]


def assert_same_steps(found, expected):
    assert len(found["steps"]) == len(expected["steps"]) == 6
    for step, wanted in zip(found["steps"], expected["steps"], strict=True):
        assert step["loss"] == pytest.approx(wanted["loss"], rel=1e-5)
        assert step["rates"] == wanted["rates"]
        assert parts.distance(step["gradient"], wanted["gradient"]) < 1e-5


@pytest.mark.parametrize(
    ("launched", "task"),
    [*(("one machine", x) for x in shared_jobs.TASKS), ("two machines", "ner")],
    indirect=["launched"],
)
def test_one_process_two_processes_and_accumulation_take_the_same_steps(launched, model, tmp_path, task):
    base = model(shared_jobs.FAMILIES.get(task, "bert"))
    expected = shared_jobs.train(task, base, tmp_path / "whole")
    for found in [
        shared_jobs.train(task, base, tmp_path / "parts", micro_batch_size=2),
        *(x[task] for x in launched[1]),
    ]:
        assert_same_steps(found, expected)
        for split, scores in expected["metrics"].items():
            numbers = {name: value for name, value in scores.items() if not isinstance(value, dict)}
            assert {name: found["metrics"][split][name] for name in numbers} == pytest.approx(numbers, rel=1e-5)
    assert parts.distance(parts.weights(launched[0] / task), parts.weights(tmp_path / "whole")) < 1e-5


def test_that_comparison_fails_on_a_wrongly_scaled_loss(launched, model, tmp_path):
    expected, found = shared_jobs.train("ner", model(), tmp_path), launched[1][0]["averaged"]
    with pytest.raises(AssertionError):
        assert_same_steps(found, expected)
    assert parts.distance(found["steps"][0]["gradient"], expected["steps"][0]["gradient"]) == pytest.approx(0.5)
    assert parts.distance(parts.weights(launched[0] / "averaged"), parts.weights(tmp_path)) < 1e-4  # Adam hides it


@pytest.mark.parametrize(("name", "flags"), [("thawing", {"unfreeze_every": 1}), ("lora", {"lora_rank": 2})])
def test_a_part_of_the_model_trains_alike_in_each_process(launched, model, tmp_path, name, flags):
    assert_same_steps(launched[1][1][name], shared_jobs.train("ner", model(), tmp_path, **flags))


def test_ddp_exchanges_during_a_backward_pass_and_survives_one_process_running_out_of_memory(launched, model, tmp_path):
    expected = shared_jobs.train("ner", model(), tmp_path)
    for found in launched[1]:
        assert_same_steps(found["scarce"], expected)
        exchanges = [has_windows for has_windows, exchanges in found["through ddp"][2:] if exchanges]
        assert len(exchanges) == 6 and set(exchanges) == {True, False}
    assert (
        "2 processes" in (hardware := read_record(launched[0] / "scarce").entries()["hardware"]) and "DDP" in hardware
    )


class TestSharded:
    @pytest.mark.parametrize("name", shared_jobs.SHARDED)
    def test_the_steps_and_the_saved_model_are_those_of_one_process(self, launched, model, tmp_path, name):
        task, flags = shared_jobs.SHARDED[name]
        expected = shared_jobs.train(task, model(shared_jobs.FAMILIES.get(task, "bert")), tmp_path, **flags)
        for found in launched[1]:
            assert_same_steps(found["sharded"][name], expected)
        assert parts.tensors(launched[0] / "sharded" / name).keys() == parts.tensors(tmp_path).keys()
        assert parts.distance(parts.weights(launched[0] / "sharded" / name), parts.weights(tmp_path)) < 1e-4
        assert "FSDP2" in read_record(launched[0] / "sharded" / name).entries()["hardware"]

    def test_each_process_holds_half_of_the_optimizers_state(self, launched):
        assert [found["sharded"]["share"] for found in launched[1]] == pytest.approx([0.5, 0.5], abs=0.01)

    def test_a_signal_to_one_process_saves_a_checkpoint_that_resumes_on_two_or_one(self, launched, model, tmp_path):
        out = launched[0] / "sharded"
        assert torch.equal(parts.weights(out / "resumed"), parts.weights(out / "mlm"))
        shutil.copytree(out / "stopped", tmp_path, dirs_exist_ok=True)
        assert len(shared_jobs.train("mlm", model(), tmp_path)["steps"]) == 2
        start = parts.weights(model())
        assert parts.distance(parts.weights(tmp_path) - start, parts.weights(out / "mlm") - start) < 0.01


@everywhere
def test_seven_examples_or_one_give_the_same_results_in_order(launched, tagger, tmp_path):
    expected = shared_jobs.use(tagger, tmp_path)
    assert [len(expected[count]["predictions"]) for count in (7, 1)] == [7, 1]
    assert launched[1][0]["use"] == launched[1][1]["use"] == expected


@everywhere
def test_a_failure_in_one_process_ends_both_with_its_message(launched):
    first, second = launched[1]
    assert "absent.txt does not exist" in second["one fails"]
    assert first["one fails"] == f"Process 1 failed. {second['one fails']}"
    assert all("Processes 0 and 1 differ in data" in found["data differs"] for found in launched[1])


@everywhere
def test_machines_resume_without_a_shared_folder(launched):
    out, found = launched
    assert [len(x["resumed"]["steps"]) for x in found] == [2, 2]
    assert torch.equal(parts.weights(out / "resumed"), parts.weights(out / "unbroken"))
    assert not (out / "elsewhere").exists()
