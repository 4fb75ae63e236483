"""`tlkit select`, and training on its sheet."""

import json

import pandas as pd
import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.data.examples import Example
from tlkit.data.splits.seen import Seen
from tlkit.data.splits.unlabelled import distinct_sample
from tlkit.reports.record import read_record

LABELS = ("bad", "dull", "good")
GOLD = tiny.reviews(90, 3, LABELS)
POOL = [{"id": at, "text": row["text"]} for at, row in enumerate(GOLD)]


def test_it_gives_the_pools_own_rows_with_a_random_share_as_dev(embedder):
    rows = tlkit.select(model=embedder, data=POOL, rows=20)
    assert [list(row) for row in rows] == [["id", "text", "row", "purpose", "suggested", "label"]] * 20
    assert all(POOL[row["row"]].items() <= row.items() and row["label"] is row["suggested"] is None for row in rows)
    assert [row["purpose"] for row in rows] == ["train", "train", "train", "train", "dev"] * 4
    assert len({row["text"] for row in rows}) == 20 and rows == tlkit.select(model=embedder, data=POOL, rows=20)


def test_dev_rows_do_not_depend_on_what_the_model_thinks(embedder, classifier):
    dev = [
        [row["row"] for row in tlkit.select(data=POOL, rows=20, **flags) if row["purpose"] == "dev"]
        for flags in ({"model": embedder}, {"model": embedder, "labels": LABELS}, {"model": embedder, "seed": 2})
    ]
    assert dev[0] == dev[1] != dev[2]


def test_labelled_rows_copies_and_empty_texts_are_left_out(embedder, capsys):
    pool = [*POOL[:10], *POOL[:10], {"id": 0, "text": " "}]
    train = [row | {"text": row["text"].upper()} for row in GOLD[:3]]
    rows = tlkit.select(model=embedder, data=pool, train=train, rows=50)
    assert sorted(row["row"] for row in rows) == list(range(3, 10)) and "has only 7" in capsys.readouterr().err
    partly = [row if at < 3 else row | {"label": None} for at, row in enumerate(GOLD[:10])]
    assert sorted(row["row"] for row in tlkit.select(model=embedder, data=partly, rows=50)) == list(range(3, 10))


def test_names_labels_or_a_model_give_the_suggestions(embedder, classifier):
    for flags in ({"labels": LABELS}, {"train": tiny.reviews(9, 0, LABELS)}):
        rows = tlkit.select(model=embedder, data=POOL, rows=30, **flags)
        assert sum(row["suggested"] == GOLD[row["row"]]["label"] for row in rows) >= 20
    rows = tlkit.select(model=classifier, data=POOL, rows=10)
    assert [row["suggested"] for row in rows] == [
        x["label"] for x in tlkit.load(classifier).predict([x["text"] for x in rows])
    ]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_the_sheet_partly_filled_in_is_train(embedder, tmp_path, ending, capsys):
    pool, sheet = [{"text": f"=1 {row['text']}"} for row in GOLD], tmp_path / f"sheet.{ending}"
    rows = tlkit.select(model=embedder, data=pool, labels=LABELS, rows=30, out=sheet)
    frame = pd.read_csv(sheet) if ending == "csv" else pd.read_excel(sheet)
    assert frame.label.isna().all() and not (ending == "csv" and frame.text.str.startswith("=").any())
    frame["label"] = [GOLD[row["row"]]["label"] if at < 20 else None for at, row in enumerate(rows)]
    frame = frame.assign(text=" " + frame.text) if ending == "xlsx" else frame  # pandas would write formulas.
    frame.to_csv(sheet, index=False) if ending == "csv" else frame.to_excel(sheet, index=False)
    run = tlkit.finetune("classify", model=embedder, train=sheet, refit=True, max_steps=2, out=tmp_path / "run")
    dev = [row["text"].strip() for row in tiny.read_jsonl(run.path / "predictions/dev.jsonl")]
    assert dev == [row["text"] for row in rows[:20] if row["purpose"] == "dev"]
    assert "10 texts of" in read_record(run.path).data["train"].found and "suggested" not in capsys.readouterr().err
    again = tlkit.select(model=embedder, data=pool, train=sheet, rows=90)
    assert not {row["text"] for row in again} & {row["text"] for row in rows[:20]}
    with pytest.raises(TlkitError, match="may hold labels"):
        tlkit.select(model=embedder, data=pool, rows=3, out=sheet, overwrite=True)


def test_an_empty_cell_of_a_sheet_is_not_a_row_with_none_of_several_labels():
    rows = [{"text": f"t{at}", "purpose": "train", "label": x} for at, x in enumerate(["a,b", "", "b", None, 0])]
    assert tlkit.check("classify", train=rows, multi_label=True)["splits"]["train"]["examples"] == 3


def test_a_pool_keeps_columns_that_have_the_added_names(embedder):
    (row,) = tlkit.select(model=embedder, data=[{"text": "good", "row": "r", "Label": "x"}], rows=1)
    assert row == {
        "text": "good",
        "pool_row": "r",
        "pool_Label": "x",
        "row": 0,
        "purpose": "train",
        "suggested": None,
        "label": None,
    }


def test_the_sample_does_not_depend_on_the_order_of_the_rows():
    examples = [Example(f"text {at % 300}") for at in range(900)]
    forward, backward = ([x.text for _, x in distinct_sample(own, 50, Seen())] for own in (examples, examples[::-1]))
    assert forward == backward and len(set(forward)) == 50


def test_the_command_prints_rows_and_refuses_other_tasks(embedder, model, tmp_path, capsys):
    (pool := tmp_path / "pool.txt").write_text("good\nbad\ndull\n")
    main(["select", "--model", embedder, "--data", str(pool), "--rows", "3"])
    assert {(x["row"], x["text"]) for x in map(json.loads, capsys.readouterr().out.splitlines())} == set(
        enumerate(["good", "bad", "dull"])
    )
    with pytest.raises(TlkitError, match="--least-sure"):
        tlkit.select(model=model("bert", "AutoModelForQuestionAnswering"), data=pool, rows=1)


def sheet(labels, purposes):
    rows = zip(GOLD, labels, purposes, strict=False)
    return [{"text": x["text"], "purpose": purpose, "suggested": "bad", "label": label} for x, label, purpose in rows]


def test_slips_in_a_sheet_are_named(embedder):
    with pytest.raises(TlkitError, match='row 3: purpose should be train or dev, not "test"'):
        tlkit.check("classify", train=sheet(LABELS, ["train", "dev", "test"]))
    with pytest.raises(TlkitError, match=r'"Bad" .* would be another class than "bad"'):
        tlkit.select(model=embedder, data=POOL, train=sheet(["bad", "Bad", "good"], ["train"] * 3), rows=3)
    assert not tlkit.check("classify", train=sheet(["bad", ""], ["train"] * 2), labels=LABELS)["errors"]


def test_a_sheet_with_only_its_dev_rows_filled_in_scores_a_run_from_names(embedder, tmp_path):
    rows = sheet([*LABELS, *[""] * 9], ["dev"] * 3 + ["train"] * 9)
    run = tlkit.finetune("classify", model=embedder, train=rows, labels=LABELS, max_steps=1, out=tmp_path)
    assert run.metrics["dev"]["examples"] == 3 and "unseen" not in run.metrics["dev"]
    assert len(tlkit.select(model=embedder, data=POOL[:12], train=rows, labels=LABELS, rows=50)) == 9
