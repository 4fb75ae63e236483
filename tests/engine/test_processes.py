"""`--processes`, and what signals do to real processes."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
import psutil
import pytest
import torch

import tlkit
from tests import parts, tiny
from tlkit import TlkitError

pytestmark = pytest.mark.slow

PLAIN = {"device": "cpu", "precision": "fp32"}
TLKIT = [sys.executable, "-m", "tlkit"]
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1"}
posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1  # files close with the last
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def endless(model, tmp_path):
    """Starts a run that would take hours, and yields it and its workers once it is training."""

    @contextmanager
    def start(processes):
        data, out = tiny.write_conll(tmp_path / "a.txt", tiny.tagged(40)), tmp_path / "run"
        flags = f"--max-steps 1000000 --eval-every 7 --patience 0 --save-every 1000000 --processes {processes}"
        command = [*TLKIT, "finetune", "ner", "--model", model(), "--train", data, "--out", out, "--device", "cpu"]
        (tmp_path / "scratch").mkdir()
        with (tmp_path / "log").open("w") as log:
            job = subprocess.Popen(
                [*command, *flags.split()],
                env={**ENVIRONMENT, "TMPDIR": str(tmp_path / "scratch")},
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & would have it ignored
            )
        try:
            wait_until(lambda: "step 7:" in (tmp_path / "log").read_text() or job.poll() is not None)
            workers = sorted(psutil.Process(job.pid).children(), key=lambda worker: worker.environ()["RANK"])
            assert len(workers) == (processes if processes > 1 else 0)
            yield job, workers
            job.wait(120)
            wait_until(lambda: all(map(has_ended, workers)))
            assert not list((tmp_path / "scratch").glob("tlkit-*"))
        finally:
            job.kill()

    return start


def assert_saved(tmp_path):
    (state,) = (tmp_path / "run").glob("checkpoints/step-*/state.json")
    step, said = json.loads(state.read_text())["progress"]["steps"], (tmp_path / "log").read_text()
    assert step >= 7 and f"Stopped after step {step}, which is saved" in said and "Traceback" not in said


@posix_only
@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_save_first(endless, model, tmp_path, processes, number):
    with endless(processes) as (job, _):
        with pytest.raises(TlkitError, match="Another job is writing"):
            tlkit.finetune("ner", model=model(), train=tiny.tagged(9), out=tmp_path / "run")
        (os.killpg if number == signal.SIGINT else os.kill)(job.pid, number)  # a terminal signals the whole group
    assert job.returncode == 128 + number
    assert_saved(tmp_path)


@posix_only
def test_killing_the_command_leaves_no_worker_and_no_lock(endless, model, tmp_path):
    with endless(2) as (job, _):
        job.kill()
    assert tlkit.finetune("ner", model=model(), train=tiny.tagged(30), out=tmp_path / "run").metrics["dev"]


@posix_only
def test_a_worker_that_is_killed_ends_the_job_after_a_save(endless, tmp_path):
    with endless(2) as (job, workers):
        workers[1].kill()
    assert job.returncode == 2 and "Error: Process 1 got SIGKILL" in (tmp_path / "log").read_text()
    assert_saved(tmp_path)


def test_a_run_goes_on_with_another_number_of_processes(model, tmp_path, capfd):
    rows = pd.DataFrame(tiny.tagged(40))
    flags = {
        "model": model(),
        "train": rows,
        "dropout": 0,
        "batch_size": 8,
        "epochs": 2,
        "learning_rate": 1e-4,
        **PLAIN,
    }

    def note(event):
        stepper = sys._getframe(1).f_locals["self"].stepper
        gradient = parts.gradient(stepper.network, stepper)
        torch.save((type(stepper._prepared).__name__, gradient), event.out.with_name(f"{event.out.name}-{event.step}"))

    flags |= {"max_grad_norm": 0, "callbacks": [note]}
    expected = tlkit.finetune("ner", **flags, out=tmp_path / "whole")
    with parts.stopping(7):
        tlkit.finetune("ner", **flags, out=tmp_path / "run")
    capfd.readouterr()
    found = tlkit.finetune("ner", **flags, out=tmp_path / "run", processes=2)
    said = capfd.readouterr().err
    assert said.count("Going on from") == 1 and "2 processes" in said
    assert found.metrics == expected.metrics and parts.distance(parts.weights(found), parts.weights(expected)) < 1e-5
    losses = [[entry["loss"] for entry in parts.record(run)["history"]] for run in (found, expected)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    assert not torch.distributed.is_initialized()
    (wrapper, gradient), (_, wanted) = (torch.load(tmp_path / f"{name}-7") for name in ("run", "whole"))
    assert wrapper == "DistributedDataParallel" and parts.distance(gradient, wanted) < 1e-5


def test_glue_on_two_processes(model, tmp_path):
    for split, count in (("train", 20), ("dev", 7)):
        rows = "".join(f"{row['text']}\t{int(row['label'] == 'good')}\n" for row in tiny.reviews(count, seed=count))
        (tmp_path / "SST-2").mkdir(exist_ok=True)
        (tmp_path / "SST-2" / f"{split}.tsv").write_text("sentence\tlabel\n" + rows)
    flags = {"model": model(), "data": tmp_path, "tasks": "sst2", "dropout": 0, **PLAIN}
    one, two = (tlkit.glue(**flags, out=tmp_path / str(count), processes=count) for count in (1, 2))
    assert two.metrics == json.loads((two.path / "metrics.json").read_text())
    scores = [
        {x: y for x, y in run.metrics["tasks"]["sst2"]["dev"].items() if type(y) is not dict} for run in (one, two)
    ]
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)


def test_standard_input_and_output_pass_through_two_processes(classifier):
    texts = [row["text"] * 30 for row in tiny.reviews(300)]  # several chunks
    command = [*TLKIT, "predict", "--model", classifier, "--data", "-", "--processes", "2", "--device", "cpu"]
    options = {"input": "\n".join(texts), "text": True, "capture_output": True, "env": ENVIRONMENT, "check": True}
    printed = subprocess.run([*command, "--precision", "fp32"], **options).stdout
    assert list(map(json.loads, printed.splitlines())) == tlkit.predict(model=classifier, text=texts)


def test_a_mistake_gives_its_own_message(model, tmp_path):
    with pytest.raises(TlkitError, match=r"^\S*absent\.txt does not exist"):
        tlkit.pretrain(model=model(), train=tmp_path / "absent.txt", out=tmp_path / "run", processes=2, **PLAIN)
    with pytest.raises(TlkitError, match="can't be sent to other processes"):
        tlkit.evaluate(model=model(), data=(row for row in tiny.reviews(3)), processes=2)


UNGUARDED = """
import sys, threading, tlkit

def predict(processes):
    print(tlkit.predict(model=sys.argv[1], text=["very good"], processes=processes, device="cpu")[0]["label"])

predict(1)
thread = threading.Thread(target=predict, args=[2])
thread.start()
thread.join()
"""


def test_a_script_with_no_main_guard_and_a_thread_both_return(classifier, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    command = [sys.executable, tmp_path / "script.py", classifier]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=200)
    assert done.stdout.split() == ["good", "good"], done.stderr


def test_training_from_a_thread(model, tmp_path):
    with ThreadPoolExecutor() as pool:
        run = pool.submit(tlkit.finetune, "ner", model=model(), train=tiny.tagged(30), epochs=3, out=tmp_path).result()
    assert parts.record(run)["steps"] == 3
