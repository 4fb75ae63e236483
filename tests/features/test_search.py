"""Search is exact, whatever the size of its blocks."""

import json
import sys

import bm25s
import numpy as np
import pandas
import pytest
import Stemmer

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.data import cache
from tlkit.data.examples import Example, Split
from tlkit.features.search import bm25, duplicates, in_store, ranking, vectors
from tlkit.features.search.terms import Terms

ROWS = [row | {"score": at, "tags": ["a", at]} for at, row in enumerate(tiny.documents(40))]
ROWS += [ROWS[3] | {"_id": "copy"}, {"_id": "blank", "title": "", "text": " ", "score": None, "tags": None}]
QUERIES = ["Ana saw a film", "Oslo bank", "zebra"]


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (bm25, ranking, vectors, duplicates):
        monkeypatch.setattr(module, "BLOCK", 7)
    monkeypatch.setattr(vectors, "MOST_ROWS", 5)
    monkeypatch.setattr(ranking, "QUERIES_AT_A_TIME", 2)


@pytest.fixture(scope="module")
def store(embedder, tmp_path_factory):
    return tlkit.extract(
        model=embedder, data=ROWS, level="passage", max_length=16, out=tmp_path_factory.mktemp("store")
    )


def by_bm25s(texts, queries):
    def terms(some):
        return bm25s.tokenize(some, stemmer=Stemmer.Stemmer("english"), return_ids=False, show_progress=False)

    (index := bm25s.BM25()).index(terms(texts), show_progress=False)
    return np.array([index.get_scores(query) if query else np.zeros(len(texts)) for query in terms(queries)])


def test_bm25_in_blocks_is_the_librarys_over_the_whole(small_blocks):
    texts = [""] * 8 + [row["text"] + " of the running films" * (at % 3) for at, row in enumerate(ROWS)]
    queries = [*QUERIES, "run film film", "the"]
    found = np.hstack(list(bm25.Bm25.of(Split("", lambda: map(Example, texts))).scores(queries)))
    np.testing.assert_allclose(found, by_bm25s(texts, queries), rtol=1e-5)


def test_terms_follow_the_language_and_the_script():
    german = Terms.of(
        ["Die Häuser stehen seit vielen Jahren an der Straße, und niemand hat sie jemals bewohnt oder gekauft."]
    )
    assert german(["die Häuser"]) == german(["Haus"]) == [["haus"]]
    assert Terms("zh")(["北京大学 GPU"]) == [["gpu", "北京", "京大", "大学", *"北京大学"]]
    assert Terms("hi").words("हिन्दी भाषा") == ["हिन्दी", "भाषा"]


@pytest.mark.parametrize("method", ranking.METHODS)
def test_a_store_is_searched_as_brute_force_would(store, embedder, small_blocks, method):
    store = tlkit.open_features(store)
    asked = tlkit.Embedder(embedder, sentence_pool="model", normalize=True).sentences(QUERIES)
    cosines = np.array([(rows @ asked.T).max(0) for rows in list(store)[:-1]]).T
    words = by_bm25s(list(store.texts()), QUERIES)
    standard = [(x - x.mean(1, keepdims=True)) / np.maximum(x.std(1, keepdims=True), 1e-9) for x in (cosines, words)]
    expected = {"vectors": cosines, "bm25": words, "hybrid": standard[0] + 0.5 * standard[1][:, :-1]}[method]
    for query, scores, hits in zip(asked, expected, store.search(QUERIES, 12, method=method), strict=True):
        best = np.sort(scores[scores > 0] if method == "bm25" else scores)[::-1][:12]
        assert [hit["score"] for hit in hits] == pytest.approx(best, abs=1e-3)
        for hit in hits:
            assert hit["score"] == pytest.approx(scores[hit["example"]], abs=1e-3)
            assert hit["passage"] == store.example(hit["example"])["passages"][(store[hit["example"]] @ query).argmax()]
            assert (
                hit["passage"] == hit["text"][hit["start"] : hit["end"]] and hit["_id"] == ROWS[hit["example"]]["_id"]
            )


def test_a_store_keeps_the_other_columns(store):
    expected = {"_id": "d5", "title": ROWS[5]["title"], "source_score": 5, "tags": ["a", 5]}
    assert store.example(5).items() >= expected.items() <= store.trace(store.offsets[5]).items()
    assert store.example(5)["text"] == f"{ROWS[5]['title']} {ROWS[5]['text']}" and store.meta["columns"] == list(
        expected
    )
    assert store.to_dataset()[5].items() >= (expected | {"tags": '["a", 5]'}).items()
    assert store.empty.tolist() == [41] and len(store.search("bank", 1000)) == 41


