"""Signatures, results and callbacks."""

import csv
import inspect
import json
import pydoc
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from huggingface_hub import ModelCard

import tlkit
from tests import parts, tiny
from tools import write_stubs


def test_help_shows_the_settings_with_their_types_and_defaults():
    parameters = inspect.signature(tlkit.finetune).parameters
    assert list(parameters)[:4] == ["task", "model", "corpus", "train"] and parameters["warmup"].default == 0.1
    text = pydoc.render_doc(tlkit.finetune, renderer=pydoc.plaintext)
    assert "warmup: float = 0.1" in text and "For ner." in text and "**flags" not in text
    assert inspect.signature(tlkit.Embedder).parameters["combine"].default == "concat"


@pytest.mark.slow
def test_the_stubs_are_those_of_the_settings():
    stored = {path.name: path.read_text(encoding="utf-8") for path in write_stubs.FOLDER.glob("*.pyi")}
    assert stored == write_stubs.stubs(), "Run python -m tools.write_stubs"


@pytest.mark.slow
def test_results_are_short_and_give_tables(classifier, model, tmp_path):
    rows = [row | {"text": "<b>" + row["text"]} for row in tiny.reviews(30, 2)]
    seeds = tlkit.finetune(
        "classify", model=model(), train=rows, dev=tiny.reviews(20, 1), seeds=2, max_steps=1, out=tmp_path / "a"
    )
    results = {
        "accuracy": [classifier, seeds, tlkit.evaluate(model=classifier, data=rows)],
        "label": [tlkit.predict(model=classifier, data=rows), tlkit.load(classifier).predict(rows)],
        "verdict": [tlkit.compare(classifier, seeds)],
        "message": [tlkit.check("classify", train=rows * 2)],
        "features": [tlkit.extract(model=classifier, data=rows, out=tmp_path / "b")],
    }
    for column, result in ((column, result) for column, several in results.items() for result in several):
        assert len(repr(result).replace(str(tmp_path.parent), "")) < 200 and column in result.to_pandas()
        assert "<table>" in result._repr_html_() and "<b>" not in result._repr_html_()
        if isinstance(result, dict | list):
            assert yaml.safe_load(yaml.safe_dump(result)) == json.loads(json.dumps(result)) == eval(str(result))
    frame = seeds.to_pandas().query("split == 'dev'")
    assert frame.run.tolist() == ["seed-1", "seed-2"] and frame.accuracy.mean() == seeds.metrics["dev"]["accuracy"]


@pytest.mark.parametrize("seeds", [None, 2])
def test_a_card_carries_its_scores_as_the_hubs_metadata(model, tmp_path, seeds):
    data = {"train": tiny.reviews(20), "test": tiny.write_jsonl(tmp_path / "held: out.jsonl", tiny.reviews(6, 1))}
    run = tlkit.finetune("classify", model=model(), **data, seeds=seeds, max_steps=1, out=tmp_path / "run")
    results = ModelCard.load(run.path / "README.md").data.eval_results
    (f1,) = (x for x in results if (x.dataset_split, x.metric_type) == ("test", "f1"))
    assert (f1.dataset_name, f1.task_type, f1.metric_name) == ("held: out.jsonl", "text-classification", "f1 of good")
    assert all(x.metric_value == pytest.approx(run.metrics[x.dataset_split][x.metric_type], abs=1e-6) for x in results)


def test_callbacks_see_each_step_and_each_score_and_change_nothing(model, tmp_path):
    flags, events = {"model": model(), "train": tiny.reviews(32), "dev": tiny.reviews(6, 1), "epochs": 2}, []
    with parts.recording() as steps:
        run = tlkit.finetune("classify", **flags, callbacks=events.append, out=tmp_path / "a")
    assert [(x.kind, x.step) for x in events] == [
        ("step", 1),
        ("step", 2),
        ("dev", 2),
        ("step", 3),
        ("step", 4),
        ("dev", 4),
    ]
    assert [x.loss for x in events if x.kind == "step"] == [step["loss"] for step in steps]
    assert [x.scores["macro_f1"] for x in events[2::3]] == [x["dev"]["macro_f1"] for x in parts.record(run)["history"]]
    assert parts.weights(run).equal(parts.weights(tlkit.finetune("classify", **flags, out=tmp_path / "b")))


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.slow
def test_a_callback_can_stop_the_run(model, tmp_path, processes):
    flags = {"model": model(), "train": tiny.reviews(40), "max_steps": 100, "device": "cpu", "processes": processes}
    run = tlkit.pretrain(**flags, callbacks=[lambda event: event.step == 4 and event.stop()], out=tmp_path)
    assert parts.record(run)["steps"] == parts.record(run)["history"][-1]["step"] == 4
    assert "a callback stopped training after step 4" in (run.path / "README.md").read_text()


@pytest.mark.slow
def test_a_comparison_as_markdown_csv_and_latex(classifier, model, tmp_path):
    other = tlkit.finetune(
        "classify", model=model(), train=tiny.reviews(9), dev=tiny.reviews(20, 1), out=tmp_path / "=a_&|b"
    )
    for ending in ("md", "csv", "tex"):
        result = tlkit.compare(classifier, other, out=tmp_path / f"c.{ending}")
    system = result["systems"][1]
    with (tmp_path / "c.csv").open(encoding="utf-8-sig") as file:
        row = list(csv.DictReader(file))[1]
    assert (row["name"], float(row["low"]), row["verdict"]) == ("'=a_&|b", system["interval"][0], system["verdict"])
    assert rf"| =a\_&amp;\|b | 1 | {system['mean']:.2f} |" in (tmp_path / "c.md").read_text()
    assert rf"=a\_\&\textbar{{}}b & 1 & {system['mean']:.2f} &" in (tmp_path / "c.tex").read_text()


def test_check_imports_no_torch(tmp_path):
    train = tiny.write_conll(tmp_path / "a.txt", tiny.tagged(9))
    command = [sys.executable, "-X", "importtime", "-m", "tlkit", "check", "ner", "--train", train]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[1])
    assert "examples" in done.stdout and not {"torch", "transformers", "scipy"} & set(done.stderr.split())
