"""Rows that belong together stay on one side, wherever they stand."""

import random

import pytest

import tlkit
from tests import tiny
from tests.parts import KINDS
from tlkit.cli.main import main
from tlkit.data.columns import Columns
from tlkit.data.reader import Reader
from tlkit.data.splits.corpus import hold_out_documents
from tlkit.data.splits.folds import cut_fold
from tlkit.data.splits.holdout import hold_out
from tlkit.data.tables import kinds
from tlkit.data.text.documents import documents

ROWS = {
    "class": lambda group, at: {"text": f"note {at}", "label": str(at % 2), "patient": f"p{group}"},
    "answers": lambda group, at: {"question": f"who {at}", "context": f"Ana met {group}", "answers": ["Ana"]},
    "choice": lambda group, at: {
        "article": f"story {group}",
        "question": f"why {at}",
        "options": ["a", "b"],
        "label": "a",
    },
}


def no_strata(example):
    return ()


@pytest.mark.parametrize("shape", ROWS)
@pytest.mark.parametrize("order", ["in turn", "shuffled", "sorted"])
def test_a_patient_or_a_passage_is_never_in_train_and_dev(shape, order):
    rows = [ROWS[shape](at % 30, at) | {"group": at % 30} for at in range(150)]
    if order != "in turn":
        random.Random(0).shuffle(rows) if order == "shuffled" else rows.sort(key=lambda row: row["group"])
    split = Reader(KINDS[shape], columns=Columns(document="patient" if shape == "class" else None)).read(
        rows, labels=True
    )
    for train, dev in (hold_out(split, no_strata), cut_fold(split, no_strata, 10, 3, needs_each=False)):
        sides = [{example.source["group"] for example in side} for side in (train, dev)]
        assert (len(sides[0]), len(sides[1])) == (27, 3)


def test_a_column_with_a_usual_name_groups_a_classifiers_rows():
    split = Reader(kinds.CLASS).read([ROWS["class"](0, at) | {"doc_id": at % 30} for at in range(150)], labels=True)
    assert [len({example.source["doc_id"] for example in side}) for side in hold_out(split, no_strata)] == [27, 3]


def test_pretraining_holds_out_whole_patients():
    rows = [{"text": f"note {at} of p{at % 30}", "patient": at % 30} for at in range(150)]
    corpus = documents([Reader(kinds.UNLABELLED, columns=Columns(document="patient")).read(rows, labels=False)])
    assert [len({x.text.split()[-1] for x in side}) for side in hold_out_documents(corpus)] == [27, 3]


def test_the_bootstrap_draws_whole_patients(model, tmp_path):
    dev = [ROWS["class"](at % 4, at) for at in range(12)]
    train = [ROWS["class"](at, at) for at in range(20, 30)]
    run = tlkit.finetune(
        "classify", model=model(), train=train, dev=dev, document_column="patient", out=tmp_path, max_steps=1
    )
    assert [row["document"] for row in tiny.read_jsonl(run.path / "predictions/dev.jsonl")] == [1, 2, 3, 4] * 3


@pytest.mark.parametrize("unmarked", [40, 200, 1000])
def test_a_second_corpus_without_marks_is_in_dev_too(tmp_path, unmarked):
    first = "".join("-DOCSTART- O\n\n" * (at % 4 == 0) + f"first O\n{at} B-X\n\n" for at in range(200))
    (tmp_path / "a.conll").write_text(first + "".join(f"second O\n{at} B-X\n\n" for at in range(unmarked)))
    dev = [
        example.words[0]
        for example in hold_out(Reader(kinds.ENTITIES).read(tmp_path / "a.conll", labels=True), no_strata)[1]
    ]
    assert dev.count("first") == pytest.approx(20, abs=4) and dev.count("second") == pytest.approx(unmarked / 10, abs=4)


def test_a_patient_with_many_rows_is_not_divided():
    rows = [ROWS["class"](min(at // 2, 30), at) for at in range(200)]
    split = Reader(kinds.CLASS, columns=Columns(document="patient")).read(rows, labels=True)
    assert "p30" not in {example.source["patient"] for example in hold_out(split, no_strata)[1]}


@pytest.mark.parametrize("more", [[], ["--seeds", "2"]])
@pytest.mark.slow
def test_scores_on_unseen_rows_stand_beside_the_others(model, tmp_path, capsys, more):
    train = tiny.reviews(40)
    new = [{"text": f"Ana saw {at} {row['text']}", "label": row["label"]} for at, row in enumerate(tiny.reviews(12, 1))]
    test = [row | {"text": row["text"].upper() + " "} for row in train[:5]] + new[:7]
    files = {
        x: tiny.write_jsonl(tmp_path / f"{x}.jsonl", rows)
        for x, rows in (("train", train), ("dev", new[7:]), ("test", test))
    }
    arguments = [word for name, path in files.items() for word in (f"--{name}", str(path))]
    main(["finetune", "classify", "--model", model(), *arguments, "--out", str(tmp_path / "run"), *more])
    pages = [capsys.readouterr().out, *((tmp_path / "run" / name).read_text() for name in ("README.md", "report.html"))]
    assert all("test, unseen in train" in page and "dev, unseen" not in page for page in pages)
    run = tmp_path / "run" / ("seed-1" if more else "")
    scores = tlkit.files.read_json(run / "metrics.json")["test"]["unseen"]
    assert scores["examples"] == 7 and scores["macro_f1"] == tlkit.evaluate(model=run, data=new[:7])["macro_f1"]
