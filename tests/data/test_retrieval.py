"""Queries, documents and judgements, in each layout that people have them in."""

import pandas
import pytest

from tests import tiny
from tlkit import TlkitError
from tlkit.data.retrieval.collection import Collection
from tlkit.data.retrieval.judged import Judged, judged_as
from tlkit.runs.commands import inference_settings
from tlkit.training.embedding.splits import distinct_documents, with_held_out_sentences


def read(source, **flags):
    settings = inference_settings("evaluate", {"model": "m", "data": source, **flags})
    return Collection(settings, settings.data).read(settings.data, "the data")


def by_text(split):
    texts = {judged_as(document): document.text for document in split.documents}
    return {query.text: {texts[name]: grade for name, grade in query.label.items()} for query in split}


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


EXPECTED = {"why rain": {"Clouds hold water": 2, "Sand is dry": 0}, "what is dry": {"Sand is dry": 1}}
CORPORA = {
    "c.jsonl": '{"_id": "7", "title": "Clouds", "text": "hold water"}\n{"_id": "x", "text": "Sand is dry"}',
    "c.csv": "\ufeffDoc ID;Body\r\n7;Clouds hold water\r\nx;Sand is dry\r\n",
    "c.tsv": "7\tClouds hold water\nx\tSand is dry\n",
    "c.trec": "<DOC>\n<DOCNO> 7 </DOCNO>\n<HEAD>Clouds</HEAD><TEXT>\nhold water\n</TEXT></DOC><doc><docno>x</docno>\n"
    "<text>Sand is dry</text></doc>\n",
}
QUERIES = {
    "q.tsv": "1\twhy rain\n2\twhat is dry\n3\tnot judged\n",
    "q.jsonl": '{"qid": 1, "query": "why rain"}\n{"qid": 2.0, "query": "what is dry"}',
    "topics": "<top>\n<num> Number: 1\n<title> why rain\n<desc> Description: More.\n</top>\n"
    "<top><num>2</num><title>what is dry</title></top>",
    "q.txt": "why rain\nwhat is dry\n",
}
JUDGEMENTS = {
    "qrels.txt": "1 0 7 2\n1 Q0 x -1\n\n2\t0\tx\t1\r\n",
    "j.tsv": "query-id\tcorpus-id\tscore\n1\t7\t2\n1\tx\t0\n2\tx\t1\n",
    "j.csv": "qid,docno,relevance\n1,7,2\n1,x,0\n2,x,1\n2,x,1\n",
    "three.tsv": "1\t7\t2\n1\tx\t0\n2\tx\t1\n",
}


@pytest.mark.parametrize("names", list(zip(JUDGEMENTS, QUERIES, CORPORA, strict=True)))
def test_judgements_name_their_texts_in_any_layout(tmp_path, names):
    data, queries, corpus = (written(tmp_path / x, (JUDGEMENTS | QUERIES | CORPORA)[x]) for x in names)
    assert by_text(read(data, queries=queries, corpus=corpus)) == EXPECTED


