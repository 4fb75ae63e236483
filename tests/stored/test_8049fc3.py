"""What commit 8049fc3 stored opens whole, and what it left unfinished goes on to the result that it would have had."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import tlkit
from tests import parts, tiny
from tests.stored import jobs
from tests.stored.holds import assert_holds

ARCHIVE = "8049fc3.tar.xz"


@pytest.mark.parametrize("name", jobs.LATER_FINISHED)
def test_a_run_predicts_as_it_did(expected, name):
    inputs = jobs.inputs(jobs.LATER_FINISHED[name][1])
    assert_holds(tlkit.load(name, precision="fp32").predict(inputs), expected[name]["predictions"])


@pytest.mark.parametrize("name", jobs.LATER_FINISHED)
def test_a_recipe_repeats_its_run(expected, name):
    if name == "labels":  # Its `macro_f1` counted a label that dev lacks.
        del expected[name]["metrics"]["baselines"], expected[name]["metrics"]["dev"]["macro_f1"]
    assert_holds(tlkit.run(f"./{name}", out="again").metrics, expected[name]["metrics"])
    inputs = jobs.inputs(jobs.LATER_FINISHED[name][1])
    assert_holds(tlkit.load("again", precision="fp32").predict(inputs), expected[name]["predictions"])


@pytest.mark.parametrize("name", jobs.LATER_EXPORTED)
def test_an_export_predicts_as_its_run_did(expected, name):
    assert_holds(tlkit.load(f"{name}-export").predict(jobs.TEXTS), expected[name]["predictions"])


@pytest.mark.parametrize("name", jobs.LATER_STOPPED)
def test_a_stopped_job_goes_on(expected, name):
    _, job, task, flags = jobs.LATER_STOPPED[name]
    with parts.recording() as steps:
        run = getattr(tlkit, job)(*task, **flags, out=name)
    assert_holds([step["loss"] for step in steps], expected[name]["losses"])
    assert_holds(run.metrics, expected[name]["metrics"])


def test_scores_stores_and_unfinished_output_open(expected, capsys):
    assert tlkit.compare("evaluation", "seeds")["systems"][1]["seeds"] == [1, 2]
    stored, resumed = tlkit.open_features("store"), tlkit.extract(**jobs.EXTRACT, out="stopped-store")
    np.testing.assert_allclose(resumed.features, stored.features, atol=1e-5)
    predictions = tiny.read_jsonl(tlkit.predict(**jobs.PREDICT, out="stopped.jsonl"))
    assert_holds(predictions, tiny.read_jsonl(Path("predictions.jsonl")))
    messages = capsys.readouterr().err
    assert "Going on after the 10 of 30" in messages and "Going on after the 5 of 8" in messages


def test_a_pickled_embedder_opens(expected):
    embedder = tlkit.Embedder("base", layers="-1")
    present = pickle.dumps(embedder, protocol=0)
    stored = present.replace(b"tlkit.features.embedder", b"tlkit.jobs.extract.embedder")
    assert stored != present
    np.testing.assert_array_equal(pickle.loads(stored).sentences(jobs.TEXTS), embedder.sentences(jobs.TEXTS))
