import json
import shutil

import numpy as np
import pytest
import torch

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.data.examples import Example
from tlkit.tasks import Classify

QUICK = {"learning_rate": 5e-3, "epochs": 4}


def record(run):
    return json.loads((run.path / "tlkit.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("raw", [True, False])
def test_a_student_with_another_tokenizer_learns_names_that_only_the_teacher_knows(model, tagger, tmp_path, raw):
    train = [{"tokens": ["Ana", "left", "Oslo"], "ner_tags": ["B-per", "O", "B-loc"]}]
    dev, words = tiny.tagged(20, seed=1), [row["tokens"] for row in tiny.tagged(300, seed=5)]
    dev = [row | {"ner_tags": [tag[:2] + tag[2:].lower() for tag in row["ner_tags"]]} for row in dev]
    text = [{"text": " ".join(x)} if raw else {"tokens": x} for x in [*words, [*dev[0]["tokens"], "!"]]]
    student = model("roberta", num_hidden_layers=1)
    run = tlkit.finetune(
        "ner", model=student, train=train, dev=dev, teacher=tagger, unlabelled=text, **QUICK, out=tmp_path
    )
    assert run.metrics["dev"]["f1"] > 0.9 and "unseen" not in run.metrics["dev"]
    stored = record(run)
    assert stored["labels"] == ["O", "B-loc", "I-loc", "B-per", "I-per"]
    teacher, own = stored["distillation"].values()
    assert teacher["scores"]["dev"]["f1"] == tagger.metrics["dev"]["f1"]
    assert own["scores"]["dev"]["f1"] == run.metrics["dev"]["f1"] and own["bytes"] < teacher["bytes"]
    assert "## Beside the teacher" in (tmp_path / "README.md").read_text()


def test_a_classifier_learns_its_teachers_probabilities():
    task = Classify(None, ["bad", "good"])
    task._has_soft_targets = True
    top = [{"label": "POS", "score": 0.75}, {"label": "NEG", "score": 0.25}]
    label = Classify.taught(Example("a"), {"label": "POS", "top": top}, {"POS": "good", "NEG": "bad"}).label
    targets = torch.from_numpy(np.concatenate([task.target(label), task.target("bad")]))
    losses = task.loss(torch.tensor([[0.4, 0.6], [0.4, 0.6]]).log(), targets)
    assert label == "good" and losses.tolist() == pytest.approx(-np.log([0.4**0.25 * 0.6**0.75, 0.4]))


@pytest.mark.slow
def test_a_stopped_student_goes_on_and_another_text_is_refused(model, classifier, tmp_path):
    text = [{"text": row["text"]} for row in tiny.reviews(200, seed=3)]
    flags = {"model": model("distilbert"), "train": tiny.reviews(2), "dev": tiny.reviews(20, seed=1), **QUICK}
    with parts.stopping(20):
        tlkit.finetune("classify", **flags, teacher=classifier, unlabelled=text, out=tmp_path)
    with pytest.raises(TlkitError, match="the teacher or the unlabelled text changed"):
        tlkit.finetune("classify", **flags, teacher=classifier, unlabelled=text[:100], out=tmp_path)
    run = tlkit.finetune("classify", **flags, teacher=classifier, unlabelled=text, out=tmp_path)
    assert run.metrics["dev"]["accuracy"] > 0.9 and tlkit.load(run).predict(["very bad"])[0]["label"] == "bad"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "make"),
    [
        ("regress", tiny.rated),
        ("spans", tiny.nested),
        ("tag", tiny.tagged),
        ("multilabel", lambda *x: [row | {"label": [row["label"], "all"]} for row in tiny.reviews(*x)]),
    ],
)
def test_other_tasks_train_on_what_their_teacher_predicts(model, tmp_path, task, make):
    flags = {"model": model(num_hidden_layers=1), "dev": make(10, 1), "learning_rate": 0.01, "max_steps": 40}
    flags |= {"label_column": "ner_tags"} if task == "tag" else {}
    teacher = tlkit.finetune(task, **flags, train=make(100), out=tmp_path / "teacher")
    text = [{"text": row.get("text") or " ".join(row["tokens"])} for row in make(100, 2)]
    run = tlkit.finetune(task, **flags, train=make(3, 3), teacher=teacher, unlabelled=text, out=tmp_path / "student")
    score = {"regress": "pearson", "spans": "f1", "tag": "accuracy", "multilabel": "micro_f1"}[task]
    assert run.metrics["dev"][score] > 0.75 and record(run)["data"]["train"]["examples"] > 80


def test_the_teachers_labels_and_the_texts_are_those_that_were_meant(model, classifier, tmp_path):
    foreign = shutil.copytree(classifier.path, tmp_path / "foreign", ignore=shutil.ignore_patterns("tlkit.json"))
    rows = [row | {"label": int(row["label"] == "bad")} for row in tiny.reviews(40)]
    (tmp_path / "text.csv").write_text(
        "subject,body\na,Oslo was very good\nb,Rome was bad\nc,  " + rows[0]["text"].upper() + "!"
    )
    flags = {
        "model": model(),
        "train": rows,
        "dev": "none",
        "teacher": foreign,
        "max_steps": 1,
        "out": tmp_path / "run",
    }
    flags["unlabelled"] = tmp_path / "text.csv"
    with pytest.raises(TlkitError, match=r"--teacher .* do not seem to follow the model's order"):
        tlkit.finetune("classify", **flags)
    run = tlkit.finetune("classify", **flags, teacher_label_map="bad=1,good=0", unlabelled_column="body")
    assert record(run)["labels"] == ["0", "1"] and record(run)["data"]["train"]["examples"] == 42


def test_mistakes_are_named(model, classifier, tmp_path):
    flags = {"model": model(), "train": tiny.reviews(8), "dev": tiny.reviews(4, seed=1), "teacher": classifier}
    for task, changes, cause in [
        ("classify", {}, "--teacher needs --unlabelled"),
        ("classify", {"unlabelled": tiny.reviews(4, seed=1)}, "nothing to teach"),
        ("regress", {"train": tiny.rated(8), "dev": "none", "unlabelled": tiny.rated(4)}, "is for the task classify"),
    ]:
        with pytest.raises(TlkitError, match=cause):
            tlkit.finetune(task, **flags | changes, out=tmp_path)
