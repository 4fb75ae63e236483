"""Every file, column, control and kind of annotation is read or counted, and among two labels the user chooses."""

import json
import os
import tempfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.checks.counts import count_examples
from tlkit.data.columns import Columns
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

INPUTS = Path(__file__).parents[1] / "inputs"
WORDS = ["Mira", "Holt", "flew", "to", "Cape", "Verde", "today"]
TEXT, TAGS = " ".join(WORDS), ["B-PER", "I-PER", "O", "O", "B-LOC", "I-LOC", "O"]


def lines(*columns, separator="\t"):
    return "".join(separator.join(map(str, cells)) + "\n" for cells in zip(*columns, strict=True))


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


class Layer:
    """One more annotation, of one word, in each way of writing it."""

    def __init__(self, name, word):
        self.name, self.type, self.at, self.word = name, name.upper(), word, WORDS[word]
        self.start = TEXT.index(self.word)
        self.end = self.start + len(self.word)
        self.tags = [f"B-{self.type}" if at == word else "O" for at in range(len(WORDS))]
        self.span = {"start": self.start, "end": self.end, "label": self.type}


def label_studio(*results):
    return {"a.json": json.dumps([{"data": {"text": TEXT}, "annotations": [{"result": list(results)}]}])}


def webanno(x):
    head = "#FORMAT=WebAnno TSV 3.3\n#T_SP=a.NamedEntity|value\n" + (f"#T_SP=a.My{x.name}|kind\n" if x else "")
    more = [[tag[2:] or "_" for tag in x.tags]] if x else []
    return {"a.tsv": head + lines([f"1-{n}" for n in range(1, 8)], ["0-1"] * 7, WORDS, ["PER", *"_" * 6], *more)}


def bioc(x):
    entity = {"infons": {"type": "PER"}, "text": "Mira", "locations": [{"offset": 0, "length": 4}]}
    passage = {"offset": 0, "text": TEXT, "annotations": [entity]}
    return {
        "a.json": json.dumps({"documents": [{"id": "1", "passages": [passage], "relations": [{"id": 1}] * bool(x)}]})
    }


def conllu(x):
    misc = [f"NE={tag}" + (f"|x{x.name}={x.tags[at]}" if x else "") for at, tag in enumerate(TAGS)]
    return {"a.conllu": lines(range(1, 8), WORDS, *[["_"] * 7] * 7, misc)}


