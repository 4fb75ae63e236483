import numpy as np
import pytest
import torch
import transformers
from seqeval.metrics import classification_report, f1_score

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.examples import Example
from tlkit.tasks.ner import Ner

TAGS = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")
URL = "https://example.org/" + "x" * 280


def test_an_entity_past_the_window_is_tagged_and_counted(tagger):
    row = {"tokens": ["the"] * 39 + ["Oslo"], "ner_tags": ["O"] * 39 + ["B-LOC"]}
    assert tlkit.load(tagger, max_length=16).predict([row["tokens"]])[0]["tags"] == row["ner_tags"]
    scores = tlkit.evaluate(model=tagger, data=[row], max_length=16)
    assert (scores["entities"], scores["f1"]) == (1, 1.0)


@pytest.mark.slow
def test_training_sees_entities_that_lie_only_past_the_window(model, tmp_path):
    rows = [
        {"tokens": ["the"] * 38 + row["tokens"], "ner_tags": ["O"] * 38 + row["ner_tags"]} for row in tiny.tagged(80)
    ]
    run = tlkit.finetune(
        "ner", model=model(), train=rows, dev=rows[:20], out=tmp_path, max_length=16, learning_rate=5e-3, epochs=8
    )
    assert run.metrics["dev"]["f1"] > 0.9


def test_invisible_and_huge_words_shift_no_tag(tagger):
    invisible, huge = tlkit.load(tagger).predict([["Ana", "\u200b", "left"], ["the", URL, "in", "Oslo"]])
    assert len(invisible["tags"]) == 3 and invisible["tags"][::2] == ["B-PER", "O"]
    assert len(huge["tags"]) == 4 and huge["tags"][2:] == ["O", "B-LOC"]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_every_word_gets_one_tag(model, family):
    sentences = [["Ana", "\u200b", "left"], [URL, "Oslo"], ["", " ", "a b"], [], ["Nairobi"] * 40]
    predictor = tlkit.load(model(family, "AutoModelForTokenClassification", TAGS), max_length=16)
    assert [len(result["tags"]) for result in predictor.predict(sentences)] == list(map(len, sentences))


def test_a_tagger_predicts_with_the_window_that_it_was_trained_on(tagger):
    predictor, lengths = tlkit.load(tagger), []
    predictor.network.register_forward_pre_hook(lambda _, arguments: lengths.extend(arguments[0].lengths))
    predictor.predict([["the"] * 300])
    assert max(lengths) == 16


def test_scores_are_seqevals_on_plain_transformers_tags(model):
    folder, rows = model("bert", "AutoModelForTokenClassification", TAGS), tiny.tagged(60)
    rows[0] = {"tokens": ["Nairobi", "met", "Ana"], "ner_tags": ["B-LOC", "O", "B-PER"]}
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    plain, found = transformers.AutoModelForTokenClassification.from_pretrained(folder), []
    for row in rows:
        inputs = tokenizer(row["tokens"], is_split_into_words=True, return_tensors="pt")
        best = plain(**inputs).logits[0].argmax(-1)
        found.append([TAGS[best[inputs.word_to_tokens(at).start]] for at in range(len(row["tokens"]))])
    gold, scores = [row["ner_tags"] for row in rows], tlkit.evaluate(model=folder, data=rows)
    assert 0 < scores["f1"] == f1_score(gold, found)
    report = classification_report(gold, found, output_dict=True, zero_division=0)
    for kind in ("PER", "LOC"):
        assert scores["by_type"][kind]["recall"] == report[kind]["recall"]
        assert scores["by_type"][kind]["support"] == report[kind]["support"]


