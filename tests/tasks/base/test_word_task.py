import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics import f1_score
from seqeval.scheme import IOB2

import tlkit
from tests import tiny
from tlkit import TlkitError

AUTO, TAGS = "AutoModelForTokenClassification", ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")


def in_documents(rows, size):
    return [{**row, "doc_id": f"d{at // size}"} for at, row in enumerate(rows)]


def windows_of(predictor, inputs):
    lengths, collate = [], predictor.network.collate
    predictor.network.collate = lambda windows: lengths.extend(len(x.ids) for x in windows) or collate(windows)
    predictor.predict(inputs)
    return sorted(lengths)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
@settings(max_examples=12)
@given(st.lists(st.lists(st.text(max_size=12), max_size=8), min_size=1, max_size=4), st.integers(4, 24), st.booleans())
def test_any_words_at_any_window_get_one_tag_and_one_vector(model, family, sentences, length, together):
    rows = in_documents([{"tokens": words} for words in sentences], 3)
    flags = {"max_length": length, "context": "document" if together else "sentence"}
    tagged = tlkit.load(model(family, AUTO, TAGS), **flags).predict(rows)
    vectors = tlkit.Embedder(model(family), word_pool="mean", **flags).words(rows)
    assert [len(x["tags"]) for x in tagged] == list(map(len, vectors)) == list(map(len, sentences))


def test_a_document_is_read_as_one_text_and_never_with_another(model):
    folder, rows = model("bert", AUTO, TAGS), in_documents(tiny.tagged(6), 3)
    whole = [[word for row in rows[at : at + 3] for word in row["tokens"]] for at in (0, 3)]
    alone, together = tlkit.load(folder), tlkit.load(folder, context="document")
    assert windows_of(alone, rows) == sorted(len(row["tokens"]) + 2 for row in rows)
    assert windows_of(together, rows) == sorted(len(words) + 2 for words in whole)
    found, expected = (
        [tag[2:] for x in result for tag in x["tags"]] for result in (together.predict(rows), alone.predict(whole))
    )
    assert found == expected


