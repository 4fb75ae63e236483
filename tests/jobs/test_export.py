import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import transformers
from scipy.special import softmax

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.models.onnx.exported import OnnxNetwork

pytestmark = pytest.mark.slow

TEXTS = ["Ana left Oslo then we met Omar very good", "very bad", "the film was good"]


def run_onnx(folder):
    """With neither tlkit nor the original model."""
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="np")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return session.run(None, {entry.name: inputs[entry.name] for entry in session.get_inputs()})[0]


def flat(value):
    if isinstance(value, dict | list):
        return [x for part in (value.items() if isinstance(value, dict) else value) for x in flat(part)]
    return flat(list(value)) if isinstance(value, tuple) else [value]


def nearly(value, **tolerance):
    return [pytest.approx(x, **tolerance) if isinstance(x, float) else x for x in flat(value)]


def assert_same(run, export, inputs, **flags):
    found, expected = (tlkit.load(model, **flags).predict(inputs) for model in (export, run))
    assert flat(found) == nearly(expected, rel=1e-3, abs=1e-5)


WITHOUT_TORCH = """
import json, sys, tlkit
folder, data, text = sys.argv[1:]
scores = tlkit.evaluate(model=folder, data=data, out=f"{folder}-scores")
tlkit.predict(model=folder, data=data, out=f"{folder}.csv")
print(json.dumps([scores["f1"], tlkit.load(folder).predict([text])]))
assert not {"torch", "transformers"} & set(sys.modules)
"""


def test_a_tagger_gives_its_runs_entities_on_a_long_text_without_torch(tagger, tmp_path):
    tlkit.export(model=tagger, out=tmp_path / "onnx")
    data = tiny.write_conll(tmp_path / "dev.conll", tiny.tagged(20, seed=1))
    text = ". ".join(" ".join(row["tokens"]) for row in tiny.tagged(30, seed=2, longest=40))
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path / "onnx", data, text]
    f1, predictions = json.loads(subprocess.check_output(command))
    assert f1 == tagger.metrics["dev"]["f1"] and len(predictions[0]["entities"]) > 100
    assert flat(predictions) == nearly(tlkit.load(tagger).predict([text]), rel=1e-4)


@pytest.mark.parametrize(
    ("task", "rows", "family"),
    [
        ("regress", tiny.rated(12), "bert"),
        ("classify", [row | {"label": [row["label"], "all"]} for row in tiny.reviews(12)], "roberta"),
        ("spans", tiny.nested(12, longest=20), "distilbert"),
        ("qa", tiny.questions(12, longest=40, unanswerable=0.3), "bert"),
        ("choice", tiny.choices(12), "bert"),
    ],
)
def test_each_task_predicts_from_its_export_as_from_its_run(model, tmp_path, task, rows, family):
    folder = model(family, num_hidden_layers=1)
    flags = {"max_length": 16, "max_steps": 20, "learning_rate": 0.01}
    run = tlkit.finetune(task, model=folder, train=rows, dev=rows, **flags, out=tmp_path / "run")
    tlkit.export(model=run, out=tmp_path / "onnx")
    assert_same(run, tmp_path / "onnx", rows)


@pytest.mark.parametrize(
    ("task", "families", "flags"),
    [
        ("classify", ["bert", "roberta"], {"features": "sum:0,1", "sentence_pool": "max"}),
        ("ner", ["bert"], {"features": "weighted:all", "head": "bilstm", "hidden_size": 8, "control": "none"}),
    ],
)
def test_a_probe_that_is_no_one_graph_predicts_from_its_export(model, tmp_path, task, families, flags):
    rows = tiny.reviews(20) if task == "classify" else tiny.tagged(20)
    models = [model(family, num_hidden_layers=1) for family in families]
    flags |= {"stack": True} if len(models) > 1 else {"epochs": 8, "learning_rate": 0.05}
    run = tlkit.probe(task, model=models, train=rows, dev=rows, **flags, max_length=8, out=tmp_path / "run")
    tlkit.export(model=run, out=tmp_path / "onnx")
    assert_same(run, tmp_path / "onnx", TEXTS)


