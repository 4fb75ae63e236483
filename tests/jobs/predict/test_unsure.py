"""--min-score and --least-sure."""

import csv

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.text.near_copies import DistinctTexts, character_runs

TEXTS = ["very good", "the film", "we met today", "bad", "Ana saw a bank in Oslo", "good bad", "then Omar left"]


def test_a_classifier_abstains_below_the_least_score(classifier, tmp_path):
    plain = tlkit.load(classifier).predict(TEXTS)
    least = sorted(row["score"] for row in plain)[3]
    expected = [row | {"label": None} if row["score"] < least else row for row in plain]
    assert sum(row["label"] is None for row in expected) == 3
    flags = {"min_score": least, "abstain_by": "score"}
    assert tlkit.load(classifier, **flags).predict(TEXTS) == expected
    tlkit.predict(model=classifier, data=[{"text": x} for x in TEXTS], **flags, out=tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig")))
    assert [row["label"] for row in rows] == [row["label"] or "" for row in expected]


def test_a_tagger_leaves_out_entities_below_the_least_score(tagger):
    text = "Ana met Omar in Oslo then Lima"
    entities = tlkit.load(tagger).predict([text])[0]["entities"]
    least = sorted(entity["score"] for entity in entities)[2] - 1e-6
    raw, split = tlkit.load(tagger, min_score=least).predict([text, text.split()])
    assert raw["entities"] == [entity for entity in entities if entity["score"] >= least] and len(raw["entities"]) == 2
    tagged = [word for word, tag in zip(split["words"], split["tags"], strict=True) if tag != "O"]
    assert tagged == [entity["text"] for entity in raw["entities"]]


def test_a_task_that_cannot_abstain_says_so(model):
    with pytest.raises(TlkitError, match="--min-score is for one class"):
        tlkit.predict(model=model(), text=["Ana [MASK]"], min_score=0.5)


def test_the_least_sure_rows_come_first_with_their_own_columns(classifier, tmp_path):
    scores = {row["text"]: row["score"] for row in tlkit.load(classifier).predict(TEXTS)}
    data = tiny.write_jsonl(tmp_path / "pool.jsonl", [{"id": at, "text": text} for at, text in enumerate(TEXTS)])
    tlkit.predict(model=classifier, data=data, least_sure=3, out=tmp_path / "next.jsonl")
    rows = tiny.read_jsonl(tmp_path / "next.jsonl")
    assert [row["text"] for row in rows] == sorted(TEXTS, key=scores.get)[:3]
    assert all(TEXTS[row["id"]] == row["text"] for row in rows)


def test_near_copies_and_empty_rows_are_left_out(classifier):
    long = "Ana saw a bank in Oslo then we met Omar in Lima today"
    pool = [long, long.upper(), f"{long} !", long.replace("today", "then"), " ", "very good"]
    chosen = [row["text"] for row in tlkit.predict(model=classifier, data=[{"text": x} for x in pool], least_sure=9)]
    assert len(chosen) == 2 and "very good" in chosen


def test_a_sentence_is_as_sure_as_its_least_sure_word(tagger):
    chosen = tlkit.predict(model=tagger, text=["we met Ana in Oslo", "Zürich Xq 7 ?"], least_sure=1)
    assert [row["text"] for row in chosen] == ["Zürich Xq 7 ?"] and set(chosen[0]) == {"text", "entities"}


def test_near_copies_among_repetitive_rows_are_those_of_an_exact_search():
    texts = [character_runs(f"order {row['text']} was shipped") for row in tiny.reviews(600)]
    distinct, kept = DistinctTexts(), []
    for runs in texts:
        is_new = all(len(runs & other) < 0.7 * len(runs | other) for other in kept)
        assert distinct.add(runs) == is_new
        kept += [runs] * is_new
    assert 50 < len(kept) < 550
