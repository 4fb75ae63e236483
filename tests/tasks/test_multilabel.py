import json

import numpy as np
import pytest
import transformers
from sklearn import metrics, preprocessing

import tlkit
from tests import tiny
from tlkit.metrics.thresholds import tuned_thresholds

LABELS = ["bad", "dull", "good"]


def rows(count, seed=0):
    random = np.random.default_rng(seed)
    chosen = [[label for label in LABELS if random.random() < 0.35] for _ in range(count)]
    return [{"text": " ".join([*random.choice(tiny.FILLER, 3), *labels]), "labels": labels} for labels in chosen]


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    data = {"train": rows(300), "dev": rows(80, seed=1), "test": rows(60, seed=2)}
    return tlkit.finetune(
        "classify", model=model(), **data, out=tmp_path_factory.mktemp("run"), learning_rate=3e-3, epochs=6
    )


def test_two_labels_one_and_none_are_learned(run):
    found = tlkit.load(run).predict(["the bank was bad good", "the bank was dull", "the bank was"])
    assert [sorted(result["labels"]) for result in found] == [["bad", "good"], ["dull"], []]
    plain = transformers.pipeline("text-classification", model=str(run.path), device="cpu", top_k=None)
    assert {x["label"]: x["score"] for x in plain(["the bank was dull"])[0]} == pytest.approx(
        found[1]["scores"], abs=1e-5
    )


def test_the_saved_thresholds_are_those_of_the_best_step(run):
    thresholds = json.loads((run.path / "tlkit.json").read_text())["thresholds"]
    stored = tiny.read_jsonl(run.path / "predictions/dev.jsonl")
    scores, gold = (
        [list(x["scores"].values()) for x in stored],
        [[name in x["gold"] for name in LABELS] for x in stored],
    )
    assert list(thresholds.values()) == tuned_thresholds(np.array(scores), np.array(gold)) != [0.5] * 3
    assert tlkit.load(run).task.thresholds == thresholds
    assert tlkit.evaluate(model=run, data=rows(60, seed=2)) == run.metrics["test"]


def test_scores_are_scikit_learns(model):
    folder = model(
        "modernbert", "AutoModelForSequenceClassification", tuple(LABELS), problem_type="multi_label_classification"
    )
    data, ticks = rows(50), preprocessing.MultiLabelBinarizer(classes=LABELS).fit_transform
    gold, found = (ticks([row["labels"] for row in x]) for x in (data, tlkit.load(folder).predict(data)))
    scores = tlkit.evaluate(model=folder, data=data)
    for average in ("micro", "macro"):
        assert 0 < scores[f"{average}_f1"] == pytest.approx(metrics.f1_score(gold, found, average=average))
    assert scores["exact_match"] == metrics.accuracy_score(gold, found)


def test_a_threshold_gives_the_best_f1_and_a_rare_label_takes_the_common_one():
    random = np.random.default_rng(0)
    gold = random.random((200, 2)) < [0.4, 0.02]
    scores = (gold * 0.15 + random.random((200, 2)) * 0.3).round(2)
    own, common = tuned_thresholds(scores, gold)
    for truth, values, threshold in ((gold[:, 0], scores[:, 0], own), (gold.ravel(), scores.ravel(), common)):
        best = max(metrics.f1_score(truth, values >= cut) for cut in np.unique(values))
        assert metrics.f1_score(truth, values >= threshold) == best
