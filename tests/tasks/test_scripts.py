"""Spans in text with no spaces, or inside a word, are learned and predicted at exactly their characters."""

import itertools

import numpy as np
import pytest
import transformers

import tlkit
from tests import tiny
from tlkit.data.examples import Example
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.word_style import learn_splitter

# For each language: people, places, and the text between and after them.
LANGUAGES = [
    (["มานี", "สมชาย"], ["เชียงใหม่", "ภูเก็ต"], "จะไป", "พรุ่งนี้"),
    (["王明", "李华"], ["北京", "上海"], "去", "了"),
    (["トム", "メアリー"], ["ローマ", "パリ"], "は", "ツアーへ"),
    (["민수", "지영"], ["서울", "부산"], "가 ", "에서 왔다"),
    (["Ana", "Omar"], ["Oslo", "Lima"], "'nun ", "-based"),
]
ROWS = [
    {
        "text": f"{person}{between}{place}{end}",
        "label": [[0, len(person), "PER"], [len(person + between), len(person + between + place), "LOC"]],
    }
    for people, places, between, end in LANGUAGES
    for person, place in itertools.product(people, places)
]


@pytest.fixture(scope="module")
def polyglot(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiny, "CHARACTERS", "".join(sorted({c for row in ROWS for c in row["text"]} - {" "})))
        return tiny.save_model(tmp_path_factory.mktemp("polyglot"), "bert")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["ner", "spans"])
def test_exactly_the_marked_characters(polyglot, tmp_path, task):
    run = tlkit.finetune(
        task,
        model=polyglot,
        train=ROWS,
        dev=ROWS,
        out=tmp_path,
        epochs=60,
        eval_every=60,
        learning_rate=1e-2,
        batch_size=20,
    )
    found = tlkit.load(run).predict([row["text"] for row in ROWS])
    assert [[[x["start"], x["end"], x["label"]] for x in one["entities"]] for one in found] == [
        x["label"] for x in ROWS
    ]


def test_a_probe_reads_the_same_characters(polyglot, tmp_path):
    run = tlkit.probe("ner", model=polyglot, train=ROWS, dev=ROWS, out=tmp_path, features="-1", control="none")
    assert run.metrics["dev"]["f1"] == pytest.approx(run.metrics["probing"]["probes"][0]["dev"]["f1"])


def test_a_corpus_with_a_character_on_each_line_splits_raw_text_so():
    splitter = learn_splitter([Example("서 울 에 ア ー", words=list("서울에アー"))])
    assert splitter.words(Example("부산에 ローマ Oslo")) == [*"부산에ローマ", "Oslo"]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_the_pieces_of_a_word_are_spelled_as_inside_one(model, family):
    tokens = Tokens(transformers.AutoTokenizer.from_pretrained(model(family)), 32)
    pieces = tokens.continued(tokens.words([["we", "x", "q", "z", "met"]])[0], [2, 3])
    assert pieces.ids.tolist() == tokens.texts(["we we xqz met"])[0][-len(pieces.ids) :].tolist()
    assert np.diff(pieces.bounds)[2:].tolist() == [1, 1, 1]
