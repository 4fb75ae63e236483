import json

import numpy as np
import onnxruntime
import pytest
import transformers
from scipy.special import softmax

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.jobs import export

TEXTS = ["Ana left Oslo then we met Omar very good", "very bad", "the film was good"]


def run_onnx(folder):
    """With neither tlkit nor the original model."""
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="np")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return session.run(None, {entry.name: inputs[entry.name] for entry in session.get_inputs()})[0]


def test_a_classifier_gives_the_same_probabilities_and_prints_the_difference(classifier, tmp_path, capsys):
    main(["export", "--model", str(classifier.path), "--format", "onnx", "--out", str(tmp_path)])
    meta, printed = json.loads((tmp_path / "export.json").read_text()), capsys.readouterr().out
    assert meta["check"]["largest_difference"] < 1e-4 and f"{meta['check']['largest_difference']:.4g}" in printed
    for row, expected in zip(softmax(run_onnx(tmp_path), 1), tlkit.load(classifier).predict(TEXTS), strict=True):
        assert (meta["labels"][row.argmax()], row.max()) == (
            expected["label"],
            pytest.approx(expected["score"], rel=1e-4),
        )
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
    if task == "classify":
        assert probabilities.max(1) == pytest.approx([x["score"] for x in predictor.predict(TEXTS)], rel=1e-4)
    else:
        tags = [meta["labels"][at] for at in probabilities[0, 1:-1].argmax(1)]
        assert tags == predictor.predict([TEXTS[0].split()])[0]["tags"] and "B-PER" in tags


def test_a_tagger_in_int8_is_smaller_and_gives_the_same_tags(tagger, tmp_path):
    meta = tlkit.export(model=tagger, out=tmp_path, int8=True, text=TEXTS)
    assert meta["bytes"] < (tagger.path / "model.safetensors").stat().st_size
    assert meta["check"]["same_top_label"] > 0.95 and meta["check"]["largest_difference"] > 1e-4
    tags = [meta["labels"][index] for index in run_onnx(tmp_path)[0, 1:-1].argmax(1)]
    assert tags == tlkit.load(tagger).predict([TEXTS[0].split()])[0]["tags"]


@pytest.mark.parametrize(("family", "combine"), [("roberta", "sum"), ("modernbert", "concat")])
def test_a_feature_extractor_gives_the_embedders_vectors(model, tmp_path, family, combine):
    folder = model(family, num_hidden_layers=2)
    tlkit.export(model=folder, out=tmp_path, layers="0,-1", combine=combine)
    expected = tlkit.Embedder(folder, layers="0,-1", combine=combine).tokens(TEXTS)
    for found, vectors in zip(run_onnx(tmp_path), expected, strict=True):
        np.testing.assert_allclose(found[1 : len(vectors) + 1], vectors, atol=1e-4)


def test_an_export_that_differs_is_not_kept(model, tmp_path, monkeypatch):
    runner = export.onnx_runner
    monkeypatch.setattr(export, "onnx_runner", lambda path: lambda batch: runner(path)(batch) + 0.1)
    folder = model("distilbert", "AutoModelForSequenceClassification", tuple(tiny.PLACES), num_hidden_layers=1)
    with pytest.raises(TlkitError, match=r"differs from the original by 0\.1"):
        tlkit.export(model=folder, out=tmp_path / "onnx")
    assert not (tmp_path / "onnx").exists()
