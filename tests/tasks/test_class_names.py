"""What the names of classes mean: the one that F1 is of, numbers that stand for names, and -1."""

import json
import shutil

import datasets
import pytest
from sklearn.metrics import f1_score

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.labels import positive_class
from tlkit.tasks.classify.class_numbers import better_numbering


def renamed(rows, **names):
    return [row | {"label": names[row["label"]]} for row in rows]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"fraud": 5, "legit": 95}, "fraud"),
        ({"cat": 95, "dog": 5}, "dog"),
        ({"hate": 60, "nothate": 40}, "hate"),
        ({"equivalent": 68, "not_equivalent": 32}, "equivalent"),
        ({"0": 1, "1": 99}, "1"),
        ({"-1": 1, "1": 99}, "1"),
        ({"FALSE": 1, "TRUE": 99}, "TRUE"),
        ({"No": 1, "Yes": 99}, "Yes"),
        ({"positive": 99, "rest": 1}, "positive"),
    ],
)
def test_the_positive_class(counts, expected):
    assert positive_class(list(counts), counts) == positive_class(list(counts)[::-1], counts) == expected


@pytest.mark.slow
def test_f1_is_of_the_class_that_was_rarer_in_train_and_says_so_everywhere(model, tmp_path, capsys):
    train = renamed(tiny.reviews(48, labels=("bad", "good", "good")), bad="fraud", good="legit")
    dev = tiny.write_jsonl(
        tmp_path / "dev.jsonl", renamed(tiny.reviews(9, 1, ("bad", "bad", "good")), bad="fraud", good="legit")
    )
    flags = {"model": model(), "train": train, "dev": dev, "learning_rate": 3e-3, "best_by": "f1"}
    run, seeds = (
        tlkit.finetune("classify", **flags, out=tmp_path / "a"),
        tlkit.finetune("classify", **flags, seeds=2, out=tmp_path / "b"),
    )
    rows = tiny.read_jsonl(run.path / "predictions/dev.jsonl")
    expected = f1_score([row["gold"] for row in rows], [row["label"] for row in rows], pos_label="fraud")
    for scores in (run.metrics["dev"], tlkit.evaluate(model=run, data=dev)):
        assert (scores["positive_label"], scores["f1"]) == ("fraud", pytest.approx(expected))
    assert seeds.metrics["dev"]["positive_label"] == "fraud" and "dev f1 of fraud" in capsys.readouterr().err
    for name in ("README.md", "report.html"):
        assert "positive_label" in (run.path / name).read_text() and "f1 of fraud" in (seeds.path / name).read_text()
    main(["evaluate", "--model", str(run.path), "--data", str(dev)])
    assert capsys.readouterr().out.splitlines()[1].endswith("fraud")
    main(["compare", str(run.path), str(seeds.path)])
    assert "dev f1 of fraud" in capsys.readouterr().out


@pytest.mark.slow
def test_every_fold_has_the_same_positive_class(model, tmp_path):
    run = tlkit.finetune("classify", model=model(), train=tiny.reviews(21), folds=4, max_steps=1, out=tmp_path)
    assert {json.loads(path.read_text())["positive_label"] for path in tmp_path.glob("fold*/tlkit.json")} == {"good"}
    assert run.metrics["dev"]["positive_label"] == "good"


def test_numbers_are_not_matched_to_names_that_tlkit_sorted(classifier):
    gold = renamed(tiny.reviews(20, 1), good=0, bad=1)
    with pytest.raises(TlkitError, match="--label-map, in the form 0=NAME 1=NAME"):
        tlkit.evaluate(model=classifier, data=gold)
    assert tlkit.evaluate(model=classifier, data=gold, label_map={"0": "good", "1": "bad"})["accuracy"] == 1


def test_numbers_follow_another_checkpoints_order_unless_that_is_plainly_wrong(classifier, tmp_path):
    foreign = shutil.copytree(classifier.path, tmp_path / "model", ignore=shutil.ignore_patterns("tlkit.json"))
    assert tlkit.evaluate(model=foreign, data=renamed(tiny.reviews(20, 1), bad=0, good=1))["accuracy"] == 1
    with pytest.raises(TlkitError, match="--label-map 0=good 1=bad"):
        tlkit.evaluate(model=foreign, data=renamed(tiny.reviews(20, 1), good=0, bad=1))


def test_a_model_that_gives_one_class_is_no_evidence_of_another_order():
    assert better_numbering([0] * 100, [1] * 90 + [0] * 10, 2) is None


def test_numbers_follow_the_order_that_the_training_data_stated(model, tmp_path):
    numbered = renamed(tiny.reviews(20), bad=0, good=1)
    train = datasets.Dataset.from_list(numbered).cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    run = tlkit.finetune("classify", model=model(), train=train, out=tmp_path, max_steps=1)
    assert tlkit.evaluate(model=run, data=numbered) == tlkit.evaluate(model=run, data=tiny.reviews(20))


@pytest.mark.parametrize("labels", [(0, 1, 2, -1), ("entailment", "neutral", -1)])
def test_minus_one_beside_other_classes_is_refused_with_both_remedies(model, tmp_path, labels):
    train = tiny.write_jsonl(tmp_path / "train.jsonl", tiny.reviews(24, labels=labels))
    with pytest.raises(TlkitError, match=r"line \d: the label -1 .* remove those rows.*--label-map=-1=NAME"):
        tlkit.finetune("classify", model=model(), train=train, out=tmp_path / "run")
    main(["check", "classify", "--train", str(train), "--label-map=-1=unknown"])


@pytest.mark.parametrize("labels", [(-1, 0, 1), (-1, 1), (-2, -1, 0, 1, 2)])
def test_a_scale_around_zero_is_classes(labels):
    assert not tlkit.check("classify", train=tiny.reviews(24, labels=labels))["errors"]
