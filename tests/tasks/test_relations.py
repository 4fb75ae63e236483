"""Relations: each layout gives the same ones, and they are learned, scored and written in their direction."""

import csv
import json

import pytest
from sklearn.metrics import f1_score

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.examples import Example
from tlkit.data.relations import entity_key
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks import Reader, kinds
from tlkit.tasks.relations import pairs
from tlkit.tasks.relations.task import Relations

TEXT = "Ana left Oslo ."
SPANS = [{"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 13, "label": "LOC"}]


def label_studio(**link):
    regions = [
        {"id": f"r{at}", "from_name": "label", "to_name": "text", "type": "labels"}
        | {"value": {"start": x["start"], "end": x["end"], "labels": [x["label"]]}}
        for at, x in enumerate(SPANS)
    ]
    result = [*regions, {"type": "relation", "labels": ["from"], **link}]
    return json.dumps([{"id": 1, "data": {"text": TEXT}, "annotations": [{"result": result}]}])


LAYOUTS = {
    "a.ann": "T1\tPER 0 3\tAna\r\nT2\tLOC 9 13\tOslo\r\nR1\tfrom Arg2:T1 Arg1:T2\t\r\n",
    "spert.json": json.dumps(
        [
            {
                "tokens": TEXT.split(),
                "entities": [{"type": "LOC", "start": 2, "end": 3}, {"type": "PER", "start": 0, "end": 1}],
                "relations": [{"type": "from", "head": 0, "tail": 1}],
            }
        ]
    ),
    "doccano.jsonl": json.dumps(
        {
            "text": TEXT,
            "entities": [
                {"id": 7 + at, "start_offset": x["start"], "end_offset": x["end"], "label": x["label"]}
                for at, x in enumerate(SPANS)
            ],
            "relations": [{"id": 1, "from_id": 8, "to_id": 7, "type": "from"}],
        }
    ),
    "right.json": label_studio(from_id="r1", to_id="r0", direction="right"),
    "left.json": label_studio(from_id="r0", to_id="r1", direction="left"),
    "TRAIN.TXT": '1\t"<e1>Ana</e1> left <e2>Oslo</e2> ."\r\nfrom(e2,e1)\r\nComment: none\r\n\r\n',
    "marks.csv": "sentence,relation\n<e2>Ana</e2> left <e1>Oslo</e1> .,from\n",
    "a.pubtator": "1|t|Ana left\n1|a|Oslo .\n1\t0\t3\tAna\tPER\tP1\n1\t9\t13\tOslo\tLOC\tL1|L2\n1\tfrom\tL2\tP1\n",
}


def in_words(example):
    texts = {entity_key(x): example.text[x["start"] : x["end"]] for x in example.entities}
    return [(texts[head], texts[tail], label) for head, tail, label in example.label]


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_relation_and_leaves_nothing_unread(tmp_path, name):
    (tmp_path / "a.txt").write_text(TEXT)
    (tmp_path / name).write_text(LAYOUTS[name], newline="")
    (example,) = Reader(kinds.RELATIONS).read(tmp_path / name, labels=True)
    assert (example.text, in_words(example), example.remarks) == (TEXT, [("Oslo", "Ana", "from")], ())
    (unlabelled,) = Reader(kinds.RELATIONS).read(tmp_path / name, labels=False)
    assert (unlabelled.entities, unlabelled.label) == (example.entities, None)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (
            {"text": TEXT, "entities": SPANS, "relations": [{"head": 0, "tail": 2, "type": "a"}]},
            "count the entities from 0",
        ),
        ({"text": TEXT, "entities": SPANS, "relations": [{"head": 0, "tail": 1}]}, "expected a relation"),
        ({"text": "<e1>Ana</e1> left <e2>Oslo", "label": "a"}, "one </e2>"),
        ({"text": "<e1>Ana</e1> left <e2>Oslo</e2>", "label": 3}, "is a number"),
    ],
)
def test_a_relation_that_cannot_be_meant_is_refused(row, cause):
    with pytest.raises(TlkitError, match=cause):
        list(Reader(kinds.RELATIONS).read([row], labels=True))


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    flags = {"train": tiny.related(200), "dev": tiny.related(40, 1), "learning_rate": 3e-3, "max_steps": 150}
    return tlkit.finetune("relations", model=model(), **flags, out=tmp_path_factory.mktemp("relations"))


def test_relations_are_learned_with_their_direction(run):
    assert run.metrics["dev"]["f1"] == 1 and "Confusions" in (run.path / "report.html").read_text()
    rows = tiny.related(20, 2)
    for row, found in zip(rows, tlkit.load(run).predict(rows), strict=True):
        assert [(x["head"], x["tail"], x["label"]) for x in found["relations"]] == [
            (x["head"], x["tail"], x["type"]) for x in row["relations"]
        ]
    assert not any(x["relations"] for x in tlkit.load(run, min_score=1).predict(rows))


def test_predictions_survive_a_round_trip_through_brat_and_json(run, tmp_path):
    rows = tiny.related(12, 3)
    expected = list(map(in_words, Reader(kinds.RELATIONS).read(rows, labels=True)))
    for name in ("brat", "found.jsonl"):
        out = tlkit.predict(
            model=run,
            data=[{"text": " ".join(x["tokens"])} | _in_characters(x) for x in rows] if name == "brat" else rows,
            out=tmp_path / name,
        )
        assert list(map(in_words, Reader(kinds.RELATIONS).read(out, labels=True))) == expected
    assert "visits\tArg1:<ENTITY>" in (tmp_path / "brat/annotation.conf").read_text()
    assert tlkit.evaluate(model=run, data=tmp_path / "brat")["f1"] == 1


