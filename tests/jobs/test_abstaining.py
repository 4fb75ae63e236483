import shutil

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score, matthews_corrcoef, roc_auc_score
from transformers import AutoModel, AutoTokenizer

import tlkit
from tests import tiny
from tlkit.data.examples import Example
from tlkit.features.scope import SCOPE, SHRINKAGE, Scope
from tlkit.metrics.abstention import threshold_for_coverage, threshold_for_precision

OUTSIDE = [f"{a} {b} {a} {word}" for a in tiny.PEOPLE for b in tiny.PLACES for word in ("good", "bad")]
ROWS = tiny.reviews(40, 5)


@pytest.fixture(scope="module")
def run(embedder, tmp_path_factory):
    flags = {"few_shot": True, "refit": True, "max_steps": 4, "out": tmp_path_factory.mktemp("run")}
    return tlkit.finetune("classify", model=embedder, train=tiny.reviews(80), **flags)


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "albert", "xlnet"])
def test_a_texts_vector_is_the_mean_of_transformers_hidden_states(model, family):
    folder, texts = model(family, "AutoModelForSequenceClassification", ("a", "b")), ["we met Ana today", "good"]
    encoder, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    predictor = tlkit.load(folder)
    batch = predictor.network.collate([x[0] for x in predictor.task.encode(list(map(Example, texts)), training=False)])
    with torch.no_grad():
        outputs, vectors = predictor.network.with_vectors(batch)
        assert torch.allclose(outputs, predictor.network(batch), atol=1e-5)
        for text, vector in zip(texts, vectors, strict=True):
            states = torch.cat(
                encoder(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[1:]
            )
            assert torch.allclose(vector, (states / states.norm(dim=-1, keepdim=True)).mean((0, 1)), atol=1e-5)


def test_the_distance_is_mahalanobiss_with_a_shrunk_covariance():
    random, classes = np.random.default_rng(0), np.arange(90) % 3
    train, new = random.normal(size=(2, 90, 6)) * np.arange(1, 7) + classes[:, None]
    rows, asked = ((x - train.mean(0)) / np.linalg.norm(x - train.mean(0), axis=1, keepdims=True) for x in (train, new))
    means = np.array([rows[classes == x].mean(0) for x in range(3)])
    covariance = np.cov((rows - means[classes]).T)
    added = SHRINKAGE * np.trace(covariance) / 6
    expected = cdist(asked, means, "mahalanobis", VI=np.linalg.inv(covariance / added + np.eye(6))).min(1) ** 2
    assert np.exp(Scope.of(train, classes).distances(new)) == pytest.approx(expected, rel=1e-4)


def test_thresholds_are_short_and_reach_what_is_wanted():
    values = np.array([0.99991, 0.99987, 0.8, 0.8, 0.7512, *[0.75] * 10, 0.3, 0.2, 0.1, 0.1, 0.05])
    assert [threshold_for_coverage(values, x) for x in (0.05, 0.15, 0.25, 1)] == [0.9999, 0.8, 0.751, 0.05]
    is_right = np.array([True] * 14 + [False, True, False, False, False, False])
    assert [threshold_for_precision(values, is_right, x) for x in (0.75, 0.9, 1)] == [0.05, 0.3, None]


def test_texts_unlike_the_training_texts_have_a_lower_confidence_though_their_score_is_high(run):
    found = tlkit.load(run, min_score=0).predict([*(row["text"] for row in ROWS), *OUTSIDE])
    is_inside = np.arange(len(found)) < len(ROWS)
    by_confidence, by_score = (roc_auc_score(is_inside, [x[name] for x in found]) for name in ("confidence", "score"))
    assert by_confidence > max(0.95, by_score) and all(x["confidence"] <= x["score"] for x in found)
    assert found[0]["score"] == pytest.approx(tlkit.load(run).predict([ROWS[0]["text"]])[0]["score"], abs=1e-5)
    scores = tlkit.evaluate(model=run, data=ROWS, out_of_scope=[{"text": x} for x in OUTSIDE])
    assert scores["out_of_scope_auroc"] == pytest.approx(by_confidence) and 0.95 <= scores["coverage"] < 1


def test_evaluate_scores_what_predict_answers_and_writes_the_report(run, tmp_path):
    rows = [row | {"label": "good"} if at % 7 == 0 else row for at, row in enumerate(ROWS)]
    (outside := tmp_path / "outside.txt").write_text("\n".join(OUTSIDE))
    least = float(np.median([x["confidence"] for x in tlkit.predict(model=run, data=rows, min_score=0)])) + 1e-5
    scores = tlkit.evaluate(model=run, data=rows, min_score=least, out_of_scope=outside, out=tmp_path / "scored")
    given, refused = (
        [x["label"] or "" for x in tlkit.predict(model=run, data=x, min_score=least)] for x in (rows, outside)
    )
    gold = [row["label"] for row in rows]
    right = np.equal(given, gold).sum()
    assert scores["coverage"] == 1 - given.count("") / 40 == 0.5 and scores["accuracy"] == right / 40
    assert scores["answered_accuracy"] == right / 20 and scores["out_of_scope_recall"] == refused.count("") / 32
    assert scores["macro_f1"] == pytest.approx(f1_score(gold, given, labels=["bad", "good"], average="macro"))
    assert scores["matthews"] == pytest.approx(matthews_corrcoef(gold, given))
    assert {"coverage", "accuracy", "out_of_scope_recall"} <= scores["intervals"].keys()
    page = (tmp_path / "scored/report.html").read_text()
    assert all(x in page for x in ("out-of-scope rows refused", "Confusions on dev", "(no answer)"))
    both = [outside, shutil.copy(outside, tmp_path / "more.txt")]
    scores = tlkit.evaluate(model=run, data=rows, min_score=1, out_of_scope=both, out=tmp_path / "none")
    assert (scores["coverage"], scores["out_of_scope_examples"]) == (0, 64)


def test_a_model_with_no_scope_abstains_by_its_score_and_a_lost_file_is_named(run, model, tagger, tmp_path):
    foreign = model("bert", "AutoModelForSequenceClassification", ("bad", "good"))
    assert "confidence" not in tlkit.load(foreign, min_score=0.5).predict(["good"])[0]
    assert tlkit.evaluate(model=foreign, data=ROWS, min_score=0.5)["coverage"] == 1
    with pytest.raises(tlkit.TlkitError, match="one class for each text"):
        tlkit.evaluate(model=tagger, data=tiny.tagged(3), out_of_scope=ROWS)
    (shutil.copytree(run, tmp_path / "run") / SCOPE).unlink()
    with pytest.raises(tlkit.TlkitError, match="--abstain-by score"):
        tlkit.load(tmp_path / "run", min_score=0.5).predict(["good"])


@pytest.mark.slow
def test_an_export_abstains_and_explains_as_its_run_does_and_its_graph_has_one_output(run, tmp_path):
    import onnxruntime

    tlkit.export(model=run, out=tmp_path)
    assert len(onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()) == 1
    texts, flags = (
        [ROWS[0]["text"], OUTSIDE[0], "we met " * 60 + "bad"],
        {"min_score": 0.5, "explain": True, "train": ROWS},
    )
    for found, expected in zip(*(tlkit.load(x, **flags).predict(texts) for x in (tmp_path, run)), strict=True):
        assert (found["label"], found["nearest"][0]["text"]) == (expected["label"], expected["nearest"][0]["text"])
        numbers = [[x["confidence"], *(word["weight"] for word in x["explanation"])] for x in (found, expected)]
        assert numbers[0] == pytest.approx(numbers[1], abs=2e-3)


@pytest.mark.slow
def test_a_classifier_that_pools_by_the_mean_exports_in_int8(run, tmp_path):
    tlkit.export(model=run, out=tmp_path, int8=True)
    found = tlkit.load(tmp_path, min_score=0.5).predict([ROWS[0]["text"], OUTSIDE[0]])
    assert [x["label"] for x in found] == [ROWS[0]["label"], None]
