"""The same sentences in every layout give the same examples."""

import json

import openpyxl
import pandas as pd
import pytest

import tlkit
from tlkit.data.columns import Columns
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

SENTENCES = [
    [
        ("Mira", "B-PER"),
        ("Lee", "I-PER"),
        ("Stone", "I-PER"),
        ("flew", "O"),
        ("to", "O"),
        ("Oslo", "B-LOC"),
        (",", "O"),
    ],
    [("#", "O"), ("NA", "O"), ("left", "O"), ("New", "B-LOC"), ("York", "I-LOC"), ("1", "O")],
    [("#Tom", "B-PER"), ("likes", "O"), ("I", "O")],
]
EXPECTED = [[list(column) for column in zip(*own, strict=True)] for own in SENTENCES]


def read(path, kind=kinds.ENTITIES, labels=True, **columns):
    return list(Reader(kind, columns=Columns(**columns)).read(path, labels=labels))


def words():
    for number, own in enumerate(SENTENCES):
        for at, (word, tag) in enumerate(own):
            goes_on = at + 1 < len(own) and own[at + 1][1][0] == "I"
            place = {("B", True): "B", ("B", False): "S", ("I", True): "M", ("I", False): "E"}.get((tag[0], goes_on))
            fine = tag if tag == "O" else place + tag[1:]
            first = tag if tag == "O" else f"{tag[2:]}-{tag[0]}"
            yield {"s": number, "n": at + 1, "w": word, "t": tag, "io": tag[2:] or "O", "bmes": fine, "first": first}


def columns(line, above="", between="\n", head=""):
    lines = [between * (x["n"] == 1 and x["s"] > 0) + above.format(**x) * (x["n"] == 1) + line(x) for x in words()]
    return head + "".join(f"{x}\n" for x in lines)


COLUMN_FILES = {
    "numbered": columns("{n}\t{w}\t{t}".format_map),
    "numbered, no blank lines": columns("{n} {w} {t}".format_map, between=""),
    "sentence ids": columns("s{s}\t{w}\t{t}".format_map, between=""),
    "sentence ids and numbers": columns("{s}\t{n}\t{w}\tNN\t{t}".format_map),
    "GermEval": columns("{n}\t{w}\t{t}\tO".format_map, "#\thttp://example.org/{s}\t[2009-10-17]\t\n"),
    "Universal NER": columns("{n}\t{w}\t{t}\t-\t-".format_map, "# sent_id = {s}\n# text = a b\n"),
    "MultiCoNER": columns("{w} _ _ {t}".format_map, "# id 5b{s}\tdomain=en\n"),
    "comment as wide as a word": columns("{w} {t}".format_map, "# sentence{s}\n"),
    "WikiANN": columns("en:{w}\t{t}".format_map),
    "chunks": columns("{w} NN B-NP {t}".format_map),
    "chunks last": columns("{w} NN {t} B-NP".format_map),
    "tag first": columns("{t}\t{w}".format_map),
    "IO": columns("{w}\t{io}".format_map),
    "BMES": columns("{w} {bmes}".format_map),
    "type first": columns("{w} {first}".format_map),
    "underscores": columns(lambda x: f"{x['w']} {x['t'].replace('-', '_')}"),
    "lower case": columns(lambda x: f"{x['w']} {x['t'].lower()}"),
    "KLUE": columns(lambda x: "{w}\t{t}".format_map(x) + "\n \tO" * (x["w"] == "to"), "## name : CHAR\tNE_TAG\n"),
    "JNLPBA": columns("{w}\t{t}".format_map, "###MEDLINE:95{s}\n\n"),
    "HIPE": columns("{w}\t{t}\t_".format_map, "# hipe:date = 1 {s}\n", head="TOKEN\tNE-COARSE-LIT\tMISC\n"),
    "header": columns("{n}\t{w}\t{t}".format_map, head="id\ttoken\ttag\n"),
}
TABLES = {
    "a.csv": columns('{s},"{w}",{t}'.format_map, between="", head="sentence_id,words,labels\n"),
    "first.csv": columns(
        lambda x: f"Sentence: {x['s']}" * (x["n"] == 1) + ',"{w}",NN,{t}'.format_map(x),
        between="",
        head="Sentence #,Word,POS,Tag\n",
    ),
    "blank.csv": columns("{w};{io}".format_map, between=";\n", head="token;label\n"),
    "a.tsv": columns("0\t{s}\t{w}\t{bmes}".format_map, between="", head="doc_id\tsent_id\ttoken\tner_tag\n"),
    "documents.csv": columns('{s},0,"{w}",{t}'.format_map, between="", head="doc_id,sentence,text,tag\n"),
    "a.jsonl": "".join(json.dumps({"sentence_idx": x["s"], "word": x["w"], "tag": x["t"]}) + "\n" for x in words()),
}
SAVED = {"plain": str, "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"), "cut": str.rstrip}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", [*COLUMN_FILES, *TABLES])
def test_the_same_sentences(tmp_path, name, saved):
    path = tmp_path / (name if name in TABLES else "a.txt")
    path.write_bytes(SAVED[saved]((COLUMN_FILES | TABLES)[name]).encode())
    assert [[x.words, x.label] for x in read(path)] == EXPECTED
    assert [x.words for x in read(path, labels=False)] == [own for own, _ in EXPECTED]
    assert [x.label for x in read(path, kinds.SPANS)][:2] == [[[0, 14, "PER"], [23, 27, "LOC"]], [[10, 18, "LOC"]]]


