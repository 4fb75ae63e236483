import csv
import math

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import tlkit
from tests import tiny
from tlkit.cli.highlighting import print_explanations
from tlkit.data.examples import Example
from tlkit.prediction.explanation import explanations

HEAD = "AutoModelForSequenceClassification"


def heaviest(prediction):
    return max(prediction["explanation"], key=lambda word: word["weight"])["text"]


@pytest.mark.parametrize(("family", "labels"), [("bert", ("a", "b", "c")), ("roberta", ("score",))])
def test_the_weights_are_those_that_transformers_gives_for_the_changed_texts(model, family, labels):
    folder, words = model(family, HEAD, labels), ["we", "met", "Ana", "today"]
    network, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    (found,) = tlkit.load(folder, explain=True).predict([" ".join(words)])

    @torch.no_grad()
    def value(words):
        logits = network(**tokenizer(" ".join(words), return_tensors="pt")).logits[0].double()
        return float(logits.softmax(0)[labels.index(found["label"])].logit() if len(labels) > 1 else logits)

    expected = [
        0.75 * (value(words) - value(words[:at] + words[at + 1 :])) + 0.25 * (value([word]) - value([]))
        for at, word in enumerate(words)
    ]
    assert [word["weight"] for word in found["explanation"]] == pytest.approx(expected, abs=1e-4)


def test_the_word_that_decides_is_the_heaviest_and_every_word_is_there(classifier):
    texts = ["  we met \U0001f600 today, good", "the film was bad", "", "the film " * 150 + "good"]
    found = tlkit.load(classifier, explain=True, max_length=64).predict(texts)
    assert [heaviest(found[at]) for at in (0, 1)] == ["good", "bad"] and found[2]["explanation"] == []
    for text, prediction in zip(texts, found, strict=True):
        assert all(text[word["start"] : word["end"]] == word["text"] for word in prediction["explanation"])
        assert "".join(word["text"] for word in prediction["explanation"]) == "".join(text.split())
    assert max(found[3]["explanation"], key=lambda word: abs(word["weight"]))["text"] == "good"
    plain = tlkit.load(classifier, max_length=64).predict(texts)
    assert [{key: row[key] for key in own} for row, own in zip(found, plain, strict=True)] == plain


def test_a_row_with_no_answer_is_explained_toward_the_likeliest_class(classifier):
    plain, unsure = (tlkit.load(classifier, explain=True, min_score=x).predict(["we met bad"])[0] for x in (None, 1))
    assert unsure["label"] is None and unsure["explanation"] == plain["explanation"]


def test_words_that_are_cut_off_weigh_nothing(classifier):
    (found,) = tlkit.load(classifier, explain=True, max_length=5, long_text="cut").predict(["we met today then good"])
    assert [word["weight"] != 0 for word in found["explanation"]] == [True] * 3 + [False] * 2


@pytest.mark.parametrize("pair", [None, "b", "b " * 300])
def test_each_word_of_a_long_text_or_pair_gets_its_own_part_at_a_cost_in_line_with_the_length(model, pair):
    """A model that adds up its words must get just those amounts back."""
    task, read = tlkit.load(model("roberta", HEAD, ("score",))).task, []

    def predict(examples):
        for example in examples:
            read.append(len(words := f"{example.text} {example.pair or ''}".split()))
            yield {"score": sum(map(len, words))}

    costs = []
    for count in (400, 1600):
        (words,) = explanations(task, predict, [(Example("a ccc " * (count // 2), pair), None)])
        assert [x["weight"] for x in words] == pytest.approx([len(x["text"]) for x in words])
        assert [x.get("of") for x in words] == ["text" if pair else None] * count + ["pair"] * len((pair or "").split())
        costs.append(sum(read) - sum(costs))
    assert costs[1] < 4.5 * costs[0]


def test_several_labels_probes_and_zero_shot_are_explained_and_a_tagger_is_not(model, embedder, tagger, tmp_path):
    several = model("bert", HEAD, ("a", "b"), problem_type="multi_label_classification")
    probe = tlkit.probe("classify", model=embedder, train=tiny.reviews(60), features="1", out=tmp_path)
    (found,) = tlkit.load(several, explain=True).predict(["good"])
    odds = [math.log((p := x["scores"][max(found["scores"], key=found["scores"].get)]) / (1 - p))
            for x in tlkit.load(several).predict(["good", ""])]  # fmt: skip
    assert found["explanation"][0]["weight"] == pytest.approx(odds[0] - odds[1], abs=1e-4)
    for predictor in (tlkit.load(probe, explain=True), tlkit.load(embedder, labels=["good", "bad"], explain=True)):
        assert heaviest(predictor.predict(["we met today good"])[0]) == "good"
    with pytest.raises(tlkit.TlkitError, match="classifiers and regressors"):
        tlkit.load(tagger, explain=True)


def test_the_nearest_rows_come_from_the_runs_file_and_a_table_can_be_read_back(embedder, tmp_path, capsys):
    rows = [{"text": f"{name} met {x}", "label": x} for name in tiny.PEOPLE for x in ("good", "bad")]
    tiny.write_jsonl(tmp_path / "train.jsonl", rows)
    flags = {"dev": "none", "max_steps": 1, "few_shot": True, "out": tmp_path / "run"}
    run = tlkit.finetune("classify", model=embedder, train=tmp_path / "train.jsonl", **flags)
    tiny.write_jsonl(tmp_path / "train.jsonl", [*rows, {"text": "Omar met good today", "label": "good"}])
    (found,) = tlkit.predict(model=run, text="Omar met good today", explain=True)
    assert [x["text"] for x in found["nearest"][:1]] == ["Omar met good"] and "line 3" in found["nearest"][0]["where"]
    (given,) = tlkit.load(run, explain=True, train=tmp_path / "train.jsonl").predict(["Omar met good today"])
    assert given["nearest"][0]["similarity"] == pytest.approx(1, abs=1e-4)
    out = tlkit.predict(model=run, data=rows, explain=True, min_score=0, out=tmp_path / "out.csv")
    first = next(csv.DictReader(out.open(encoding="utf-8-sig")))
    assert first["words_for"].startswith("good") and first["nearest"] == "good: Ana met good"
    assert tlkit.check("classify", train=out)["splits"]["train"]["labels"] == {"good": 4, "bad": 4}
    (tmp_path / "train.jsonl").unlink()
    assert "nearest" not in tlkit.predict(model=run, text="good", explain=True)[0]
    capsys.readouterr()
    print_explanations([found | {"text": "Omar met good today\x1b[2J"}])
    assert (
        "good +" in (printed := capsys.readouterr().out)
        and "\x1b" not in printed
        and "line 3, good: Omar met" in printed
    )
