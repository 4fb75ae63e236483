"""The same jobs in one process, and in two that torchrun starts on one machine or as two machines."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests import parts
from tests.engine import shared_jobs

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module", params=["one machine", "two machines"])
def launched(request, model, tagger, tmp_path_factory):
    """The folder, and what each process found."""
    out = tmp_path_factory.mktemp("launched")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    nodes = [["--nproc-per-node=2"]]
    if request.param == "two machines":
        nodes = [["--nnodes=2", "--nproc-per-node=1", f"--node-rank={rank}"] for rank in (0, 1)]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "ACCELERATE_GRADIENT_ACCUMULATION_STEPS": "4"}
    script = ["--module", "tests.engine.shared_jobs", model(), tagger, out, *map(model, shared_jobs.FAMILIES.values())]
    launchers = [subprocess.Popen([*torchrun, *node, *script], cwd=ROOT, env=environment) for node in nodes]
    try:
        assert [launcher.wait(300) for launcher in launchers] == [0] * len(nodes)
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


@pytest.mark.parametrize("task", shared_jobs.TASKS)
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


def test_layers_thaw_alike_in_each_process(launched, model, tmp_path):
    assert_same_steps(launched[1][1]["thawing"], shared_jobs.train("ner", model(), tmp_path, unfreeze_every=1))


def test_seven_examples_or_one_give_the_same_results_in_order(launched, tagger, tmp_path):
    expected = shared_jobs.use(tagger, tmp_path)
    assert [len(expected[count]["predictions"]) for count in (7, 1)] == [7, 1]
    assert launched[1][0]["use"] == launched[1][1]["use"] == expected


def test_a_failure_in_one_process_ends_both_with_its_message(launched):
    first, second = launched[1]
    assert "absent.txt does not exist" in second["one fails"]
    assert first["one fails"] == f"Process 1 failed. {second['one fails']}"
    assert all("Processes 0 and 1 differ in data" in found["data differs"] for found in launched[1])


def test_machines_resume_without_a_shared_folder(launched):
    out, found = launched
    assert [len(x["resumed"]["steps"]) for x in found] == [2, 2]
    assert torch.equal(parts.weights(out / "resumed"), parts.weights(out / "unbroken"))
    assert not (out / "elsewhere").exists()
