import csv
import datetime
import io
import sys

import openpyxl
import pandas as pd
import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.engine import inference, runtime
from tlkit.runs.journal import Journal

ROWS = [
    {"id": "007", "Text": "=1+1 good", "label": "mine", "predicted_label": -2.5},
    {"id": "@a", "Text": "very bad\x01", "label": "x", "predicted_label": 3},
]
READERS = {
    ".jsonl": tiny.read_jsonl,
    ".csv": lambda path: list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())),
    ".parquet": lambda path: pd.read_parquet(path).to_dict("records"),
    ".xlsx": lambda path: [example.source for example in Reader(kinds.UNLABELLED).read(path, labels=False)],
}


@pytest.mark.parametrize("ending", READERS)
def test_the_inputs_columns_are_kept_and_none_is_overwritten(classifier, tmp_path, ending):
    found = READERS[ending](tlkit.predict(model=classifier, data=ROWS, out=tmp_path / f"a{ending}"))
    expected = ROWS
    if ending == ".csv":
        expected = [
            {"id": "007", "Text": "'=1+1 good", "label": "mine", "predicted_label": "-2.5"},
            {"id": "'@a", "Text": "very bad\x01", "label": "x", "predicted_label": "3"},
        ]
    for row, given, result in zip(found, expected, tlkit.load(classifier).predict(ROWS), strict=True):
        assert float(row.pop("score")) == pytest.approx(result["score"])
        assert row == {**given, "predicted_predicted_label": result["label"]}
    assert [path.name for path in tmp_path.iterdir()] == [f"a{ending}"]


def test_a_workbook_keeps_types_and_runs_no_text(classifier, tmp_path):
    row = {"text": "=A1", "day": datetime.datetime(2024, 1, 2), "id": 2**60, "n": 3, "=x": [1], "ok": True}
    header, cells = openpyxl.load_workbook(
        tlkit.predict(model=classifier, data=[row], out=tmp_path / "a.xlsx", top_k=2)
    ).active
    assert [cell.value for cell in header][6:] == ["label", "score", "label_2", "score_2"]
    assert [cell.value for cell in cells][:6] == ["=A1", row["day"], str(2**60), 3, "[1]", True]
    assert "f" not in {cell.data_type for cell in header + cells}
    with pytest.raises(TlkitError, match="Row 1 does not fit a workbook"):
        tlkit.predict(model=classifier, text=["a" * 40_000], out=tmp_path / "b.xlsx")


def test_parquet_takes_columns_of_mixed_types(classifier, tmp_path):
    rows = [{"text": "a", "id": 1, "meta": {}}, {"text": "b", "id": "x", "meta": {}, "late": [1.5]}]
    found = pd.read_parquet(tlkit.predict(model=classifier, data=rows, out=tmp_path / "a.parquet"))
    assert (list(found["id"]), list(found["meta"]), list(found["late"][1])) == (["1", "x"], ["{}", "{}"], [1.5])


def test_a_table_has_a_row_for_each_entity_and_for_a_text_with_none(tagger, tmp_path):
    found = READERS[".csv"](tlkit.predict(model=tagger, text=["Ana left Oslo", "the", ""], out=tmp_path / "a.csv"))
    assert [list(row.values())[:5] for row in found] == [
        ["Ana left Oslo", "Ana", "PER", "0", "3"],
        ["Ana left Oslo", "Oslo", "LOC", "9", "13"],
        ["the", "", "", "", ""],
        ["", "", "", "", ""],
    ]


def test_conll_keeps_its_columns_and_documents(tagger, classifier, tmp_path):
    (tmp_path / "in.txt").write_text("-DOCSTART- -X- O\n\nAna NNP O\nleft VBD O\n")
    found = tlkit.predict(model=tagger, data=tmp_path / "in.txt", out=tmp_path / "a.conll").read_text()
    assert found == "-DOCSTART-\tO\n\nAna\tNNP\tO\tB-PER\nleft\tVBD\tO\tO\n\n"
    assert (
        tlkit.predict(model=tagger, text=["in  Oslo"], out=tmp_path / "b.conll").read_text() == "in\tO\nOslo\tB-LOC\n\n"
    )
    with pytest.raises(TlkitError, match="end --out in one of"):
        tlkit.predict(model=classifier, text=["a"], out=tmp_path / "c.conll")


@pytest.mark.parametrize("text", ["a, b\nc\n", '{"text": "a, b"}\n{"text": "c"}', 'id,text\r\n1,"a, b"\r\n2,c\r\n'])
def test_standard_input(classifier, monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert [result["text"] for result in tlkit.predict(model=classifier, data="-")] == ["a, b", "c"]


@pytest.mark.parametrize("changed", [False, True])
def test_a_killed_job_goes_on_unless_its_data_changed(tagger, tmp_path, monkeypatch, capsys, changed):
    rows = [{"text": " ".join(row["tokens"]), "doc_id": at // 7} for at, row in enumerate(tiny.tagged(100))]
    flags, chunks, add, passes = {"model": tagger, "context": "document"}, inference.chunks, Journal.add, []
    monkeypatch.setattr(inference, "chunks", lambda examples, _: chunks(examples, 500))

    def dying(journal, entry):
        if journal.count == 60:
            raise KeyboardInterrupt
        add(journal, entry)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "add", dying)
        tlkit.predict(**flags, data=rows, out=tmp_path / "a.csv")
    with (tmp_path / ".a.csv.partial").open("ab") as journal:
        journal.write(b'{"prediction": {"te')
    assert not (tmp_path / "a.csv").exists()
    rows[0]["text"] += " Oslo" * changed
    forward = runtime._forward
    monkeypatch.setattr(runtime, "_forward", lambda *arguments: passes.append(1) or forward(*arguments))
    resumed, resumed_passes = tlkit.predict(**flags, data=rows, out=tmp_path / "a.csv"), len(passes)
    assert ("starts over" if changed else "after the 60 of 100") in capsys.readouterr().err
    assert resumed.read_bytes() == tlkit.predict(**flags, data=rows, out=tmp_path / "b.csv").read_bytes()
    assert (2 * resumed_passes == len(passes)) == changed
