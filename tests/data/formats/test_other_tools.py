"""The layouts of corpora and tools that have a short reader of their own."""

import json
from pathlib import Path

import pandas as pd
import pytest

import tlkit
from tlkit import TlkitError
from tlkit.data.columns import Columns
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

INPUTS = Path(__file__).parents[2] / "inputs"


def entities(source, **columns):
    split = Reader(kinds.SPANS, columns=Columns(**columns)).read(source, labels=True)
    return [(x.text[start:end], kind) for x in split for start, end, kind in x.label]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("webanno.tsv", [("Mira Holt", "PER"), ("Lima", "LOC"), ("Jon", "PER")]),
        ("ontonotes.gold_conll", [("Mira Holt", "PERSON"), ("Lima", "GPE"), ("Jon", "PERSON")]),
        ("bioc.xml", [("Aspirin", "Chemical"), ("fever", "Disease"), ("rash", "Disease")]),
        (
            "gliner.json",
            [("Mira Holt", "person"), ("Cape Verde", "place"), ("Jon Arne Berg", "person"), ("North Point", "place")],
        ),
    ],
)
def test_each_file_gives_its_entities_by_its_name_or_its_content(tmp_path, name, expected):
    (tmp_path / "data.txt").write_bytes((INPUTS / name).read_bytes())
    assert entities(INPUTS / name) == entities(tmp_path / "data.txt") == expected
    assert sum(tlkit.check("ner", train=INPUTS / name)["splits"]["train"]["labels"].values()) == len(expected)


@pytest.mark.parametrize(
    "wrap", [lambda x: {"documents": [x]}, lambda x: [{"documents": [x]}], lambda x: [x], lambda x: x]
)
def test_biocs_json_with_offsets_in_bytes_and_sentences(tmp_path, wrap):
    def part(offset, text, start, name):
        place = {"offset": start, "length": len(name.encode())}
        return {
            "offset": offset,
            "text": text,
            "annotations": [{"infons": {"type": "X"}, "text": name, "locations": [place]}],
        }

    passages = [
        part(0, "Café in Oslo", 9, "Oslo"),
        {"offset": 14, "infons": {}, "sentences": [part(14, "To Lima", 17, "Lima")]},
    ]
    (tmp_path / "a.json").write_text(json.dumps(wrap({"id": "1", "passages": passages})))
    assert entities(tmp_path / "a.json") == [("Oslo", "X"), ("Lima", "X")]


def test_webannos_stacked_and_escaped_values(tmp_path):
    head = "#FORMAT=WebAnno TSV 3.2\n#T_SP=a.POS|PosValue\n#T_SP=a.NamedEntity|value\n\n#Text=Oslo a_b\n"
    (tmp_path / "a.tsv").write_text(head + "1-1\t0-4\tOslo\tNNP\tORG[1]|MY\\_LOC[2]\t\n1-2\t5-8\ta\\_b\tNN\tORG[1]\t\n")
    assert entities(tmp_path / "a.tsv") == [("Oslo", "MY_LOC"), ("Oslo a_b", "ORG")]
    tags = Reader(kinds.WORD_LABELS, columns=Columns(label="POS.PosValue")).read(tmp_path / "a.tsv", labels=True)
    assert [x.label for x in tags] == [["NNP", "NN"]]


def test_trec_has_its_whole_label_or_the_coarse_one():
    for column, label in ((None, "NUM:dist"), ("coarse", "NUM")):
        first, *_ = Reader(kinds.CLASS, columns=Columns(label=column)).read(INPUTS / "trec.label", labels=True)
        assert (first.text, first.label) == ("How long is the canal ?", label)


def test_tags_that_are_numbers_are_named_by_the_label_map(tagger, tmp_path):
    names, path = ["0=O", "1=B-PER", "2=I-PER", "3=B-LOC"], INPUTS / "integer_tags.jsonl"
    (tmp_path / "a.conll").write_text("Mira 1\nHolt 2\nto 0\nLima 3\n\nJon 1\n")
    for data in (path, tmp_path / "a.conll"):
        assert tlkit.check("ner", train=data, label_map=names)["splits"]["train"]["labels"] == {"PER": 2, "LOC": 1}
    assert tlkit.evaluate(model=tagger, data=path, label_map=names)["entities"] == 3
    with pytest.raises(TlkitError, match="--label-map"):
        tlkit.check("ner", train=path)


def test_stanzas_entities_in_conllu(tmp_path):
    (tmp_path / "a.conllu").write_text("1\tOslo\t_\tPROPN\t_\t_\t0\t_\t_\tstart_char=0|ner=S-GPE\n")
    assert entities(tmp_path / "a.conllu") == [("Oslo", "GPE")]


@pytest.mark.parametrize("text", [{"Sentence": "We left New York"}, {"Word": ["We", "left", "New", "York"]}])
def test_kaggles_table_of_lists(tmp_path, text):
    row = {"Sentence #": "Sentence: 1", **text, "POS": ["P", "V", "N", "N"], "Tag": ["O", "O", "B-geo", "I-geo"]}
    pd.DataFrame([row]).to_csv(tmp_path / "ner.csv", index=False)
    assert entities(tmp_path / "ner.csv") == [("New York", "geo")]


@pytest.mark.parametrize("columns", [{}, {"text": "word", "label": "tag", "sentence": "sentence_id"}])
def test_words_that_hold_spaces(tmp_path, columns):
    (tmp_path / "a.csv").write_text("sentence_id,word,tag\n1,Hà Nội,B-LOC\n1,rất đẹp,O\n2,Việt Nam,B-LOC\n2,ơi,O\n")
    assert entities(tmp_path / "a.csv", **columns) == [("Hà Nội", "LOC"), ("Việt Nam", "LOC")]


def test_the_end_of_a_span_of_words_is_settled_by_the_data_or_by_a_flag():
    def rows(*spans):
        return [{"tokens": ["Mira", "Holt", "left", "Cape", "Verde"], "entities": [[*span, "X"] for span in spans]}]

    with pytest.raises(TlkitError, match=r'"Mira" or "Mira Holt".*--span-end'):
        entities(rows((0, 1)))
    assert (
        entities(rows((0, 1)), span_end="inclusive")
        == entities(rows((0, 2)), span_end="exclusive")
        == [("Mira Holt", "X")]
    )
    assert entities(rows((0, 1), (3, 3))) == [("Mira Holt", "X"), ("Cape", "X")]
    assert entities(rows((0, 1), (3, 5))) == [("Mira", "X"), ("Cape Verde", "X")]


def test_spans_of_characters_that_name_their_last_letter_need_the_flag():
    rows = [{"text": "Mira left Oslo", "label": [[0, 3, "PER"], [10, 13, "LOC"]]}]
    with pytest.raises(TlkitError, match="--span-end inclusive"):
        entities(rows)
    assert entities(rows, span_end="inclusive") == [("Mira", "PER"), ("Oslo", "LOC")]