def test_every_layout_gives_the_same_score(tmp_path, tagger):
    paths = [tmp_path / name for name in ("a.csv", "first.csv", "GermEval", "IO", "WikiANN")]
    for path in paths:
        path.write_text((COLUMN_FILES | TABLES)[path.name])
    clean = tlkit.evaluate(model=tagger, data=[{"tokens": own, "ner_tags": tags} for own, tags in EXPECTED])
    assert clean["f1"] > 0 and list(tlkit.evaluate(model=tagger, data=paths).values()) == [clean] * len(paths)


def test_a_word_on_each_row_of_a_workbook_or_a_frame(tmp_path):
    rows = [[x["s"] + 0.0 if x["n"] == 1 else None, int(x["w"]) if x["w"] == "1" else x["w"], x["t"]] for x in words()]
    book = openpyxl.Workbook()
    for row in [["Sentence", "Token", "Label"], *rows]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for source in (tmp_path / "a.xlsx", pd.DataFrame(rows, columns=["Sentence", "Token", "Label"])):
        assert [[x.words, x.label] for x in read(source)] == EXPECTED


def test_words_in_rows_with_no_known_sentence_id_name_the_flag(tmp_path):
    (path := tmp_path / "a.csv").write_text(TABLES["a.csv"].replace("sentence_id", "satz"))
    with pytest.raises(tlkit.TlkitError, match="--sentence-column"):
        read(path)
    assert [[x.words, x.label] for x in read(path, sentence="satz")] == EXPECTED


def test_a_missing_word_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text(TABLES["a.csv"].replace('"NA"', ""))
    with pytest.raises(tlkit.TlkitError, match="line 10: the word is missing"):
        read(path)


def test_a_word_beside_its_sentence_is_not_gathered():
    rows = [{"sentence": "we left the bank today", "word": word} for word in ("we", "bank", "left")]
    assert [x.text for x in read(rows, kinds.UNLABELLED, labels=False)] == ["we left the bank today"] * 3


def test_a_word_may_be_a_no_break_space_and_a_character_may_have_its_position(tmp_path):
    (path := tmp_path / "a.csv").write_text(TABLES["a.csv"].replace('"NA"', "\xa0"))
    assert read(path)[1].words[1] == "\xa0"
    (path := tmp_path / "a.txt").write_text("李0\tB-PER\n明1\tI-PER\n10\tO\n")
    assert read(path)[0].words == ["李", "明", "1"]


