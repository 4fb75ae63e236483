"""Static students: a table of token vectors with no layers."""

import numpy as np
import pytest
import transformers
from scipy.spatial.distance import pdist
from sentence_transformers import SentenceTransformer

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.training.embedding.teacher import turned_toward

TEXTS = [row["text"] for row in tiny.reviews(12, seed=5)]
POOL = [{"text": row["text"]} for row in tiny.reviews(200, seed=2)]
FLAGS = {"static": True, "train": tiny.reviews(8, seed=3), "dev": tiny.reviews(40, seed=4), "unlabelled": POOL}


@pytest.fixture(scope="module")
def student(model, classifier, tmp_path_factory):
    out = tmp_path_factory.mktemp("static")
    return tlkit.finetune("classify", model=model(), teacher=classifier, **FLAGS, epochs=8, out=out)


@pytest.fixture(scope="module")
def static_embedder(embedder, tmp_path_factory):
    out = tmp_path_factory.mktemp("static")
    return tlkit.finetune("embed", teacher=embedder, static=True, corpus=tiny.documents(60), dev="none", out=out)


def test_a_static_classifier_learns_from_its_teacher_and_answers_alike_in_transformers(student):
    assert student.metrics["dev"]["accuracy"] > 0.9
    assert not any(".layers." in name for name in parts.tensors(student))
    assert "| student: static, from " in (student.path / "README.md").read_text()
    ours, theirs = tlkit.load(student).predict(TEXTS), transformers.pipeline("text-classification", str(student.path))
    for found, expected in zip(ours, theirs(TEXTS), strict=True):
        assert (found["label"], found["score"]) == (expected["label"], pytest.approx(expected["score"], abs=1e-5))


@pytest.mark.slow
def test_it_reads_a_text_of_any_length_explains_itself_and_can_be_trained_again(student, tmp_path):
    empty, long = tlkit.load(student, explain=True, min_score=0.1).predict(["", "very good " * 400])
    assert 0.5 <= empty["score"] <= 1 and long["label"] == "good" and long["explanation"] and "truncated" not in long
    again = tlkit.finetune("classify", model=student, train=tiny.reviews(200, seed=9), out=tmp_path)
    assert again.metrics["dev"]["accuracy"] > 0.9


@pytest.mark.slow
def test_a_stopped_run_goes_on_to_the_same_model(model, classifier, student, tmp_path):
    flags = {"model": model(), "teacher": classifier, **FLAGS, "epochs": 8, "out": tmp_path}
    with parts.stopping(30):
        tlkit.finetune("classify", **flags)
    assert parts.weights(tlkit.finetune("classify", **flags)).equal(parts.weights(student))


def test_a_static_embedder_has_its_teachers_cosines_and_opens_in_sentence_transformers(static_embedder, embedder):
    texts = [row["text"] for row in tiny.documents(30, seed=1)]
    vectors, taught = tlkit.Embedder(static_embedder).sentences(texts), SentenceTransformer(str(embedder)).encode(texts)
    assert np.corrcoef(pdist(vectors, "cosine"), pdist(taught, "cosine"))[0, 1] > 0.7
    np.testing.assert_allclose(vectors, SentenceTransformer(str(static_embedder.path)).encode(texts), atol=1e-5)


def test_an_embedder_with_layers_can_be_a_student_too(model, embedder, tmp_path):
    run = tlkit.finetune("embed", model=model(), teacher=embedder, corpus=tiny.documents(60), max_steps=4, out=tmp_path)
    assert "Beside the teacher" in (run.path / "README.md").read_text()


@pytest.mark.parametrize("width", [4, 8, 12])
def test_a_teachers_vectors_keep_their_cosines_in_any_width_that_holds_them(width):
    random = np.random.default_rng(0)
    teachers = random.normal(size=(30, 4)) @ random.normal(size=(4, 8))
    turned = turned_toward(teachers, random.normal(size=(30, width)))
    assert turned.shape == (30, width)
    np.testing.assert_allclose(pdist(turned, "cosine"), pdist(teachers, "cosine"), atol=1e-5)


@pytest.mark.slow
def test_their_exports_answer_alike(student, static_embedder, tmp_path):
    tlkit.export(model=student, out=tmp_path / "classifier")
    found, expected = (
        [x["score"] for x in tlkit.load(one).predict(TEXTS)] for one in (tmp_path / "classifier", student)
    )
    assert found == pytest.approx(expected, abs=1e-5)
    tlkit.export(model=static_embedder, out=tmp_path / "embedder")
    vectors = (tlkit.Embedder(one).sentences(TEXTS) for one in (tmp_path / "embedder", static_embedder))
    np.testing.assert_allclose(*vectors, atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"lora_rank": 2}, "--lora-rank needs layers"),
        ({"unlabelled": POOL}, "through a --teacher"),
        ({"train": parts.ROWS["classify"]}, "can't tell how two texts relate"),
    ],
)
def test_what_needs_layers_is_refused(model, tmp_path, flags, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.finetune("classify", model=model(), static=True, **{"train": tiny.reviews(20)} | flags, out=tmp_path)


def test_a_static_model_tags_no_words_and_teaches_no_embedder(student, embedder, tmp_path):
    with pytest.raises(TlkitError, match="is a static model"):
        tlkit.finetune("ner", model=student, train=tiny.tagged(20), out=tmp_path)
    with pytest.raises(TlkitError, match="Name an embedder"):
        tlkit.finetune("embed", model=embedder, teacher=student, corpus=tiny.documents(20), out=tmp_path)