@pytest.mark.parametrize("family", ["roberta", "modernbert", "xlm-roberta"])
def test_a_saved_tagger_reads_split_words_as_in_training(model, tmp_path, family):
    words = ["Ana", "met", "Omar", "in", "Nairobi"]
    run = tlkit.finetune("ner", model=model(family), train=tiny.tagged(30), out=tmp_path, max_steps=1)
    joined = tiny.tokenizer(family)(" " + " ".join(words)).input_ids
    for loaded in (model(family, "AutoModelForTokenClassification", TAGS), run):
        tokens = tlkit.load(loaded).task.tokens
        assert tokens.frame(tokens.words([words])[0].ids).tolist() == joined
    assert transformers.AutoTokenizer.from_pretrained(tmp_path)(words, is_split_into_words=True).input_ids == joined


def test_entities_in_raw_text_have_their_offsets(tagger):
    text = " the e\u0301 \U0001f600 in  Lima, then Omar left."
    entities = tlkit.load(tagger).predict([text])[0]["entities"]
    assert all(text[entity["start"] : entity["end"]] == entity["text"] for entity in entities)
    assert {("Lima", "LOC"), ("Omar", "PER")} <= {(entity["text"], entity["label"]) for entity in entities}


def test_gold_types_that_the_model_lacks_count_as_missed(tagger, capsys):
    scores = tlkit.evaluate(model=tagger, data=[{"tokens": ["Ana", "left", "the"], "tags": ["B-PER", "O", "B-ORG"]}])
    assert (scores["precision"], scores["recall"]) == (1.0, 0.5)
    assert 'lacks the types "ORG"' in capsys.readouterr().err


def test_gold_types_can_be_renamed(tagger):
    data = [{"tokens": ["Ana", "left"], "tags": ["B-PERSON", "O"]}]
    with pytest.raises(TlkitError, match="--label-map"):
        tlkit.evaluate(model=tagger, data=data)
    for names in ({"PERSON": "PER"}, {"PER": "PERSON"}):
        assert tlkit.evaluate(model=tagger, data=data, label_map=names)["f1"] == 1.0


def test_training_on_the_same_types_keeps_the_head(tagger, tmp_path):
    tlkit.finetune("ner", model=tagger, train=tiny.tagged(30), out=tmp_path, max_steps=1, learning_rate=1e-9)
    old, new = (transformers.AutoModelForTokenClassification.from_pretrained(x) for x in (tagger.path, tmp_path))
    assert torch.allclose(old.classifier.weight, new.classifier.weight, atol=1e-6)


@pytest.mark.slow
def test_a_run_decodes_as_it_was_told_to_in_training(model, tmp_path):
    rows = tiny.tagged(20)
    flags = {"model": model(), "train": rows, "dev": rows, "max_steps": 1}  # all but untrained, so often illegal
    runs = [tlkit.finetune("ner", **flags, decoding=how, out=tmp_path / how) for how in ("word", "sequence")]
    tags = [tlkit.load(run.path).predict([row["tokens"] for row in rows]) for run in runs]
    assert tags[0] != tags[1]
    by_default = tlkit.finetune("ner", **flags, out=tmp_path / "default")
    stored = [
        {x: row[x] for x in ("words", "tags")} for row in tiny.read_jsonl(by_default.path / "predictions/dev.jsonl")
    ]
    for how in ({}, {"batch_size": 1}, {"fast": False}):
        assert tlkit.load(by_default.path, **how).predict([row["tokens"] for row in rows]) == tags[1] == stored
    for run in runs:
        assert tlkit.evaluate(model=run.path, data=rows)["precision"] == run.metrics["dev"]["precision"]


@pytest.mark.parametrize(
    ("decoding", "tags", "confidence"),
    [("word", ["O", "B-PER"], [0.6, 0.9]), ("sequence", ["B-PER", "I-PER"], [0.4, 0.9])],
)
def test_a_words_confidence_is_in_the_tag_that_was_chosen(decoding, tags, confidence):
    task = Ner(None, list(TAGS[:3]))
    task.decoding, task._gives_confidence = decoding, True
    found = task.decode(Example("", words=["Ann", "Lee"]), [], [np.array([[0.6, 0.4, 0], [0.05, 0.05, 0.9]])])
    assert (found["tags"], found["confidence"]) == (tags, confidence)