def test_a_folder_of_files_is_a_corpus_whose_ids_are_their_names(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    written(folder / "7.txt", "Clouds hold water")
    written(folder / "x.txt", "Sand is dry")
    data, queries = written(tmp_path / "j", JUDGEMENTS["qrels.txt"]), written(tmp_path / "q.tsv", QUERIES["q.tsv"])
    assert by_text(read(data, queries=queries, corpus=folder)) == EXPECTED


@pytest.mark.parametrize(
    ("judgements", "corpus", "cause"),
    [
        ("9 0 7 1\n", "7\tsome more words\n", "no query .9."),
        ("1 0 7 1\n1 0 7 2\n", "7\tsome more words\n", "line 2: .7. has a second grade"),
        ("1 0 7 1\n1 0\n", "7\tsome more words\n", "line 2: expected a judgement"),
        ("1 0 d7 1\n", "7\tsome more words\n", "marks no document .* --id-column"),
        ("1 0 7 1\n", "7\tsome more words\n7\tother words\n", "line 2: the id .7. stands twice"),
        ("1 0 7 1\n", "<DOC><DOCNO>7</DOCNO>cut", "not closed"),
    ],
)
def test_judgements_that_do_not_fit_are_refused(tmp_path, judgements, corpus, cause):
    files = {"queries": written(tmp_path / "q.tsv", QUERIES["q.tsv"]), "corpus": written(tmp_path / "c.txt", corpus)}
    with pytest.raises(TlkitError, match=cause):
        read(written(tmp_path / "qrels", judgements), **files)
    with pytest.raises(TlkitError, match="--queries and --corpus"):
        read(tmp_path / "qrels")


@pytest.mark.parametrize(
    "rows",
    [
        [{"anchor": "q", "positive": "a", "negative": "c"}, {"anchor": "Q ", "positive": "b", "negative": ""}],
        [{"query": "q", "pos": ["a", "b"], "neg": ["c"]}],
        [{"Question": "q", "Answers": "['a', 'b']", "negative_1": "c", "negative_2": "a"}],
        [{"query": "q", "passage": x, "label": y} for x, y in (("a", 1), ("b", "yes"), ("c", 0))],
        [
            {"premise": "q", "hypothesis": x, "label": y}
            for x, y in zip("abcd", ("entailment", "entailment", "contradiction", "neutral"), strict=True)
        ],
    ],
)
def test_pairs_and_triplets_are_told_from_their_columns(rows):
    assert by_text(read(rows)) == {"q": {"a": 1, "b": 1, "c": 0}}


def test_scores_and_classes_are_told_from_their_columns(tmp_path):
    scored = read(written(tmp_path / "s.csv", "sentence1;sentence2;score\na;b;4,5\nc;d;1\n;e;2\n"))
    assert not isinstance(scored, Judged) and [(x.text, x.pair, x.label) for x in scored] == [
        ("a", "b", 4.5),
        ("c", "d", 1),
    ]
    assert [finding.kind for finding in scored.left_out] == ["blank"]
    classes = read(pandas.DataFrame({"text": list("abca"), "intent": list("xxyx")}))
    assert classes.has_classes and [(x.text, x.label) for x in classes.documents] == [
        ("a", "x"),
        ("b", "x"),
        ("c", "y"),
    ]
    assert by_text(read([{"Frage": "was ist das", "Antwort": "das ist es"}])) == {"was ist das": {"das ist es": 1}}


def test_numbered_nli_labels_must_be_named():
    rows = [{"premise": "q", "hypothesis": "a", "label": 0}, {"premise": "q", "hypothesis": "c", "label": 2}]
    with pytest.raises(TlkitError, match="--label-map 0=entailment"):
        read(rows)
    assert by_text(read(rows, label_map="0=entailment,2=contradiction")) == {"q": {"a": 1, "c": 0}}


def test_answers_are_found_in_a_corpus_by_id_or_by_text(tmp_path):
    corpus = written(tmp_path / "c.jsonl", CORPORA["c.jsonl"])
    for rows in ([{"query": "q", "doc_id": 7}], [{"query": "q", "answer": "Hold  water"}]):
        assert by_text(split := read(rows, corpus=corpus)) == {"q": {"Clouds hold water": 1}}
        assert len(list(split.documents)) == 2
    added = read([{"query": "q", "answer": "new"}], corpus=corpus)
    assert len(list(added.documents)) == 3 and "added" in str(added.left_out[0])
    for flags, cause in (({"corpus": corpus}, "has no document .8."), ({}, "need --corpus")):
        with pytest.raises(TlkitError, match=cause):
            read([{"query": "q", "doc_id": 8}], **flags)


def test_no_held_out_sentence_stays_in_any_document():
    rows = [row | {"text": row["text"] + " we met in the bank today ."} for row in tiny.documents(40)]
    corpus = Collection(inference_settings("evaluate", {"model": "m", "data": "", "corpus": rows})).corpus
    splits = with_held_out_sentences(distinct_documents(corpus))
    texts = {document.id: document.text for document in splits["train"]}
    assert len(queries := list(splits["dev"])) == 20 and len(texts) == 40
    assert not any(query.text in text for query in queries for text in texts.values())
    assert all(query.label.keys() <= texts.keys() for query in queries)


def test_one_wrong_id_does_not_turn_the_others_into_texts(tmp_path):
    corpus, rows = (
        [{"id": at, "text": "a b"} for at in range(5)],
        [{"query": f"q{at}", "answer": f"{at}.0"} for at in range(6)],
    )
    assert [list(query.label) for query in read(rows[:5], corpus=corpus)] == [[str(at)] for at in range(5)]
    for flags, cause in (({"corpus": corpus}, "row 6: .* has no document"), ({}, "need --corpus")):
        with pytest.raises(TlkitError, match=cause):
            read(rows, **flags)


def test_a_first_row_that_may_be_a_text_is_not_lost_as_a_header(tmp_path):
    pairs = written(tmp_path / "pairs.tsv", "why does it rain\tclouds hold water\nwhat is dry\tsand is dry\n")
    with pytest.raises(TlkitError, match="--text-column 1 --pair-column 2"):
        read(pairs)
    assert len(by_text(read(pairs, text_column=1, pair_column=2))) == 2
    corpus = written(tmp_path / "corpus.csv", "clouds hold water\nsand is dry\n")
    with pytest.raises(TlkitError, match="--corpus-column 1"):
        read([{"query": "q", "answer": 2}], corpus=corpus)
    assert by_text(read([{"query": "q", "answer": 2}], corpus=corpus, corpus_column=1)) == {"q": {"sand is dry": 1}}
