import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import tlkit
from tests import tiny

LABELS = ("bad", "dull", "good")


def noisy(count, seed):
    """Every fourth text lacks the word that gives its label."""
    rows = tiny.reviews(count, seed, LABELS)
    return [row | {"text": row["text"].rsplit(" ", 1)[0]} if at % 4 == 0 else row for at, row in enumerate(rows)]


def test_the_baselines_are_those_of_scikit_learn_and_a_weaker_model_is_told_so(model, tmp_path, capsys):
    train, dev, test = noisy(91, 0), noisy(60, 1), noisy(45, 2)
    run = tlkit.finetune(
        "classify", model=model(), train=train, dev=dev, test=test, few_shot=True, max_steps=1, out=tmp_path
    )
    peer = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+"),
        OneVsRestClassifier(LogisticRegression(C=10, class_weight="balanced", solver="liblinear")),
    ).fit([row["text"] for row in train], [row["label"] for row in train])
    for name, rows in (("dev", dev), ("test", test)):
        expected = accuracy_score([row["label"] for row in rows], peer.predict([row["text"] for row in rows]))
        baselines = run.metrics["baselines"][name]
        assert baselines["tfidf"]["accuracy"] == pytest.approx(expected) and 0.6 < expected < 1
        assert baselines["majority"]["accuracy"] == pytest.approx(1 / 3)
    for text in (capsys.readouterr().err, *((tmp_path / name).read_text() for name in ("README.md", "report.html"))):
        assert "does not beat logistic regression on TF-IDF" in text
    assert "test, TF-IDF baseline" in (tmp_path / "README.md").read_text()


@pytest.mark.slow
def test_a_model_that_beats_the_baseline_gets_no_warning(model, tmp_path, capsys):
    """TF-IDF ignores case, and the model does not."""
    rows = [{"text": f"{word} {name}", "label": at} for word in tiny.FILLER for at, name in enumerate(["Ana", "ANA"])]
    tlkit.finetune("classify", model=model(), train=rows[:20], dev=rows[20:], out=tmp_path)
    assert "does not beat" not in capsys.readouterr().err + (tmp_path / "README.md").read_text()


def test_several_labels_have_the_baseline_too(model, tmp_path):
    def rows(seed):
        pairs = zip(tiny.reviews(60, seed), tiny.reviews(60, seed, tiny.PLACES[:3]), strict=True)
        return [{"text": f"{a['text']} {b['text']}", "labels": [a["label"], b["label"]]} for a, b in pairs]

    run = tlkit.finetune("classify", model=model(), train=rows(0), dev=rows(1), max_steps=1, out=tmp_path)
    assert run.metrics["baselines"]["dev"]["tfidf"]["micro_f1"] > 0.8