SPAN = {"from_name": "label", "value": {"start": 0, "end": 4, "labels": ["PER"]}}
CHOICE = {"from_name": "topic", "value": {"choices": ["travel"]}}
# For each reader: its kind of label, and its files without and with one more layer.
LAYOUTS = {
    "CoNLL": (kinds.ENTITIES, lambda x: {"a.conll": lines(WORDS, TAGS, *[x.tags] if x else [])}),
    "CoNLL for spans": (kinds.SPANS, lambda x: {"a.conll": lines(WORDS, *[x.tags] if x else [], TAGS)}),
    "CoNLL for tags": (kinds.WORD_LABELS, lambda x: {"a.conll": lines(WORDS, *[x.tags] if x else [], TAGS)}),
    "CoNLL-U": (kinds.ENTITIES, conllu),
    "WebAnno": (kinds.SPANS, webanno),
    "BioC": (kinds.ENTITIES, bioc),
    "lists of tags": (
        kinds.ENTITIES,
        lambda x: {"a.jsonl": jsonl({"tokens": WORDS, "ner_tags": TAGS} | ({f"x_{x.name}_x": x.tags} if x else {}))},
    ),
    "a word in each row": (
        kinds.ENTITIES,
        lambda x: {
            "a.csv": lines(
                ["sentence_id", *"1" * 7],
                ["word", *WORDS],
                ["tag", *TAGS],
                *[[f"x_{x.name}_x", *x.tags]] if x else [],
                separator=",",
            )
        },
    ),
    "Doccano": (
        kinds.SPANS,
        lambda x: {
            "a.jsonl": jsonl({"text": TEXT, "label": [[0, 4, "PER"]]} | ({f"x_{x.name}_x": [x.span]} if x else {}))
        },
    ),
    "Doccano's relations": (
        kinds.ENTITIES,
        lambda x: {"a.jsonl": jsonl({"text": TEXT, "entities": [], "relations": [{"type": x.type}] if x else []})},
    ),
    "spaCy's classes": (
        kinds.ENTITIES,
        lambda x: {"a.json": json.dumps([[TEXT, {"entities": [], "cats": {x.type: 1} if x else {}}]])},
    ),
    "a table of classes": (
        kinds.CLASS,
        lambda x: {"a.jsonl": jsonl({"text": TEXT, "label": "a"} | ({f"{x.name}_label": x.type} if x else {}))},
    ),
    "Label Studio's spans": (
        kinds.ENTITIES,
        lambda x: label_studio(SPAN, *[{"from_name": x.name, "value": {"choices": [x.type]}}] if x else []),
    ),
    "Label Studio's choices": (
        kinds.CLASS,
        lambda x: label_studio(CHOICE, *[{"from_name": x.name, "value": {"rating": x.at}}] if x else []),
    ),
    "Label Studio's short export": (
        kinds.CLASS,
        lambda x: {
            "a.json": json.dumps(
                [{"annotation_id": 1, "text": TEXT, "label": "a"} | ({f"x_{x.name}": "b"} if x else {})]
            )
        },
    ),
    "Argilla": (
        kinds.CLASS,
        lambda x: {
            "a.jsonl": jsonl(
                {"text": TEXT, "topic.responses": ["a"]} | ({f"x{x.name}.responses": [[x.span]]} if x else {})
            )
        },
    ),
    "Prodigy": (
        kinds.CLASS,
        lambda x: {
            "a.jsonl": jsonl({"text": TEXT, "answer": "accept", "accept": ["a"], "spans": [x.span] if x else []})
        },
    ),
    "BRAT": (
        kinds.SPANS,
        lambda x: {"a.txt": TEXT, "a.ann": "T1\tPER 0 4\tMira\n" + (f"{'REAMN#*'[x.at]}1\t{x.type} T1\n" if x else "")},
    ),
    "a file beside BRAT": (
        kinds.SPANS,
        lambda x: {"a.txt": TEXT, "a.ann": "T1\tPER 0 4\tMira\n"} | ({f"a.x{x.name}": TEXT} if x else {}),
    ),
    "PubTator": (
        kinds.ENTITIES,
        lambda x: {"a.txt": f"1|t|{TEXT}\n1\t0\t4\tMira\tPER\n" + (f"1\t{x.type}\tD1\tD2\n" if x else "")},
    ),
    "folders of classes": (
        kinds.CLASS,
        lambda x: {"a/1.txt": TEXT, "b/1.txt": "Rain."} | ({f"{'a/' * (x.at % 2)}2.x{x.name}": TEXT} if x else {}),
    ),
}


