"""Classifying from the words of --labels, beside transformers' pipeline and sentence-transformers."""

import numpy as np
import pytest
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError

LABELS = ["bad", "dull", "good"]
TEXTS = ["bad", "Ana left Oslo then we met Omar in Lima today very good", "the film was dull"]
NLI = ("contradiction", "neutral", "entailment")


@pytest.fixture
def nli(model):
    return model("bert", "AutoModelForSequenceClassification", NLI)


def scores(prediction):
    return prediction.get("scores") or {x["label"]: x["score"] for x in prediction["top"]}


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("family", ["bert", "bart"])
def test_entailment_gives_the_scores_of_the_pipeline(tmp_path, family, several):
    names = {"id2label": dict(enumerate(NLI)), "label2id": {name: at for at, name in enumerate(NLI)}}
    folder = tiny.save_model(tmp_path, family, "AutoModelForSequenceClassification", **names)
    pipeline = transformers.pipeline("zero-shot-classification", model=folder, device="cpu")
    found = tlkit.load(folder, labels=LABELS, multi_label=several, top_k=3).predict(TEXTS)
    for prediction, expected in zip(found, pipeline(TEXTS, LABELS, multi_label=several), strict=True):
        assert scores(prediction) == pytest.approx(
            dict(zip(expected["labels"], expected["scores"], strict=True)), abs=1e-5
        )


def test_an_embedder_ranks_the_classes_by_their_cosines(embedder):
    from sentence_transformers import SentenceTransformer

    peer = SentenceTransformer(embedder, device="cpu", local_files_only=True)
    cosines = peer.similarity(peer.encode(TEXTS), peer.encode([f"very {x}" for x in LABELS])).numpy()
    found = tlkit.load(embedder, labels=LABELS, template="very {}", top_k=3).predict(TEXTS)
    for prediction, row in zip(found, cosines, strict=True):
        assert [x["label"] for x in prediction["top"]] == [LABELS[at] for at in np.argsort(-row)]
        assert sum(scores(prediction).values()) == pytest.approx(1)


def test_descriptions_stand_for_the_names_and_evaluate_scores_what_predict_gives(embedder, tmp_path):
    rows = [row | {"label": LABELS.index(row["label"])} for row in tiny.reviews(30, 0, LABELS)]
    flags = {"model": embedder, "labels": {2: "good", 0: "bad", 1: "dull"}, "data": rows}
    right = np.mean([x["label"] == str(row["label"]) for x, row in zip(tlkit.predict(**flags), rows, strict=True)])
    assert tlkit.evaluate(**flags, out=tmp_path)["accuracy"] == pytest.approx(right)
    assert right > 0.8


def test_an_answer_depends_on_no_other_row_and_a_long_text_is_read_whole(embedder, nli):
    long = "the " * 40 + "good " * 60
    for folder in (embedder, nli):
        predictor = tlkit.load(folder, labels=LABELS, max_length=48)
        together = predictor.predict([long, "", *TEXTS])
        assert together[2]["score"] == pytest.approx(predictor.predict(TEXTS[:1])[0]["score"], abs=1e-4)
        assert "truncated" not in together[0]
    assert tlkit.load(embedder, labels=LABELS, max_length=48).predict([long])[0]["label"] == "good"


def test_several_labels_each_have_a_score_of_their_own(embedder):
    (found,) = tlkit.load(embedder, labels=["good", "bad", "Oslo"], multi_label=True).predict(["good Oslo"])
    assert sorted(found["labels"][:2]) == ["Oslo", "good"] and sum(found["scores"].values()) > 1.5
    assert found["labels"] == [x for x in sorted(scores(found), key=scores(found).get)[::-1] if scores(found)[x] >= 0.5]
    assert tlkit.load(embedder, labels=["good"], multi_label=True).predict(["good"])[0]["labels"] == ["good"]


def test_what_can_not_classify_so_is_refused(model, embedder, classifier):
    for flags, message in [
        ({"model": model(), "labels": LABELS}, "needs a sentence embedder or an NLI model"),
        ({"model": classifier, "labels": LABELS}, "has labels of its own"),
        ({"model": model("t5"), "labels": LABELS}, "needs a --prompt"),
        ({"model": embedder, "labels": ["0", "1"]}, "NAME=DESCRIPTION"),
        ({"model": embedder, "labels": LABELS, "template": "it"}, "needs {}"),
        ({"model": classifier, "multi_label": True}, "go with --labels"),
        ({"model": embedder, "labels": LABELS, "pair": "we"}, "reads single texts"),
        ({}, "--model is required"),
    ]:
        with pytest.raises(TlkitError, match=message):
            tlkit.predict(text="good", **flags)