def test_a_classifier_gives_the_same_probabilities_and_prints_the_difference(classifier, tmp_path, capsys):
    main(["export", "--model", str(classifier.path), "--format", "onnx", "--out", str(tmp_path)])
    meta, printed = json.loads((tmp_path / "export.json").read_text()), capsys.readouterr().out
    assert meta["check"]["largest_difference"] < 1e-4 and f"{meta['check']['largest_difference']:.4g}" in printed
    for row, expected in zip(softmax(run_onnx(tmp_path), 1), tlkit.load(classifier).predict(TEXTS), strict=True):
        assert (meta["labels"][row.argmax()], row.max()) == (
            expected["label"],
            pytest.approx(expected["score"], rel=1e-4),
        )
    assert_same(classifier, tmp_path, [*TEXTS, "very good " * 400], top_k=2)
    with pytest.raises(TlkitError, match="is no export of sentence vectors"):
        tlkit.Embedder(tmp_path)
    with pytest.raises(TlkitError, match="exported in fp32"):
        tlkit.load(tmp_path, precision="int8")
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
    with pytest.raises(TlkitError, match="finished result"):
        tlkit.export(model=classifier, out=tmp_path)


@pytest.mark.parametrize(
    ("task", "flags"),
    [("classify", {"features": "weighted:all"}), ("ner", {"features": "concat:0,2", "control": "none"})],
)
def test_a_probe_gives_the_same_probabilities(model, tmp_path, task, flags):
    rows = tiny.reviews(40) if task == "classify" else tiny.tagged(40)
    run = tlkit.probe(
        task, model=model(num_hidden_layers=2), train=rows, **flags, dtype="float32", out=tmp_path / "run"
    )
    meta, predictor = tlkit.export(model=run, out=tmp_path / "onnx"), tlkit.load(run)
    probabilities = softmax(run_onnx(tmp_path / "onnx"), -1)
    assert_same(run, tmp_path / "onnx", TEXTS, max_length=6)
    if task == "classify":
        assert probabilities.max(1) == pytest.approx([x["score"] for x in predictor.predict(TEXTS)], rel=1e-4)
    else:
        tags = [meta["labels"][at] for at in probabilities[0, 1:-1].argmax(1)]
        assert tags == predictor.predict([TEXTS[0].split()])[0]["tags"] and "B-PER" in tags


def test_a_tagger_in_int8_holds_bytes_and_gives_the_same_tags(tagger, tmp_path):
    meta = tlkit.export(model=tagger, out=tmp_path, int8=True, text=TEXTS)
    stored = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert sum(len(x.raw_data) for x in stored if x.data_type == onnx.TensorProto.INT8) == 4 * 32 * (4 * 32 + 2 * 64)
    assert meta["check"]["same_top_label"] > 0.95 and meta["check"]["largest_difference"] > 1e-4
    tags = [meta["labels"][index] for index in run_onnx(tmp_path)[0, 1:-1].argmax(1)]
    assert tags == tlkit.load(tagger).predict([TEXTS[0].split()])[0]["tags"]
    quick = tlkit.load(tmp_path)
    assert flat(quick.predict(TEXTS)[:1]) == nearly(quick.predict(TEXTS[:1]), rel=1e-4)


@pytest.mark.parametrize(("family", "combine"), [("roberta", "sum"), ("modernbert", "concat")])
def test_a_feature_extractor_gives_the_embedders_vectors(model, tmp_path, family, combine):
    folder = model(family, num_hidden_layers=2)
    tlkit.export(model=folder, out=tmp_path, layers="0,-1", combine=combine)
    expected = tlkit.Embedder(folder, layers="0,-1", combine=combine).tokens(TEXTS)
    for found, vectors in zip(run_onnx(tmp_path), expected, strict=True):
        np.testing.assert_allclose(found[1 : len(vectors) + 1], vectors, atol=1e-4)


def test_an_export_that_differs_is_not_kept(model, tmp_path, monkeypatch):
    run = OnnxNetwork.run
    monkeypatch.setattr(OnnxNetwork, "run", lambda network, batch: run(network, batch) + 0.1)
    folder = model("distilbert", "AutoModelForSequenceClassification", tuple(tiny.PLACES), num_hidden_layers=1)
    with pytest.raises(TlkitError, match=r"differs from the original by 0\.1"):
        tlkit.export(model=folder, out=tmp_path / "onnx")
    assert not (tmp_path / "onnx").exists()