def test_passages_cover_a_text_and_each_is_read_as_it_would_be_alone(store, embedder):
    example, alone = store.example(0), tlkit.Embedder(embedder, sentence_pool="model", normalize=True)
    starts, ends = np.array(example["offsets"]).T
    assert len(starts) > 1 and starts[0] == 0 and ends[-1] == len(example["text"]) and (starts[1:] < ends[:-1]).all()
    np.testing.assert_allclose(store[0], alone.sentences(example["passages"]), atol=1e-5)


def test_a_store_of_sentences_gives_its_best_passage_too(embedder, tmp_path):
    rows = [{"id": 1, "text": "bank " * 40 + "Oslo Lima " * 10}, {"id": 3, "text": " "}, {"id": 2, "text": "very dull"}]
    store = tlkit.extract(model=embedder, data=rows, level="sentence", max_length=16, out=tmp_path / "s", map=False)
    first, second = store.search("Oslo Lima", method="bm25") + store.search("very dull", 1)
    assert first["id"] == 1 and "bank" not in first["passage"] and second["passage"] == "very dull"
    assert [hit["id"] for hit in store.search("dull", method="vectors")] == [2, 1]
    words = tlkit.extract(model=embedder, data=rows, out=tmp_path / "w", map=False)
    with pytest.raises(TlkitError, match="--level passage"):
        words.search("Oslo")


@pytest.mark.parametrize("least", [0.9, 1])
def test_groups_are_those_of_all_pairs(small_blocks, least):
    from scipy.sparse.csgraph import connected_components

    rows = np.random.default_rng(0).normal(size=(60, 5)).astype("f4")
    rows[[20, 55]] = rows[1]
    cosines = (unit := vectors.unit_rows(rows)) @ unit.T - 2 * np.eye(60)
    parts = connected_components(cosines >= least - 1e-6)[1]
    expected = {tuple(np.flatnonzero(parts == part)) for part in parts if (parts == part).sum() > 1}
    groups = duplicates.near_copies(vectors.Spooled(rows[:, None]), least)
    assert set(map(tuple, groups)) == expected and len(groups[0]) == max(map(len, expected))
    assert all(score == pytest.approx(cosines[at].max(), abs=1e-5) for group in groups for at, score in group.items())


def test_find_prints_and_writes_rows_with_their_columns(store, tmp_path, capsys, monkeypatch):
    main(["find", "--store", str(store.path), "--text", *QUERIES[:2], "--top-k", "3"])
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [(row["query"], row["rank"]) for row in rows] == [(x, rank) for x in QUERIES[:2] for rank in (1, 2, 3)]
    (queries := tmp_path / "q.csv").write_text("id,question\nq7,=Oslo bank\n")
    table = pandas.read_csv(tlkit.find(store=store, data=queries, top_k=3, out=tmp_path / "found.csv"))
    assert table["query_id"].tolist() == ["q7"] * 3 and table["query"][0] == "'=Oslo bank"
    assert [(row["group"], row["_id"]) for row in tlkit.find(store=store, duplicates=True, min_score=1)] == [
        (1, "d3"),
        (1, "copy"),
    ]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main(["find", "--store", str(store.path), "--duplicates"])
    assert "_id copy" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("ending", "read"), [(".csv", pandas.read_csv), (".xlsx", pandas.read_excel), (".parquet", pandas.read_parquet)]
)
def test_a_table_of_no_finds_has_the_usual_columns(store, tmp_path, monkeypatch, ending, read):
    def found(name, **flags):
        return read(tlkit.find(store=store, out=tmp_path / f"{name}{ending}", **flags))

    full = found("hits", text="Oslo", method="bm25"), found("copies", duplicates=True)
    monkeypatch.setattr(in_store, "near_copies", lambda *_: [])
    empty = found("no-hits", text="qqqq", method="bm25"), found("no-copies", duplicates=True)
    for some, none in zip(full, empty, strict=True):
        assert len(some) > len(none) == 0 and list(some.columns) == list(none.columns)


@pytest.mark.parametrize(
    ("arguments", "cause"), [((["a", " "],), "Query 2"), (("a", 0), "whole number"), ((7,), "Query 1")]
)
def test_a_bad_question_is_refused(store, arguments, cause):
    with pytest.raises(TlkitError, match=cause):
        store.search(*arguments)


def test_the_index_of_a_large_store_is_made_once(store, monkeypatch):
    monkeypatch.setattr(cache, "LEAST_SIZE", 0)
    first = tlkit.open_features(store).search(QUERIES, method="hybrid")
    monkeypatch.setattr(bm25, "_write", None)
    assert tlkit.open_features(store).search(QUERIES, method="hybrid") == first
