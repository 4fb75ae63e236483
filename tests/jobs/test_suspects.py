import numpy as np
import pytest
from scipy.special import softmax

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.jobs.suspects import FALSE_ALARMS, _least_margin


def test_changed_classes_are_the_first_suspects_with_their_lines(classifier, tmp_path, capsys):
    rows = list({row["text"]: row for row in tiny.reviews(120, seed=3)}.values())
    wrong = {5: rows[5]["label"], 40: rows[40]["label"], 77: rows[77]["label"]}
    for at, label in wrong.items():
        rows[at] = rows[at] | {"label": "good" if label == "bad" else "bad"}
    path = tiny.write_jsonl(tmp_path / "rows.jsonl", rows)
    result = tlkit.check("classify", train=path, model=classifier, suspects=True)
    suspects = result["suspects"]
    assert {(x["where"], x["text"], x["label"], x["suggested"]) for x in suspects[:3]} == {
        (f"{path} line {at + 1}", rows[at]["text"], rows[at]["label"], label) for at, label in wrong.items()
    }
    assert [x["score"] for x in suspects] == sorted((x["score"] for x in suspects), reverse=True)
    assert list(result.to_pandas()["where"]) == [x["where"] for x in suspects]
    main(["check", "classify", "--train", str(path), "--model", str(classifier.path), "--suspects"])
    printed = capsys.readouterr().out
    assert f"{path} line 41" in printed and "No problems" not in printed


def test_a_changed_entity_is_the_first_suspect(tagger, tmp_path):
    rows = tiny.tagged(80)
    at = next(at for at, row in enumerate(rows) if at > 10 and "B-LOC" in row["ner_tags"])
    right = rows[at]["ner_tags"]
    rows[at]["ner_tags"] = [tag.replace("LOC", "PER") for tag in right]
    path = tiny.write_conll(tmp_path / "train.conll", rows)
    first = tlkit.check("ner", train=path, model=tagger, suspects=True)["suspects"][0]
    line = 1 + sum(len(row["tokens"]) + 1 for row in rows[:at])
    assert (first["where"], first["suggested"]) == (f"{path} line {line}", right)


def test_a_class_with_one_row_is_no_suspect_for_that(classifier):
    rows = [*tiny.reviews(40), {"text": "Ana left Oslo", "label": "travel"}]
    suspects = tlkit.check("classify", train=rows, model=classifier, suspects=True)["suspects"]
    assert "travel" not in {row["label"] for row in suspects}


def test_numbers_are_refused(model):
    with pytest.raises(TlkitError, match="not for the task regress"):
        tlkit.check("regress", train=tiny.rated(20), model=model(), suspects=True)


@pytest.mark.parametrize(("classes", "signal", "overconfidence"), [(2, 1, 1), (20, 1, 3), (20, 3, 0.5)])
def test_right_labels_are_seldom_listed_however_weak_or_badly_calibrated_the_model_is(classes, signal, overconfidence):
    random = np.random.default_rng(0)
    logits = signal * random.normal(size=(4000, classes)) - np.arange(classes) / 5
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    given = softmax(overconfidence * logits, 1)
    margins = 1 - given[np.arange(4000), labels] / given.max(1)
    assert np.mean(margins > 0) > 0.2
    assert np.mean(margins > _least_margin(given, labels, FALSE_ALARMS)) == pytest.approx(FALSE_ALARMS, abs=0.025)