@pytest.mark.parametrize("level", ["word", "token", "sentence"])
def test_features_in_context_are_the_documents_hidden_states(model, tmp_path, level):
    rows = in_documents(tiny.tagged(4), 2)
    store = tlkit.extract(model=model(), data=rows, context="document", layers="-1", level=level, out=tmp_path)
    inputs = tiny.tokenizer("bert")(" ".join(rows[2]["tokens"] + rows[3]["tokens"]), return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(model())(**inputs)[0][0, 1 + len(rows[2]["tokens"]) : -1]
    np.testing.assert_allclose(store[3], states.mean(0, keepdim=True) if level == "sentence" else states, atol=1e-4)
    assert (len(store), store.meta["context"]) == (4, "document")


@pytest.mark.slow
def test_marked_documents_are_the_default_context_and_are_stored(model, tmp_path, capsys):
    train, dev = in_documents(tiny.tagged(160), 8), in_documents(tiny.tagged(24, seed=1), 8)
    run = tlkit.finetune("ner", model=model(), train=train, dev=dev, out=tmp_path, learning_rate=5e-3, epochs=6)
    record = json.loads((tmp_path / "tlkit.json").read_text())
    assert [record["context"], *map(record["training"].get, ("examples", "windows", "batch_size"))] == [
        "document",
        160,
        20,
        4,
    ]
    assert "document context" in capsys.readouterr().err
    assert (
        len(windows_of(tlkit.load(run), dev)) == 3 and len(windows_of(tlkit.load(run, context="sentence"), dev)) == 24
    )
    assert tlkit.evaluate(model=run, data=dev) == run.metrics["dev"] and run.metrics["dev"]["f1"] > 0.9


def test_asking_for_documents_where_none_are_marked_warns(tagger, capsys):
    tlkit.evaluate(model=tagger, data=tiny.tagged(3), context="document")
    assert "marks no documents" in capsys.readouterr().err


def test_raw_text_goes_sentence_by_sentence_unless_the_model_reads_documents(model):
    folder, text = model("bert", AUTO, TAGS), "Ana left. Omar met Ana."
    assert windows_of(tlkit.load(folder), [text]) == [5, 6]
    assert windows_of(tlkit.load(folder, context="document"), [text]) == [9]


def test_a_text_and_its_words_give_the_same_entity(tagger):
    raw, split = tlkit.load(tagger).predict(
        ["we met Omar, then left.", ["we", "met", "Omar", ",", "then", "left", "."]]
    )
    assert raw["entities"][0]["text"] == "Omar" and split["tags"][:3] == ["O", "O", "B-PER"]


def tagging_by_token(folder, tags, **flags):
    """A tagger whose output for each token is set by hand."""
    predictor = tlkit.load(folder, **flags)
    names = predictor.task.tokens.tokenizer.convert_ids_to_tokens

    def forward(batch):
        tokens = [token.lstrip("\u0120") for token in names(batch["input_ids"][batch["positions"]].tolist())]
        return 9 * torch.eye(len(TAGS))[[TAGS.index(tags.get(token, "O")) for token in tokens]]

    predictor.network.forward = forward
    return predictor


@pytest.mark.parametrize("before", range(6, 16))
def test_a_name_of_many_pieces_across_a_windows_edge_comes_once_and_whole(model, before):
    tags = {"Ana": "B-PER", "Omar": "I-PER", "Q": "I-PER", "##x": "B-LOC", "##y": "O", "##z": "I-LOC"}
    text = "the " * before + "Ana Qxyz Omar" + " the" * 12
    (result,) = tagging_by_token(model("bert", AUTO, TAGS), tags, max_length=16).predict([text])
    assert [(x["text"], x["label"], x["start"]) for x in result["entities"]] == [("Ana Qxyz Omar", "PER", 4 * before)]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_offsets_hold_after_accents_emoji_and_spaces(model, family):
    text = " the e\u0301 \U0001f600 in  Lima, then"
    (result,) = tagging_by_token(model(family, AUTO, TAGS), {"Lima": "I-LOC"}).predict([text])
    assert [text[x["start"] : x["end"]] for x in result["entities"]] == ["Lima"]


def test_a_tagger_splits_raw_text_as_its_training_data_was(model, tmp_path):
    rows = [{"tokens": ["Oslo", "-", "Lima", "do", "n't", str(at)], "tags": ["B-LOC", "O"] * 3} for at in range(9)]
    run = tlkit.finetune("tag", model=model(), train=rows, out=tmp_path, max_steps=1)
    (result,) = tlkit.load(run).predict(["Oslo-Lima can't"])
    assert result["words"] == ["Oslo", "-", "Lima", "ca", "n't"] and result["offsets"][2] == [5, 9]


def test_strict_scores_are_seqevals(tagger):
    rows = tiny.tagged(30, seed=5)
    rows[0] = {"tokens": ["the", "Ana"], "ner_tags": ["O", "I-PER"]}
    gold, found = [row["ner_tags"] for row in rows], [x["tags"] for x in tlkit.load(tagger).predict(rows)]
    lenient, strict = (tlkit.evaluate(model=tagger, data=rows, strict=x) for x in (False, True))
    assert strict["f1"] == pytest.approx(f1_score(gold, found, mode="strict", scheme=IOB2))
    assert strict["f1"] < lenient["f1"] and strict["entities"] == lenient["entities"] - 1


@pytest.mark.slow
def test_character_spans_train_a_tagger(model, tmp_path):
    rows = []
    for row in tiny.tagged(200):
        starts = np.cumsum([0, *(len(word) + 1 for word in row["tokens"])]).tolist()
        marked = [[starts[at], starts[at + 1] - 1, tag[2:]] for at, tag in enumerate(row["ner_tags"]) if tag != "O"]
        rows.append({"text": " ".join(row["tokens"]) + ".", "label": marked})
    run = tlkit.finetune("ner", model=model(), train=rows, out=tmp_path, learning_rate=5e-3, epochs=6)
    assert [x["text"] for x in tlkit.load(run).predict(["we met Omar in Rome."])[0]["entities"]] == ["Omar", "Rome"]


@pytest.mark.slow
def test_plain_labels_are_learned_and_scored_by_word(model, tmp_path):
    def rows(*arguments):
        return [
            {"tokens": x["tokens"], "upos": ["X" if t == "O" else "PROPN" for t in x["ner_tags"]]}
            for x in tiny.tagged(*arguments)
        ]

    run = tlkit.finetune(
        "tag", model=model(), train=rows(160), dev=rows(20, 1), out=tmp_path, learning_rate=5e-3, epochs=5
    )
    assert run.metrics["dev"]["accuracy"] == 1
    (tmp_path / "tlkit.json").unlink()  # as anyone's checkpoint
    scores = tlkit.evaluate(
        model=run, data=[{"tokens": ["Ana", "Omar", "the", "a"], "pos": ["propn", "PROPN", "X", "DET"]}]
    )
    assert (scores["accuracy"], scores["words"], scores["by_class"]["DET"]["support"]) == (0.75, 4, 1)


def test_a_flag_for_another_task_is_refused(tagger):
    with pytest.raises(TlkitError, match="--top-k does not apply"):
        tlkit.load(tagger, top_k=2)


@pytest.mark.parametrize("size", [1, 40])
def test_marks_that_group_nothing_leave_sentences_alone(model, tmp_path, size):
    run = tlkit.finetune("ner", model=model(), train=in_documents(tiny.tagged(40), size), out=tmp_path, max_steps=1)
    assert (tlkit.load(run).task.context, run.metrics["dev"]["examples"]) == ("sentence", 4)