def test_bare_tags_have_one_type(tmp_path):
    (path := tmp_path / "a.txt").write_text("a B\nb I\nc O\nd B\n")
    assert read(path)[0].label == ["B-ENTITY", "I-ENTITY", "O", "B-ENTITY"]


def test_parts_of_speech_are_not_taken_for_io_tags(tmp_path):
    (path := tmp_path / "a.txt").write_text("I O\nsaw V\na D\nbig A\nfilm N\n")
    with pytest.raises(tlkit.TlkitError, match="use the task `tag`"):
        read(path)


def test_layers_of_tags(tmp_path):
    (path := tmp_path / "a.tsv").write_text("1\tFC\tB-ORG\tO\n2\tBonn\tI-ORG\tB-LOC\n3\tin\tO\tO\n4\tRom\tB-LOC\tO\n")
    (outer,), (both,) = read(path), read(path, kinds.SPANS)
    assert outer.label == ["B-ORG", "I-ORG", "O", "B-LOC"]
    assert both.label == [[0, 7, "ORG"], [3, 7, "LOC"], [11, 14, "LOC"]] and not both.remarks
    assert read(path, label="4")[0].label == ["O", "B-LOC", "O", "O"]


def test_gold_beside_predicted_tags_is_no_layer(tmp_path):
    (path := tmp_path / "a.txt").write_text("a B-X B-X\nb O O\nc B-X B-X\nd B-X O\n")
    with pytest.raises(tlkit.TlkitError, match="Choose one with --label-column"):
        read(path, kinds.SPANS)
    assert len(read(path, kinds.SPANS, label="2")[0].label) == 3


PAIR = ["Mira sings.", {"entities": [[0, 4, "PER"]]}]
DOC = {"text": "Mira sings.", "ents": [{"start": 0, "end": 4, "label": "PER"}], "tokens": [{"id": 0}]}


