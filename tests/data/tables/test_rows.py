import csv
import gzip
import io
import json

import datasets
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import KINDS
from tlkit import TlkitError
from tlkit.data.columns import Columns
from tlkit.data.formats import json_files
from tlkit.data.reader import Reader
from tlkit.data.splits.finding import Splits
from tlkit.data.tables import kinds

ROWS = [("null", "None"), ("NA", "spam"), ("007", "None"), ("caf\u00e9, late", "spam")]
CLEAN = 'text,label\nnull,None\nNA,spam\n007,None\n"caf\u00e9, late",spam\n'
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def read(source, shape="class", **options):
    return [(example.text, example.label) for example in Reader(KINDS[shape], **options).read(source, labels=True)]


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
        ("a.csv", "Reviews\nExported in May, by the shop\n\n" + CLEAN),
        ("a.csv", "Reviews, all;\ntext;label\n" + "\n".join(map(";".join, ROWS))),
        ("a.csv", "sep=|\ntext|label\n" + "\n".join(map("|".join, ROWS))),
        ("a.csv", CLEAN.replace("spam", "['spam']")),
        ("a.txt", CLEAN),
        ("export", "\n".join(map(json.dumps, RECORDS))),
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
        ("a.csv", "text,label\na,1\ntext,label\nb,2\n", "line 3 repeats the header"),
        ("a.csv", "text,label,,\na,b,1,\n", 'line 2 has cells after "label"'),
        ("a.csv", 'text,label\na,"1,234"\n', 'line 2: "1,234" may be 1.234 or 1234. .* --decimal'),
        ("a.csv", "text;label\na;1,5\nb;2.5\nc;1.234\n", "line 4: .* --decimal"),
        ("a.csv", "text,label\na,1_000\n", "not a number"),
        ("a.csv.gz", "text,label\n", "not a whole gzip file"),
        ("a.xlsx", "text,label\n", "as XLSX"),
        ("a.xls", "", "does not read .xls"),
        ("a.json", '[{"text": "a", "label": 1},\n\n{"text" 1}]', "line 3: not valid JSON"),
        ("a.json", '[{"text": "a", "label": 1}', "not valid JSON"),
        ("a.json", '[{"text": "a", "label": 1}]\n[]', "line 2: .* more after the array"),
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


@pytest.mark.parametrize(("name", "text"), [("a.csv.gz", CLEAN), ("a.JSON.GZ", json.dumps(RECORDS))])
def test_gzip(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    assert read(tmp_path / name) == ROWS


def test_saved_data_sets(tmp_path):
    encoded = datasets.Dataset.from_list(RECORDS).class_encode_column("label")
    datasets.DatasetDict(train=encoded.select([0]), validation=encoded).save_to_disk(tmp_path)
    for source in (tmp_path, tmp_path / "validation"):
        assert read(Reader(kinds.CLASS).read(source, labels=True, split="dev")) == ROWS


def test_a_hub_id_with_a_config_and_a_split(monkeypatch):
    hub = {("a/b", "small"): {"train": RECORDS[:1], "extra_2": RECORDS}}
    monkeypatch.setattr(datasets, "load_dataset", lambda *name: hub[name])
    assert read(Reader(kinds.CLASS, config="small").read("a/b", labels=True, split="extra_2")) == ROWS
    with pytest.raises(TlkitError, match="--config"):
        Reader(kinds.CLASS).read("a/b", labels=True, split="train")


@given(st.lists(st.text(max_size=60), min_size=1, max_size=8), st.sampled_from([None, 2]))
def test_a_json_array_is_read_across_blocks(tmp_path_factory, texts, indent):
    path = tmp_path_factory.getbasetemp() / "array.json"
    path.write_text(json.dumps([{"text": x, "label": 1.5e-7, "flags": [False, None]} for x in texts], indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_files, "BLOCK", 7)
        assert read(path, "number") == [(text, 1.5e-7) for text in texts]


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["3,5", "1,234", "1.234", "1.234,5", "\u22122"], {}, [3.5, 1.234, 1234, 1234.5, -2]),
        (["3.5", "1,234", "1.234", "1,234.5", "1e-3"], {}, [3.5, 1234, 1.234, 1234.5, 0.001]),
        (["5.000", "1 234", "\uff11\uff0e\uff15"], {}, [5, 1234, 1.5]),
        (["0,125", "2,500"], {}, [0.125, 2.5]),
        (["1,234"], {"decimal": "comma"}, [1.234]),
        (["1,234"], {"decimal": "point"}, [1234]),
    ],
)
def test_a_column_shows_its_decimal_mark(file, cells, options, numbers):
    path = file("a.csv", "text;label\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert [label for _, label in read(path, "number", columns=Columns(**options))] == numbers


def test_a_text_that_spills_into_unnamed_columns_is_joined_and_reported(file):
    whole, spilled = Reader(kinds.CLASS).read(file("a.csv", "label,text,,\nx,a,,\ny,b,c,d\n"), labels=True)
    assert (whole.text, whole.remarks, spilled.text, spilled.remarks[0].kind) == ("a", (), "b,c,d", "spill")


def test_a_data_row_of_usual_names_is_not_taken_for_a_header(file):
    rows = [("hello", "ham"), ("review", "comment")]
    assert read(file("a.csv", "hello,ham\nreview,comment\n"), columns=Columns(text="1", label="2")) == rows


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('text,labels\na,"x, y"\nb,y\nc,\n', {}),
        ("text,labels\na,x|y\nb,y\nc,\n", {"label_separator": "|"}),
        ("text;labels\na;['x', 'y']\nb;[\"y\"]\nc;[]\n", {}),
        ("text;labels\na;['x' 'y']\nb;['y']\nc;[]\n", {}),
        ("text,x,y\na,1,TRUE\nb,0,1\nc,,0\n", {"label": "x,y"}),
    ],
)
def test_several_labels_in_a_row(file, text, options):
    assert read(file("a.csv", text), "classes", columns=Columns(**options)) == [
        ("a", ["x", "y"]),
        ("b", ["y"]),
        ("c", []),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'tokens,ner_tags\n"[\'Ana\', ""\'s""]","[\'B-PER\', \'O\']"\n'),
        ("a.tsv", "text\ttags\nAna 's\tB-PER O\n"),
        ("a.tsv", "token\ttag\nAna\tB-PER\n's\tO\n"),
        ("a.txt", "# id = 1\nAna S-PER\n's O\n"),
    ],
)
def test_words_and_tags_in_text_files(file, name, text):
    assert read(file(name, text), "tags") == [("Ana 's", ["B-PER", "O"])]


@pytest.mark.parametrize(("unit", "texts"), [(None, ["a, b", "c", "", "d"]), ("paragraph", ["a, b\nc", "d"])])
def test_plain_text_by_line_or_paragraph(file, unit, texts):
    examples = list(Reader(kinds.ENTITIES, unit=unit).read(file("a.txt", "a, b\nc\n\nd\n"), labels=False))
    assert [(example.text, example.document) for example in examples] == [(text, None) for text in texts]


@pytest.mark.parametrize("above", ["a,x\nb,y\nc,z\n", "a,spam\n", "a,0.25\n"])
def test_data_above_the_header_is_refused_with_its_line(file, above):
    with pytest.raises(TlkitError, match=r"a\.csv line 1 looks like data, but the header is on line"):
        read(file("a.csv", above + "text,label\nd,spam\ne,3\n"))
