"""What commit 5b88393 stored opens whole, and what it left unfinished goes on to the result that it would have had."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import transformers

import tlkit
from tests import parts, tiny
from tests.stored import jobs
from tests.stored.holds import assert_holds
from tlkit import TlkitError

ARCHIVE = "version-1.tar.xz"


@pytest.mark.parametrize("name", jobs.FINISHED)
def test_a_run_predicts_as_it_did_and_its_recipe_repeats_it(expected, name):
    folder = "glue/sst2" if name == "glue" else name
    assert_holds(tlkit.load(folder).predict(jobs.TEXTS), expected[name]["predictions"])
    assert_holds(tlkit.run(f"./{folder}", out="again").metrics, expected[name]["metrics"])


def test_an_adapter_opens(expected):
    assert_holds(tlkit.load("tagger/adapter").predict(jobs.TEXTS), expected["tagger"]["predictions"])


@pytest.mark.parametrize("name", jobs.STOPPED)
def test_a_stopped_job_goes_on(expected, name):
    _, job, task, flags = jobs.STOPPED[name]
    with parts.recording() as steps:
        run = getattr(tlkit, job)(*task, **flags | {"quiet": True}, out=name)  # `adapt` then times no steps.
    assert_holds([step["loss"] for step in steps], expected[name]["losses"])
    assert_holds(run.metrics, expected[name]["metrics"])


def test_a_finished_job_of_seeds_takes_more(expected):
    with parts.recording() as steps:
        run = tlkit.finetune("classify", **jobs.CLASSES, seeds=3, out="seeds")
    assert len(steps) == 4 and list(run.metrics["runs"]) == ["seed-1", "seed-2", "seed-3"]
    assert_holds(run.metrics["runs"], expected["seeds"]["metrics"]["runs"])
    assert "seed-3" in Path("seeds/README.md").read_text() and not list(Path("seeds").glob("*.new.*"))


def test_results_are_compared_kept_and_replaced(expected):
    verdict = tlkit.compare("classifier", "seeds", "evaluation")["systems"]
    assert verdict[2]["difference"] == 0 and verdict[0]["mean"] == expected["classifier"]["metrics"]["dev"]["macro_f1"]
    for name in ("store", "export", "evaluation"):
        with pytest.raises(TlkitError, match="never replaces"):
            tlkit.finetune("classify", **jobs.CLASSES, out=name, overwrite=True)
    for name in ("seeds", "glue", "stopped-adapt"):
        tlkit.finetune("classify", **jobs.CLASSES, out=name, overwrite=True)
        assert [path.name for path in Path(name).iterdir() if path.is_dir()] == ["predictions"], name


def test_a_store_opens_and_an_unfinished_one_goes_on(expected, capsys):
    stored, resumed = tlkit.open_features("store"), tlkit.extract(**jobs.EXTRACT, out="stopped-store")
    assert "Going on after the 10 of 30" in capsys.readouterr().err
    np.testing.assert_allclose(resumed.features, stored.features, atol=1e-5)
    assert Path("store/rows.jsonl").read_bytes() == Path("stopped-store/rows.jsonl").read_bytes()


def test_unfinished_predictions_go_on(expected, capsys):
    resumed = tiny.read_jsonl(tlkit.predict(**jobs.PREDICT, out="stopped.jsonl"))
    assert "Going on after the 5 of 8" in capsys.readouterr().err
    assert_holds(resumed, tiny.read_jsonl(Path("predictions.jsonl")))


def test_an_export_gives_its_runs_labels(expected):
    tokens = transformers.AutoTokenizer.from_pretrained("export")(jobs.TEXTS[:1], return_tensors="np")
    session = onnxruntime.InferenceSession("export/model.onnx")
    (logits,) = session.run(None, {entry.name: tokens[entry.name] for entry in session.get_inputs()})
    labels = json.loads(Path("export/export.json").read_text())["labels"]
    assert labels[logits.argmax()] == expected["classifier"]["predictions"][0]["label"]
    assert tlkit.load("export").predict(jobs.TEXTS[:1])[0]["label"] == labels[logits.argmax()]