@pytest.mark.parametrize("name", ["a.json", "a.txt"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps([PAIR]),
        json.dumps([PAIR], indent=1),
        json.dumps(PAIR) + "\n",
        json.dumps({"classes": ["PER"], "annotations": [PAIR, None]}),
        json.dumps({"classes": [{"id": 1, "name": "PER"}], "examples": [DOC]}, indent=1),
        json.dumps(DOC, indent=2),
        json.dumps({"text": "Mira sings.", "spans": {"sc": DOC["ents"]}}),
        json.dumps(
            {"tokens": ["Mira", "sings", "."], "entities": [{"start": 0, "end": 1, "type": "PER", "text": "Mira"}]}
        ),
    ],
)
def test_spacys_layouts(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [(x.words, x.label) for x in read(tmp_path / name)] == [(["Mira", "sings", "."], ["B-PER", "O", "O"])]


def test_json_that_could_be_read_in_two_ways(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps({"train": [PAIR], "test": [PAIR]}))
    with pytest.raises(tlkit.TlkitError, match='"train", "test"'):
        read(path)
    with pytest.raises(tlkit.TlkitError, match="--span-end exclusive"):
        read([{"tokens": ["a", "b"], "entities": [[0, 1, "X"]]}])


def test_spacys_cats():
    rows = [("a", {"cats": {"X": 1.0, "Y": 0.0}}), ("b", {"cats": {"X": False, "Y": True}})]
    assert [x.label for x in read(rows, kinds.CLASS)] == ["X", "Y"]
    assert [x.label for x in read([{"text": "a", "cats": {"X": x}} for x in (1, 0)], kinds.CLASS)] == ["X", "not X"]
    assert read([{"text": "a", "cats": {"X": 1, "Y": 1, "Z": 0}}], kinds.CLASSES)[0].label == ["X", "Y"]


@pytest.mark.parametrize("line", ["__label__a b, c", "b, c __label__a", "__label__a , b, c", " __label__a\tb, c"])
def test_fasttext(tmp_path, line):
    (path := tmp_path / "cooking.train").write_text(f"{line}\n\n__label__d __label__e-f g\n")
    assert [(x.text, x.label) for x in read(path, kinds.CLASSES)] == [("b, c", ["a"]), ("g", ["d", "e-f"])]
    assert [x.text for x in read(path, kinds.CLASS, labels=False)] == ["b, c", "g"]


@pytest.mark.parametrize(
    ("texts", "labels", "kind", "line", "label"),
    [
        ("train_text.txt", "train_labels.txt", kinds.CLASS, "2", "2"),
        ("seq.in", "label", kinds.CLASS, "fly", "fly"),
        ("seq.in", "seq.out", kinds.ENTITIES, "O B-LOC", ["O", "B-LOC"]),
        ("train.words.txt", "train.tags.txt", kinds.ENTITIES, "O S-LOC", ["O", "B-LOC"]),
    ],
)
def test_texts_beside_labels(tmp_path, texts, labels, kind, line, label):
    (tmp_path / texts).write_text("to, Oslo\n")
    (tmp_path / labels).write_text(line)
    for source in (tmp_path / texts, tmp_path):
        assert [(x.text, x.label) for x in read(source, kind)] == [("to, Oslo", label)]
    (tmp_path / labels).write_text(f"{line}\n{line}\n")
    with pytest.raises(tlkit.TlkitError, match="has 1 lines and"):
        read(tmp_path / texts, kind)


def test_a_file_of_labels_by_any_name(tmp_path):
    (tmp_path / "x.txt").write_text("a\nb\n")
    (tmp_path / "y.txt").write_text("good\nbad\n")
    with pytest.raises(tlkit.TlkitError, match="--train-target"):
        tlkit.check("classify", train=tmp_path / "x.txt")
    found = tlkit.check("classify", train=tmp_path / "x.txt", train_target=tmp_path / "y.txt")
    assert found["splits"]["train"]["labels"] == {"good": 1, "bad": 1}


def studio(text, *values):
    return [{"data": {"text": text}, "annotations": [{"result": [{"value": value} for value in values]}]}]


def test_label_studios_taxonomies():
    region = {"start": 0, "end": 4, "text": "Oslo"}
    city = region | {"taxonomy": [["LOC", "city"]]}
    assert read(studio("Oslo", city))[0].label == ["B-LOC/city"]
    assert read(studio("Oslo", region | {"labels": ["LOC"]}, city))[0].label == ["B-LOC"]
    assert read(studio("Oslo", region | {"labels": ["A", "B"]}), kinds.SPANS)[0].label == [[0, 4, "A"], [0, 4, "B"]]
    assert read([{"text": "Oslo", "annotation_id": 1, "kind": [city]}])[0].label == ["B-LOC/city"]
    assert read(studio("a", {"taxonomy": [["x", "y"], ["z"]]}), kinds.CLASSES)[0].label == ["x/y", "z"]
    with pytest.raises(tlkit.TlkitError, match="not of plain text"):
        read(studio("Oslo", region | {"hypertextlabels": ["LOC"]}))


def test_label_studios_short_forms_keep_every_control_and_leave_out_what_was_not_labelled():
    person, place = ([{"start": at, "end": at + 1, "labels": [name]}] for at, name in ((0, "PER"), (2, "LOC")))
    rows = [
        {"text": "a b", "annotation_id": 1, "people": json.dumps(person), "places": place},
        *({"text": "c", "annotation_id": number, "people": ""} for number in (2, "")),
    ]
    assert [x.label for x in read(rows)] == [["B-PER", "B-LOC"], ["O"]]


@pytest.mark.parametrize("address", ["/data/upload/1/a.txt", "/data/local-files/?d=a.txt", "s3://b/a.txt"])
def test_the_address_of_an_upload_is_no_text(address):
    with pytest.raises(tlkit.TlkitError, match="addresses of files"):
        read(studio(address, {"choices": ["good"]}), kinds.CLASS)
