import csv
import io
import json

import datasets
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlkit import TlkitError
from tlkit.data.columns import Columns
from tlkit.data.sources import Reader, Splits

ROWS = [("null", "None"), ("NA", "spam"), ("007", "None"), ("caf\u00e9, late", "spam")]
CLEAN = 'text,label\nnull,None\nNA,spam\n007,None\n"caf\u00e9, late",spam\n'
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def read(source, shape="class", **options):
    return [(example.text, example.label) for example in Reader(shape, **options).read(source, labels=True)]


@pytest.fixture
def file(tmp_path):
    def written(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return written


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", "\n" + CLEAN.replace("\n", "\n\n") + ",\n"),
        ("a.csv", CLEAN.replace("\n", ",,\n")),
        ("a.csv", CLEAN.replace("text,label", " Text , LABEL").replace("spam", " spam ")),
        ("a.csv", "text;label\n" + "\n".join(map(";".join, ROWS))),
        ("a.tsv", "text\tlabel\n" + "\n".join(map("\t".join, ROWS))),
        ("a.json", json.dumps(RECORDS, indent=1)),
        ("a.json", "\n\n".join(map(json.dumps, RECORDS))),
        ("a.jsonl", "\ufeff" + "\r\n".join(map(json.dumps, RECORDS))),
    ],
)
def test_files_as_people_save_them_give_the_same_strings(file, name, text):
    assert read(file(name, text)) == ROWS


def test_data_in_memory_and_parquet_give_the_same_rows(tmp_path):
    encoded = datasets.Dataset.from_list(RECORDS).class_encode_column("label")
    encoded.to_parquet(tmp_path / "a.parquet")
    for source in (RECORDS, pd.DataFrame(RECORDS), encoded, encoded.with_format("numpy"), tmp_path / "a.parquet"):
        assert read(source) == ROWS


def test_an_encoding_is_named_and_never_guessed(file):
    path = file("a.csv", CLEAN, "cp1252")
    with pytest.raises(TlkitError, match=r"a\.csv is not utf-8 .* --encoding"):
        read(path)
    assert read(path, encoding="cp1252") == ROWS


def test_quotes_in_a_tsv_are_text_unless_the_file_is_quoted(file):
    texts = ["a", '"b', "c", 'd"']
    assert read(file("a.tsv", "text\tlabel\n" + "".join(f"{t}\tx\n" for t in texts))) == [(t, "x") for t in texts]
    assert read(file("b.tsv", 'text\tlabel\n"say ""hi"""\tx\n"a\nb"\ty\n')) == [('say "hi"', "x"), ("a\nb", "y")]


@given(st.lists(st.text('ab,;"\t\n\u2028 ', min_size=1).map(lambda text: f"x{text}"), min_size=1, max_size=5))
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, texts):
    buffer, path = io.StringIO(), tmp_path_factory.getbasetemp() / "written.csv"
    csv.writer(buffer).writerows([("text", "label"), *((text, "y") for text in texts)])
    path.write_bytes(buffer.getvalue().encode())
    assert read(path) == [(text, "y") for text in texts]


def test_a_file_without_a_header_is_read_by_column_number(file):
    path = file("a.tsv", "ham\thello\nspam\twin\n")
    with pytest.raises(TlkitError, match=r'columns are "ham", "hello".* --text-column'):
        read(path)
    assert read(path, columns=Columns(text="2", label="1")) == [("hello", "ham"), ("win", "spam")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "text\tlabel\na\t1\nb\n", "line 3 has 1 cells"),
        ("a.csv", "text,label\na,b,1\n", "line 2 has 3 cells"),
        ("a.csv", 'text,label\n"a,1\nb,2\n', "line 2: the row is not valid CSV"),
        ("a.csv", "text,label,label\na,1,2\n", 'several columns are named "label"'),
        ("a.csv", "text,label\na,high\n", 'line 2: the label "high" is not a number'),
        ("a.csv", "text,label\na,nan\n", "not a number"),
        ("a.csv", "review,tweet,label\na,b,1\n", "could each be meant"),
        ("a.csv", "", "is empty"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"label": 1}\n', 'line 2: "text" is missing'),
        ("a.jsonl", '{"text": "\\ud83d", "label": 1}\n', "surrogate"),
        ("a.parquet", "text,label\n", "as Parquet"),
    ],
)
def test_bad_input_is_refused_with_its_place(file, name, text, message):
    with pytest.raises(TlkitError, match=message):
        read(file(name, text), "number")


def test_a_folders_splits_are_found_by_name(file, tmp_path):
    train, dev = file("eng.train", ""), file("eng.testa", "")
    splits = Splits(tmp_path)
    assert [splits.get(name) for name in ("train", "dev", "test")] == [train, dev, None]
    file("valid.txt", "")
    with pytest.raises(TlkitError, match="could each be the dev split"):
        Splits(tmp_path).get("dev")