def outcome(kind, files):
    """The examples and the findings, or the message that refuses the files."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        try:
            split = Reader(kind).read(folder, labels=True)
            return [(x.text, x.label) for x in split], len(count_examples(split, labels=True, warns=False).remarks)
        except TlkitError as error:
            return str(error)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=15)
@given(st.builds(Layer, st.from_regex("[a-z]{2,8}", fullmatch=True), st.integers(0, len(WORDS) - 1)))
def test_one_more_layer_changes_the_examples_adds_a_finding_or_makes_the_user_choose(layout, layer):
    kind, files = LAYOUTS[layout]
    (examples, findings), after = outcome(kind, files(None)), outcome(kind, files(layer))
    assert examples and not findings
    assert "--label-column" in after if isinstance(after, str) else after != (examples, 0)


def read(path, kind=kinds.ENTITIES, labels=True, **columns):
    return Reader(kind, columns=Columns(**columns)).read(path, labels=labels)


def messages(split):
    return " ".join(map(str, count_examples(split, labels=None, warns=False).remarks))


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("kind", [kinds.ENTITIES, kinds.SPANS, kinds.WORD_LABELS])
def test_gold_beside_predicted_tags_is_refused_until_a_column_is_named(tmp_path, kind):
    path = written(tmp_path / "a.conll", lines(WORDS, TAGS, ["B-PER", "O", "B-LOC", "O", "O", "O", "O"]))
    with pytest.raises(TlkitError, match=r'"2", "3" could each be the labels.*--label-column'):
        read(path, kind)
    assert next(iter(read(path, kind, label="2"))).label in (TAGS, [[0, 9, "PER"], [18, 28, "LOC"]])


def test_columns_of_tags_that_share_no_type_are_both_read(tmp_path):
    people, places = ([tag if kind in tag else "O" for tag in TAGS] for kind in ("PER", "LOC"))
    columns = written(tmp_path / "a.conll", lines(WORDS, people, places))
    table = written(tmp_path / "a.jsonl", jsonl({"tokens": WORDS, "people": people, "places": places}))
    for split in (read(columns, kinds.SPANS), read(table, kinds.SPANS, label="people,places")):
        assert [x.label for x in split] == [[[0, 9, "PER"], [18, 28, "LOC"]]]
    assert (
        [x.label for x in read(columns, label="2,3")] == [x.label for x in read(table, label="people,places")] == [TAGS]
    )


def test_label_studios_controls_are_listed_and_chosen_by_name(tmp_path):
    with pytest.raises(TlkitError, match='controls "urgent", "refund" could each be'):
        read(INPUTS / "ls_two_controls.json", kinds.CLASS)
    assert [x.label for x in read(INPUTS / "ls_two_controls.json", kinds.CLASS, label="urgent")][:3] == [
        "yes",
        "yes",
        "no",
    ]
    ratings = label_studio(*({"from_name": name, "value": {"rating": x}} for name, x in (("food", 4), ("service", 2))))
    path = written(tmp_path / "a.json", ratings["a.json"])
    with pytest.raises(TlkitError, match='"food", "service"'):
        read(path, kinds.NUMBER)
    with pytest.raises(TlkitError, match='Did you mean "service"'):
        read(path, kinds.NUMBER, label="servise")
    assert [x.label for x in read(path, kinds.NUMBER, label="service")] == [2]


def test_a_single_choice_in_label_studios_short_export_is_one_label():
    cells = ["Shipping, returns", {"choices": ["Billing", "Shipping, returns"]}]
    rows = [{"annotation_id": 1, "text": "a", "topic": cell} for cell in cells]
    assert [x.label for x in read(rows, kinds.CLASSES)] == [["Shipping, returns"], ["Billing", "Shipping, returns"]]


@pytest.mark.parametrize("column", [None, "label", "label.responses"])
def test_argillas_votes_give_one_class(column):
    found = tlkit.check("classify", train=INPUTS / "argilla.jsonl", label_column=column)
    assert found["task"] == "classify" and found["splits"]["train"]["labels"] == {"late": 3, "billing": 2, "damage": 1}


def test_only_submitted_votes_count_and_a_tie_is_left_out():
    def row(*votes):
        return {"fields": {"body": "a"}, "responses": {"topic": [{"value": x, "status": y} for x, y in votes]}}

    rows = [row(("a", "draft"), ("a", "discarded"), ("b", "submitted")), row(("a", None), ("b", None)), row()]
    split = read(rows, kinds.CLASS)
    assert [x.label for x in split] == ["b"] and split.left_out[0].count == 2
    several = [{"text": "a", "topic.responses": [["a", "b"], ["a"], ["a", "c", "b"]]}]
    assert [x.label for x in read(several, kinds.CLASSES)] == [["a", "b"]]


def test_prodigys_decisions_on_several_labels_are_used_only_if_they_are_whole():
    def rows(*decisions):
        return [
            {"_input_hash": 1, "text": x, "label": y, "answer": "accept" if z else "reject"} for x, y, z in decisions
        ]

    whole = rows(("a", "X", 1), ("b", "X", 0), ("a", "Y", 1), ("b", "Y", 0))
    assert [(x.text, x.label) for x in read(whole, kinds.CLASSES)] == [("a", ["X", "Y"]), ("b", [])]
    for kind in (kinds.CLASS, kinds.CLASSES):
        with pytest.raises(TlkitError, match=r'none on "Y".*bias'):
            read([*whole[1::2], *rows(("c", "X", 0))], kind)
    assert [x.label for x in read(whole[:3], kinds.CLASS, label="X")] == ["X", "not X"]


def test_triggers_and_entities_with_a_gap_are_left_out_and_counted(tmp_path):
    annotations = "T1\tPER 0 4\tMira\nT2\tTravel 10 14\tflew\nE1\tTravel:T2 Agent:T1\nT3\tLOC 18 22;29 34\tCape today\n"
    written(tmp_path / "a.ann", annotations)
    split = read(written(tmp_path / "a.txt", TEXT), kinds.SPANS)
    assert [x.label for x in split] == [[[0, 4, "PER"]]]
    assert all(
        x in messages(split) for x in ("the trigger of an event", "an event is not", "has a gap, and is left out")
    )


def test_another_sheet_or_list_of_rows_is_counted(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text"]), book.active.append(["a"]), book.create_sheet("More").append(["b"])
    book.save(tmp_path / "a.xlsx")
    assert 'sheet "More"' in messages(read(tmp_path / "a.xlsx", kinds.CLASS, labels=False))
    path = written(tmp_path / "a.json", json.dumps({"rows": [{"text": "a"}], "relations": [{"id": 1}]}))
    assert 'list "relations"' in messages(read(path, kinds.CLASS, labels=False))


def test_a_linked_folder_is_read_and_a_circle_or_a_dead_link_is_counted(tmp_path):
    written(tmp_path / "data/good/1.txt", "fine"), written(tmp_path / "elsewhere/1.txt", "poor")
    (tmp_path / "data/bad").symlink_to(tmp_path / "elsewhere")
    for name, target in (("back", ".."), ("dead.txt", "nowhere"), ("loop.txt", "loop.txt")):
        (tmp_path / "data/good" / name).symlink_to(target)
    split = read(tmp_path / "data", kinds.CLASS)
    assert [x.label for x in split] == ["bad", "good"] and split.left_out[0].count == 3


def test_a_folder_that_cannot_be_listed_is_an_error(tmp_path, monkeypatch):
    written(tmp_path / "good/1.txt", "fine"), written(tmp_path / "bad/1.txt", "poor")
    scan = os.scandir

    def refusing(path):
        if str(path).endswith("bad"):
            raise PermissionError(13, "Permission denied", path)
        return scan(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(TlkitError, match="bad: Permission denied"):
        read(tmp_path, kinds.CLASS)


@pytest.mark.parametrize("names", ["dev/1.txt test/1.txt ops/1.txt", "test.txt training.txt a.txt b.txt"])
def test_what_stands_beside_a_split_is_counted(classifier, tmp_path, capsys, names):
    for name in names.split():
        written(tmp_path / name, "very good")
    assert len(tlkit.predict(model=classifier, data=tmp_path, quiet=True)) == 1
    assert f"{len(names.split()) - 1} in all" in capsys.readouterr().err


def test_check_counts_a_file_beside_the_splits(tmp_path):
    for name in ("train", "dev", "more"):
        tiny.write_jsonl(tmp_path / f"{name}.jsonl", [row | {"text": name + row["text"]} for row in tiny.reviews(4)])
    (finding,) = tlkit.check("classify", data=tmp_path)["warnings"]
    assert (finding["kind"], finding["places"]) == ("skipped_file", [str(tmp_path / "more.jsonl")])


@pytest.mark.parametrize("note", ["Write __label__x before a text.", "__label__x is how it begins.\nThen the text.\n"])
def test_a_note_that_mentions_a_fasttext_label_is_a_note(tmp_path, note):
    written(tmp_path / "a.txt", note), written(tmp_path / "b.txt", "Rain.")
    assert [x.text for x in read(tmp_path, kinds.CLASS, labels=False)] == [note, "Rain."]


@pytest.mark.parametrize("data", [b"\0" * 100, *("two\nlines".encode(f"utf-16-{end}") for end in ("le", "be"))])
@pytest.mark.parametrize("unit", ["line", "file"])
def test_nuls_and_utf_16_without_a_mark_are_refused(tmp_path, data, unit):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(TlkitError, match=r"NUL.*--encoding"):
        list(Reader(kinds.CLASS, unit=unit).read(tmp_path / "a.txt", labels=False))
