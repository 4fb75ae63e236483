"""A run knows the rows that it and its ancestors were trained on."""

import shutil

import numpy as np
import pytest
from sklearn.metrics import f1_score

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.training.lineage import TRAINED_ON

QUICK = {"max_steps": 4, "eval_every": 2, "learning_rate": 3e-3}


def rows(count, labels=("bad", "good"), first=0):
    return [row | {"text": f"{first + at} {row['text']}"} for at, row in enumerate(tiny.reviews(count, first, labels))]


def dev_texts(run):
    return {row["text"] for row in tiny.read_jsonl(run.path / "predictions/dev.jsonl")}


OLD, NEW = rows(200), rows(30, ["dull"], 1000)


@pytest.fixture(scope="module")
def parent(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    return tlkit.finetune(
        "classify", model=model(), train=tiny.write_jsonl(folder / "a.jsonl", OLD), **QUICK, out=folder / "run"
    )


def trained_on(run):
    return {row["text"] for row in OLD} - dev_texts(run)


@pytest.mark.slow
def test_rows_of_any_ancestor_or_of_a_teacher_are_never_held_out(parent, model, tmp_path):
    middle = tlkit.pretrain(model=parent, train=rows(20, first=500), max_steps=1, out=tmp_path / "middle")
    taught = {"model": model(), "teacher": parent, "unlabelled": rows(5, first=900), "train": OLD[::-1]}
    for at, flags in enumerate(
        [{"model": parent}, {"model": middle}, {"model": parent, "folds": 2, "fold": 1}, taught]
    ):
        run = tlkit.finetune("classify", **{"train": NEW + OLD[::-1], **QUICK} | flags, out=tmp_path / str(at))
        held = {row["text"] for path in run.path.rglob("dev.jsonl") for row in tiny.read_jsonl(path)}
        assert len(held) >= 10 and not held & trained_on(parent) and "unseen" not in run.metrics["dev"]


@pytest.mark.slow
def test_a_run_from_before_the_hashes_is_known_by_its_recipe_or_said_to_be_unknown(parent, tmp_path, capsys):
    old = shutil.copytree(parent.path.parent, tmp_path / "old") / "run"
    (old / TRAINED_ON).unlink()
    flags = {"model": old, "train": NEW + OLD[::-1], "overwrite": True, "out": tmp_path / "new", **QUICK}
    assert not dev_texts(tlkit.finetune("classify", **flags)) & trained_on(parent)
    assert "too high" not in capsys.readouterr().err
    (old.parent / "a.jsonl").unlink()
    child = tlkit.finetune("classify", **flags)
    assert "does not say which rows it was trained on" in capsys.readouterr().err
    tlkit.finetune("classify", **flags | {"model": child, "out": tmp_path / "third"})
    assert "whose training rows are not known" in capsys.readouterr().err


@pytest.mark.slow
def test_a_model_that_has_seen_every_row_gets_no_dev_scores_and_no_choice_by_one_class(model, tmp_path, capsys):
    whole = tlkit.finetune("classify", model=model(), train=OLD, dev="none", **QUICK, out=tmp_path / "whole")
    assert "dev" not in tlkit.finetune("classify", model=whole, train=OLD, **QUICK, out=tmp_path / "same").metrics
    run = tlkit.finetune("classify", model=whole, train=OLD + NEW, **QUICK, out=tmp_path / "more")
    assert dev_texts(run) <= {row["text"] for row in NEW} and 'no row of "bad", "good"' in capsys.readouterr().err
    assert parts.record(run)["best_step"] == 4 and "logit_scale" not in parts.record(run)
    for job in (tlkit.probe, tlkit.search):
        with pytest.raises(TlkitError, match="needs dev scores"):
            job("classify", model=whole, train=OLD, out=tmp_path / "none")


@pytest.mark.slow
def test_the_checkpoint_and_the_calibration_come_from_the_unseen_rows_of_dev(model, tmp_path):
    fresh, shared = rows(20, first=300), [row | {"label": "bad"} for row in OLD[:60]]
    clean, mixed = (
        tlkit.finetune("classify", model=model(), train=OLD, dev=dev, **QUICK, out=tmp_path / str(len(dev)))
        for dev in (fresh, shared + fresh)
    )
    for name in ("best_step", "logit_scale"):
        assert parts.record(mixed)[name] == pytest.approx(parts.record(clean)[name], rel=1e-3)
    assert [x["dev"] for x in parts.record(mixed)["history"]] == [
        pytest.approx(x["dev"], abs=1e-4) for x in parts.record(clean)["history"]
    ]
    assert (mixed.metrics["dev"]["examples"], mixed.metrics["dev"]["unseen"]["accuracy"]) == (
        80,
        clean.metrics["dev"]["accuracy"],
    )


def test_evaluate_and_test_scores_leave_out_the_rows_of_ancestors(parent, tmp_path, capsys):
    test = [row | {"text": row["text"].upper()} for row in OLD]
    child = tlkit.finetune("classify", model=parent, train=rows(40, first=300), test=test, **QUICK, out=tmp_path)
    scores = tlkit.evaluate(model=child, data=test)
    assert scores["unseen"]["examples"] == child.metrics["test"]["unseen"]["examples"] == len(dev_texts(parent))
    assert "trained on 180 of the 200 rows" in capsys.readouterr().err
    with np.load(child.path / TRAINED_ON) as stored:
        assert stored["labelled"].dtype == np.uint64 and len(stored["labelled"]) == 180 + 36


def test_pretraining_again_holds_out_text_that_is_new(model, tmp_path, capsys):
    first = tlkit.pretrain(model=model(), train=OLD, max_steps=1, out=tmp_path / "first")
    tlkit.pretrain(model=first, train=NEW + OLD[::-1], max_steps=1, out=tmp_path / "second")
    assert "flatters" not in capsys.readouterr().err
    tlkit.pretrain(model=first, train=NEW, dev=OLD, max_steps=1, out=tmp_path / "third")
    assert "trained on 180 of 200 dev texts" in capsys.readouterr().err


def test_classes_that_the_new_data_lacks_are_named(model, tmp_path, capsys):
    source = model("bert", "AutoModelForSequenceClassification", ("bad", "dull", "good"))
    tlkit.finetune("classify", model=source, train=OLD, max_steps=1, quiet=True, out=tmp_path)
    assert 'has the labels "dull", and the training data has none' in capsys.readouterr().err


def test_macro_f1_is_over_the_classes_of_the_gold_file():
    gold, predicted = ["a"] * 10 + ["b"] * 10, ["a"] * 9 + ["new"] + ["b"] * 10
    stored = [{"label": x, "gold": y, "score": 1.0} for x, y in zip(predicted, gold, strict=True)]
    expected = f1_score(gold, predicted, labels=["a", "b"], average="macro")
    task = tlkit.tasks.Classify(None, ["a", "b", "new"])
    assert (
        task.scoring.score(stored, gold)["macro_f1"]
        == task.tally(stored).scores()["macro_f1"]
        == pytest.approx(expected)
    )
    stored = [{"labels": [row["label"]], "gold": [row["gold"]]} for row in stored]
    task = tlkit.tasks.MultiLabel(None, task.labels)
    assert (
        task.scoring.score(stored, [[x] for x in gold])["macro_f1"]
        == task.tally(stored).scores()["macro_f1"]
        == pytest.approx(expected)
    )
