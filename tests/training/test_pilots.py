import csv

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

import tlkit
from tests import parts, tiny
from tlkit.data.reader import Reader
from tlkit.data.splits.seen import NOTHING
from tlkit.engine.training import _Loop
from tlkit.features.few_labels.learning_curve import PENALTY, _outputs, learning_curve
from tlkit.files import read_json, write_json
from tlkit.reports.record import read_record
from tlkit.tasks.classify.task import Classify
from tlkit.training.dev.rows import _out_of_fold

WORDS = [*tiny.FILLER, *tiny.PEOPLE]
ROWS = [{"text": f"{a} {b} {x}", "label": x} for a in WORDS[:6] for b in WORDS[6:11] for x in ("good", "bad")]
QUICK = {"refit": True, "max_steps": 4}


def scored(run):
    return tiny.read_jsonl(run.path / "predictions/dev.jsonl")


def test_every_row_is_scored_once_by_a_model_that_has_not_seen_its_label(embedder, tmp_path, plots):
    """Two labels are wrong, and each has a word of its own, by which a model that had seen it would know it."""
    wrong = [{"text": "Oslo Oslo good", "label": "bad"}, {"text": "Lima Lima bad", "label": "good"}]
    run = tlkit.finetune("classify", model=embedder, train=[*ROWS, *wrong], few_shot=True, **QUICK, out=tmp_path)
    rows, dev = scored(run), run.metrics["dev"]
    assert [row["text"] for row in rows] == [row["text"] for row in (*ROWS, *wrong)] and "unseen" not in dev
    assert [row["text"] for row in rows if row["label"] != row["gold"]] == [row["text"] for row in wrong]
    assert dev["accuracy"] == 60 / 62 and run.metrics["baselines"]["dev"]["tfidf"]["examples"] == 62
    low, high = dev["intervals"]["accuracy"]
    assert 0.85 < low < dev["accuracy"] < high < 1
    page = (tmp_path / "report.html").read_text()
    assert "2 of 62 examples have an error" in page and "Would more labels help?" in page
    assert '">good</span>' in page and "the confidence is below" in page
    assert read_record(tmp_path).learning_curve["rows"][-1] > 10


@pytest.mark.slow
def test_the_pilots_take_fewer_steps_than_one_on_a_fifth(embedder, tmp_path, monkeypatch):
    step, steps = _Loop.step, []
    monkeypatch.setattr(_Loop, "step", lambda *given: steps.append(1) or step(*given))
    flags = {"model": embedder, "train": ROWS, "refit": True, "epochs": 2, "batch_size": 6}
    assert tlkit.finetune("classify", **flags, out=tmp_path / "a").metrics["dev"]["examples"] == 60
    first = len(steps)
    assert tlkit.finetune("classify", **flags, out_of_fold=False, out=tmp_path / "b").metrics["dev"]["examples"] == 12
    assert 20 < first < len(steps) - first


@pytest.mark.parametrize("flags", [QUICK, {"max_steps": 1}, {"max_steps": 1, "folds": 2}], ids=str)
def test_rows_that_were_picked_for_being_hard_are_trained_on_and_never_scored(embedder, tmp_path, flags):
    rows = [row | {"purpose": "train" if at >= 24 else None} for at, row in enumerate(ROWS)]
    run = tlkit.finetune("classify", model=embedder, train=rows, **flags, out=tmp_path)
    texts = {row["text"] for path in tmp_path.rglob("dev.jsonl") for row in tiny.read_jsonl(path)}
    assert texts <= {row["text"] for row in ROWS[:24]} and len(texts) == run.metrics["dev"]["examples"]
    assert len(texts) == 24 or flags == {"max_steps": 1}


def test_least_sure_marks_its_rows_and_scores_on_them_alone_come_with_a_warning(classifier, embedder, tmp_path, capsys):
    out = tlkit.predict(
        model=classifier,
        data=[{"text": x["text"], "purpose": "sales"} for x in ROWS],
        least_sure=60,
        out=tmp_path / "a.csv",
    )
    assert {row["predicted_purpose"] for row in csv.DictReader(out.open(encoding="utf-8-sig"))} == {"train"}
    run = tlkit.finetune("classify", model=embedder, train=out, **QUICK, out=tmp_path / "run")
    assert "no fair sample" in capsys.readouterr().err and "no fair sample" in (run.path / "README.md").read_text()
    tlkit.evaluate(model=classifier, data=out)
    assert "no fair sample" in capsys.readouterr().err


@pytest.mark.parametrize(("noise", "rises"), [(0.05, False), (0.7, True)])
def test_the_curve_rises_where_rows_are_scarce_and_names_the_rare_class(noise, rises):
    random, sizes = np.random.default_rng(0), {"common": 100, "usual": 90, "third": 90, "rare": 12}
    gold = np.repeat(np.eye(4, dtype=bool), list(sizes.values()), 0)
    vectors = gold @ random.normal(size=(4, 200)) / 7 + noise * random.normal(size=(len(gold), 200))
    curve = learning_curve(vectors, gold, np.arange(len(gold)), sizes)
    assert curve["rows"] == [29, 58, 117, 234] and (curve["macro_f1"][3] - curve["macro_f1"][2] > 0.03) == rises
    assert [x["label"] for x in curve["classes"][:1]] == ["rare"] * rises


@pytest.mark.slow
def test_a_run_that_was_stopped_in_version_3_goes_on_with_its_one_pilot(embedder, tmp_path):
    flags = {"model": embedder, "train": ROWS, **QUICK, "save_every": 1}
    whole = tlkit.finetune("classify", **flags, out_of_fold=False, out=tmp_path / "whole")
    with parts.stopping(7):
        tlkit.finetune("classify", **flags, out_of_fold=False, out=tmp_path / "run")
    for path in tmp_path.glob("run/checkpoints/*/state.json"):
        state = read_json(path) | {"format_version": 3, "recipe_version": 4}
        del state["pilot"]["review"], state["settings"]["out_of_fold"], state["job"]["out_of_fold"]
        write_json(path, state)
    assert tlkit.finetune("classify", **flags, out=tmp_path / "run").metrics == whole.metrics


def test_copies_share_a_fold_whatever_their_punctuation_and_make_no_interval_narrower(classifier):
    texts = [f"{a} {b}" for a in WORDS[:5] for b in WORDS[5:11]]
    rows = [{"text": text + end, "label": "xy"[at % 2]} for end in ("", ".") for at, text in enumerate(texts)]
    _, pilots = _out_of_fold(Classify, Reader(Classify.label_kind).read(rows, labels=True), NOTHING)
    assert all(sorted(fold[fold >= 30] - 30) == sorted(fold[fold < 30]) for pilot in pilots for fold in pilot.folds)
    noisy = [row | {"label": "good"} if at % 3 else row for at, row in enumerate(ROWS)]
    once, often = (tlkit.evaluate(model=classifier, data=noisy * x)["intervals"]["accuracy"] for x in (1, 5))
    assert often == pytest.approx(once, abs=0.01)


@pytest.mark.parametrize("rows", [12, 60])
def test_the_quick_fit_is_scikit_learns_balanced_ridge(rows):
    vectors, classes = np.random.default_rng(0).normal(size=(rows, 20)), np.arange(rows) % 6 % 4 % 3
    expected = RidgeClassifier(PENALTY, class_weight="balanced").fit(vectors, classes).decision_function(vectors + 1)
    assert 2 * _outputs(vectors, np.eye(3, dtype=bool)[classes], vectors + 1) - 1 == pytest.approx(expected)
