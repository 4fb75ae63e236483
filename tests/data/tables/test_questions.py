import json

import datasets
import pandas as pd
import pytest

from tlkit import TlkitError
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

CONTEXT = "Ana left Oslo. Then Omar left Oslo too."
ANSWERS = [[{"text": "Oslo", "start": 30}], []]
HUB = [
    {"question": "Where?", "context": CONTEXT, "answers": {"text": ["Oslo"], "answer_start": [30]}},
    {"question": "Why?", "context": CONTEXT, "answers": {"text": [], "answer_start": []}},
]
QAS = [
    {"question": "Where?", "answers": [{"text": "Oslo", "answer_start": 30}], "is_impossible": False},
    {
        "question": "Why?",
        "answers": [],
        "plausible_answers": [{"text": "Ana", "answer_start": 0}],
        "is_impossible": True,
    },
]
ARTICLES = [{"title": "Trips", "paragraphs": [{"context": CONTEXT, "qas": QAS}]}]
FILES = {
    "squad.json": json.dumps({"version": "v2.0", "data": ARTICLES}),
    "indented.json": "\ufeff" + json.dumps({"data": ARTICLES, "version": 1.1}, indent=2),
    "articles.json": json.dumps(ARTICLES),
    "wrapped.json": json.dumps({"data": HUB}),
    "hub.jsonl": "\n".join(map(json.dumps, HUB)),
    "lists.csv": pd.DataFrame(HUB).to_csv(index=False),
    "arrays.csv": datasets.Dataset.from_list(HUB).to_pandas().to_csv(index=False),
    "typed.csv": f"Question;Passage;Answer;Answer start\nWhere?;{CONTEXT};Oslo ;30.0\nWhy?;{CONTEXT};;\n",
}


def read(source, labels=True):
    return list(Reader(kinds.ANSWERS).read(source, labels=labels))


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_examples(tmp_path, name):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    found = [(x.text, x.pair, x.label, x.document) for x in read(tmp_path / name)]
    assert found == [("Where?", CONTEXT, ANSWERS[0], 1), ("Why?", CONTEXT, ANSWERS[1], 1)]


@pytest.mark.parametrize(
    ("context", "cells", "start", "remark"),
    [
        (CONTEXT, {"answer": "Oslo", "answer_start": 28}, 30, "moved_answer"),
        (CONTEXT, {"answer": "Oslo"}, 9, "repeated_answer"),
        (CONTEXT, {"answer": "Lima"}, None, "absent_answer"),
        ("Anatomy by Ana", {"answer": "Ana"}, 11, None),
        ("By Zoe\u0308\u00a0Adams", {"answer": "zo\u00eb adams"}, 3, None),
        ("In 1843 [12]", {"answer": 1843}, 3, None),
        ("In 1843 [12]", {"answer": "[12]"}, 8, None),
    ],
)
def test_an_answer_is_found_in_its_context(context, cells, start, remark):
    (example,) = read([{"question": "?", "context": context, **cells}])
    assert (example.label[0]["start"], [x.kind for x in example.remarks]) == (start, [remark] * bool(remark))


def test_a_file_with_no_answer_at_all_has_no_labels():
    assert read([{"question": "?", "context": "a", "answer": ""}], labels=None)[0].label is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILES["squad.json"][:-40], "not valid JSON"),
        (FILES["squad.json"][:-1], "not valid JSON"),
        (FILES["squad.json"].replace("qas", "questions"), 'article 1: .* needs a "context" and a list "qas"'),
        (FILES["squad.json"].replace("30", '"x"'), "article 1 paragraph 1 question 1: an answer's start"),
        (FILES["squad.json"].replace("Why?", " "), "question 2 has no question"),
        ('{"question": "?", "answer": "a"}', "no column of contexts"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(TlkitError, match=message):
        read(tmp_path / "a.json")


@pytest.mark.slow
def test_squads_own_files(shared):
    assert len(read(shared / "squad/dev-v1.1.json")) == 10_570
    examples = read(shared / "squad/dev-v2.0.slice.json")
    assert (len(examples), sum(not x.label for x in examples), sum(len(x.remarks) for x in examples)) == (6078, 3168, 0)
