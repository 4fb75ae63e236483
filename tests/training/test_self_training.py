"""Fine-tuning from the classes' names and unlabelled text, with few labelled rows or none."""

import numpy as np
import pandas as pd
import pytest
import yaml

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.data.examples import Example
from tlkit.data.splits.seen import row_hash
from tlkit.reports.record import read_record
from tlkit.training.unlabelled.self_training import SelfTraining

LABELS = ("bad", "dull", "good")
POOL = [{"text": row["text"]} for row in tiny.reviews(90, 3, LABELS)]
TEST = tiny.reviews(30, 4, LABELS)
QUICK = {"max_steps": 3, "learning_rate": 1e-5}


def found(run):
    return read_record(run.path).data["train"].found


@pytest.fixture(scope="module")
def from_names(embedder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    (folder / "classes.txt").write_text("\n".join(LABELS))
    pd.DataFrame(POOL).to_csv(folder / "pool.csv", index=False)
    given = {"labels": folder / "classes.txt", "unlabelled": folder / "pool.csv", "out": folder / "run"}
    return tlkit.finetune("classify", model=embedder, test=TEST, **given, **QUICK)


def test_names_and_a_pool_give_an_ordinary_run(from_names):
    assert from_names.metrics["test"]["accuracy"] > 0.7 and "dev" not in from_names.metrics
    assert "texts of pool.csv, model-labelled" in found(from_names)
    assert tlkit.evaluate(model=from_names, data=TEST)["accuracy"] == from_names.metrics["test"]["accuracy"]
    assert "unseen" not in from_names.metrics["test"]


def test_its_recipe_holds_the_classes_and_repeats_it(from_names, tmp_path):
    assert yaml.safe_load((from_names.path / "recipe.yaml").read_text())["labels"] == dict.fromkeys(LABELS, "")
    (from_names.path.parent / "classes.txt").unlink()
    again = tlkit.run(from_names.path, test=TEST, out=tmp_path)
    assert parts.weights(again).equal(parts.weights(from_names))


def test_no_text_of_test_is_learned_from_and_guessed_rows_do_not_count_as_labelled(embedder, tmp_path):
    tlkit.finetune("classify", model=embedder, labels=LABELS, unlabelled=POOL + TEST, test=TEST, out=tmp_path, **QUICK)
    stored = np.load(tmp_path / "trained-on.npz")
    assert not len(stored["labelled"]) and len(stored["unlabelled"]) > 50
    assert not {row_hash(Example(row["text"])) for row in TEST} & set(stored["unlabelled"].tolist())


def test_the_pilot_knows_neither_the_texts_nor_the_labels_of_its_dev_rows(embedder, tmp_path, monkeypatch):
    extended, given = SelfTraining.extended, []
    monkeypatch.setattr(SelfTraining, "extended", lambda *x: given.append(extended(*x)) or given[-1])
    rows = tiny.reviews(15, 0, LABELS)
    tlkit.finetune("classify", model=embedder, train=rows, unlabelled=POOL + rows, refit=True, out=tmp_path, **QUICK)
    dev = {row["text"] for row in tiny.read_jsonl(tmp_path / "predictions/dev.jsonl")}
    whole, first, second = ({x.text for x in split} for split in given)
    assert dev and dev <= whole and not dev & first & second and dev <= first | second


def test_rows_with_an_empty_label_are_unlabelled_text(embedder, tmp_path, capsys):
    pd.DataFrame(tiny.reviews(6, 0, LABELS) + POOL).to_csv(path := tmp_path / "rows.csv", index=False)
    run = tlkit.finetune("classify", model=embedder, train=path, dev="none", out=tmp_path / "run", **QUICK)
    assert (
        "rows.csv line 8: the row has no label, so it counts as unlabelled text. 90 in all" in capsys.readouterr().err
    )
    assert "texts of rows.csv, model-labelled" in found(run)
    assert not tlkit.check("classify", train=path)["errors"]


def test_a_class_needs_no_rows_if_it_has_a_name_and_there_is_a_pool(embedder, tmp_path):
    rows = [row | {"label": "GOOD"} for row in tiny.reviews(3, 0, ["good"])]
    run = tlkit.finetune(
        "classify", model=embedder, train=rows, labels=LABELS, unlabelled=POOL, dev=TEST, out=tmp_path, **QUICK
    )
    assert read_record(run.path).labels == list(LABELS) and run.metrics["dev"]["accuracy"] > 0.5


@pytest.mark.parametrize(
    ("names", "flags", "is_used"),
    [
        (LABELS, {}, True),
        (LABELS, {"use_names": False}, False),
        ("012", {}, False),
        (("dull", "good", "bad"), {}, False),
    ],
)
def test_names_are_used_where_they_describe_the_rows(embedder, tmp_path, names, flags, is_used):
    rows = [row | {"label": names[LABELS.index(row["label"])]} for row in tiny.reviews(18, 0, LABELS)]
    run = tlkit.finetune(
        "classify", model=embedder, train=rows, few_shot=True, dev="none", out=tmp_path, **QUICK | flags
    )
    assert ("the names of 3 classes" in found(run)) == is_used


def test_a_row_counts_in_the_loss_by_its_weight(embedder):
    import torch

    _, task, *_ = parts.set_up(embedder, "classify", tiny.reviews(4))
    outputs, classes, weights = torch.tensor([[1.0, 2], [3, 0]]), torch.tensor([0, 1]), torch.tensor([1, 0.25])
    task._has_weights = True
    expected = torch.nn.functional.cross_entropy(outputs, classes, reduction="none") * weights
    torch.testing.assert_close(task.loss(outputs, torch.stack([classes, weights], 1).flatten()), expected)


@pytest.mark.parametrize("several", [False, True])
def test_a_teacher_may_classify_zero_shot(model, embedder, tmp_path, several):
    flags = {"labels": LABELS, "unlabelled": POOL, "multi_label": several, "max_steps": 2}
    run = tlkit.finetune("classify", model=model(), teacher=embedder, test=TEST, out=tmp_path, **flags)
    assert "model-labelled" in found(run) and read_record(tmp_path).labels == list(LABELS)
    scores = read_record(tmp_path).distillation["teacher"]["scores"]["test"]
    assert scores["macro_f1"] > 0.5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "name the classes with --labels"),
        ({"labels": ["0", "1"]}, "Nothing says what the classes"),
        ({"labels": LABELS, "use_names": False}, "Leave out --no-use-names"),
        ({"labels": ["good", "bda"], "train": tiny.reviews(4)}, 'the label "bad" is not among --labels'),
        ({"labels": LABELS, "unlabelled": TEST, "test": TEST}, "can add nothing"),
        ({"labels": LABELS, "unlabelled": POOL, "multi_label": True}, "or a --teacher"),
        ({"labels": LABELS, "unlabelled": [{"text": "a", "pair": "b"}]}, "Pairs of texts need a --teacher"),
        ({"labels": LABELS, "train": tiny.reviews(4)}, '"dull" have no rows, so beside the others'),
        ({"labels": LABELS, "folds": 2}, "--folds needs labelled rows"),
        ({"train": [{"text": "a", "label": ""}]}, "has no labels"),
    ],
)
def test_mistakes_are_named(embedder, tmp_path, flags, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.finetune("classify", model=embedder, out=tmp_path, **flags)


def test_a_stopped_run_goes_on_but_not_with_another_pool(embedder, tmp_path):
    flags = {"model": embedder, "labels": LABELS, "max_steps": 6, "save_every": 1}
    whole = tlkit.finetune("classify", unlabelled=POOL, out=tmp_path / "whole", **flags)

    def stop(event):
        if event.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tlkit.finetune("classify", unlabelled=POOL, out=tmp_path / "run", callbacks=stop, **flags)
    with pytest.raises(TlkitError, match="the unlabelled text changed"):
        tlkit.finetune("classify", unlabelled=POOL[9:], out=tmp_path / "run", **flags)
    resumed = tlkit.finetune("classify", unlabelled=POOL, out=tmp_path / "run", **flags)
    assert parts.weights(resumed).equal(parts.weights(whole))


@pytest.mark.slow
def test_it_exports_and_runs_with_seeds_and_processes(from_names, embedder, tmp_path):
    tlkit.export(model=from_names, out=tmp_path / "onnx")
    assert tlkit.evaluate(model=tmp_path / "onnx", data=TEST)["accuracy"] == from_names.metrics["test"]["accuracy"]
    flags = {"model": embedder, "labels": LABELS, "unlabelled": POOL, "test": TEST, **QUICK}
    for name in ("seeds", "processes"):
        run = tlkit.finetune("classify", **flags, **{name: 2}, out=tmp_path / name)
        assert run.metrics["test"]["accuracy"] > 0.7


def test_a_test_text_that_is_just_a_name_is_no_leak(embedder, tmp_path, capsys):
    test = [{"text": "good", "label": "good"}]
    tlkit.finetune("classify", model=embedder, labels=LABELS, test=test, max_steps=1, out=tmp_path)
    assert "flatters" not in capsys.readouterr().err


def test_a_run_with_no_scores_says_so(embedder, tmp_path):
    run = tlkit.finetune("classify", model=embedder, labels=LABELS, max_steps=1, out=tmp_path)
    assert not run.tables() and "--test" in run.notes()[0] and "--test" in (tmp_path / "README.md").read_text()
    assert "--labels bad dull good" in read_record(tmp_path).command