def _in_characters(row):
    return {"entities": next(iter(Reader(kinds.RELATIONS).read([row], labels=False))).entities}


def test_a_tagger_finds_the_entities_and_its_misses_count(run, tagger, classifier, tmp_path):
    (tmp_path / "texts.txt").write_text("we Ana left Oslo today\nthe bank\n")
    first, second = tlkit.predict(model=run, tagger=tagger, data=tmp_path / "texts.txt")
    assert [(x["head"], x["tail"], x["label"]) for x in first["relations"]] == [(0, 1, "leaves")] and not second[
        "relations"
    ]
    hidden = {
        "text": "the bank left Oslo",
        "entities": [[4, 8, "PER"], [14, 18, "LOC"]],
        "relations": [[0, 1, "leaves"]],
    }
    assert [tlkit.evaluate(model=run, data=[hidden], **x)["recall"] for x in ({}, {"tagger": tagger})] == [1, 0]
    with pytest.raises(TlkitError, match="--tagger"):
        tlkit.predict(model=run, text="Ana left Oslo")
    with pytest.raises(TlkitError, match="finds no entities"):
        tlkit.predict(model=run, tagger=classifier, text="Ana left Oslo")


def test_macro_f1_is_semevals_official_score():
    """That joins a relation's two directions into one class, and counts a wrong direction as wrong."""
    gold, predicted = ["a>", "a>", "a<", "b>", "b<", "-", "-", "b>"], ["a>", "a<", "a<", "b>", "-", "a>", "-", "a>"]

    def links(name):
        return [] if name == "-" else [["1", "2", name[0]] if name[1] == ">" else ["2", "1", name[0]]]

    scores = Relations.scoring.score([Relations.scoring.perfect(links(x)) for x in predicted], list(map(links, gold)))
    assert scores["macro_f1"] == pytest.approx((2 * 2 / (5 + 3) + 2 * 1 / (1 + 3)) / 2)
    assert scores["f1"] == pytest.approx(f1_score(gold, predicted, labels=["a>", "a<", "b>", "b<"], average="micro"))


def test_a_window_marks_its_pair_and_their_number_grows_with_the_text(model):
    tokens = PretrainedModel(model()).tokens(20)
    entities = [{"label": "PER", "start": 9 * at, "end": 9 * at + 3} for at in range(300)]
    text = pairs.MarkedText(
        Example("Ana bank " * 300, entities=[*entities, {"label": "X", "start": 0, "end": 8}]), tokens
    )
    assert len(list(text.pairs(10**6))) < 301 * pairs.NEIGHBOURS and len(list(text.pairs(1))) == 301
    marks = [pairs.marks_of(tokens, side, "Entity") for side in (0, 1)]
    window, nested = text.window((5, 6), marks), text.window((0, 300), marks)
    assert "bank @ Ana @ bank # Ana # bank" in tokens.text_of(window.ids) and len(window.ids) == 20
    assert tokens.text_of(window.ids[window.positions]) == "@ Ana # Ana" and window.groups.tolist() == [2, 2]
    assert tokens.text_of(nested.ids).startswith("@ # Ana @ bank #") and text.window((0, 30), marks) is None


@pytest.mark.slow
def test_a_pair_may_have_several_relations_and_a_concept_several_mentions(model, tmp_path):
    def row(verb):
        entities = [{"start": x, "end": x + 3, "label": "PER", "concept": "ana"} for x in (0, 4)]
        both = [[0, 2, "knows"], [2, 0, "knows"]] if verb == "met" else [[0, 2, "sees"]]
        return {
            "text": f"Ana Ana {verb} Omar",
            "entities": [*entities, {"start": 12, "end": 16, "label": "PER"}],
            "relations": both,
        }

    rows = [row("met"), row("saw")] * 8
    run = tlkit.finetune(
        "relations", model=model(), train=rows, dev="none", learning_rate=3e-3, max_steps=60, out=tmp_path
    )
    assert [len(x["relations"]) for x in tlkit.load(run).predict(rows[:2])] == [2, 1]
    assert tlkit.evaluate(model=run, data=rows)["f1"] == 1


@pytest.mark.slow
def test_an_export_gives_the_same_relations(run, tmp_path):
    tlkit.export(model=run, out=tmp_path)
    ours, theirs = (tlkit.load(x).predict(tiny.related(12, 4)) for x in (tmp_path, run))
    assert [x["relations"] for x in ours] == [
        [y | {"score": pytest.approx(y["score"], abs=1e-4)} for y in x["relations"]] for x in theirs
    ]


def test_a_table_of_a_long_text_has_each_relations_own_sentence(run, tmp_path, capsys):
    before = "We saw a film . " * 80
    entities = [x | {edge: x[edge] + len(before) for edge in ("start", "end")} for x in SPANS]
    table = tlkit.predict(model=run, data=[{"text": before + TEXT, "entities": entities}], out=tmp_path / "out.csv")
    assert [row["sentence"] for row in csv.DictReader(table.read_text("utf-8-sig").splitlines())] == [TEXT]
    assert not tlkit.check("relations", train=tiny.related(3))["warnings"]
    tlkit.load(run).predict(["<e1>Ana</e1> left <e2>Oslo</e2>"] * 2)
    assert capsys.readouterr().err.count("is less often right on") == 1
