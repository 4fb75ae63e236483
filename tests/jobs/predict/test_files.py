import csv
import errno
import os
import signal

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.data.formats import writers
from tlkit.data.tables.cells import is_formula


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_only_what_a_spreadsheet_would_run_is_a_formula():
    assert not any(map(is_formula, ["+", "-", "--", "+/-", "=", "-.5", "+3", "-1,5", "-1e-3", "-5%", "a=1"]))
    assert all(map(is_formula, ["=1+1", "-1+1", "+A1", "@SUM(1)", " =a", "-cmd|' /c x'!A0", "\t=1", '=""&""']))


@pytest.mark.parametrize("labels", [("+", "-"), ("+ve", "-ve")])
def test_labels_with_signs_come_back_from_csv(classifier, tmp_path, labels):
    flags = {"model": classifier, "label_map": dict(zip(("good", "bad"), labels, strict=True))}
    out = tlkit.predict(
        **flags, data=[{"text": "very good", "n": "-.5"}, {"text": "bad", "n": "1"}], out=tmp_path / "a.csv"
    )
    assert read_csv(out)[0]["n"] == "-.5" and tlkit.evaluate(**flags, data=out)["accuracy"] == 1


def test_a_row_for_an_entity_holds_its_sentence_and_not_its_whole_document(tagger, tmp_path):
    sizes = []
    for count in (100, 1000):
        rows = [
            {"id": "x7", "text": "We met Ana in Oslo today. " * count, "notes": "n" * 20 * count},
            {"id": "x8", "text": ""},
        ]
        sizes.append(tlkit.predict(model=tagger, data=rows, out=tmp_path / f"{count}.csv").stat().st_size)
    *entities, empty = read_csv(tmp_path / "100.csv")
    assert sizes[1] < 12 * sizes[0] and len(entities) >= 200 and (empty["id"], empty["document"]) == ("x8", "2")
    assert {(row["id"], row["document"], row["sentence"]) for row in entities} == {
        ("x7", "1", "We met Ana in Oslo today.")
    }
    assert all(rows[0]["text"][int(row["start"]) : int(row["end"])] == row["entity"] for row in entities)


def test_each_cut_prediction_is_marked(classifier, tmp_path):
    rows = [{"text": "good"}, {"text": "we met " * 20}]
    out = tlkit.predict(model=classifier, data=rows, max_length=16, long_text="cut", out=tmp_path / "a.csv")
    assert [row["truncated"] for row in read_csv(out)] == ["", "True"]


@pytest.mark.skipif(os.name != "posix", reason="sends SIGTERM")
def test_sigterm_while_writing_leaves_no_temporary_file(classifier, tmp_path, monkeypatch):
    def write(path, rows, header):
        writers.write_delimited(path, rows, header)
        os.kill(os.getpid(), signal.SIGTERM)

    arguments = ["predict", "--model", str(classifier.path), "--text", "good", "--out", str(tmp_path / "a.csv")]
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setitem(writers.TABLES, ".csv", write)
        main(arguments)
    (tmp_path / ".a.csv.0123abcd").write_text("what SIGKILL would leave")
    main(arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".xlsx", ".parquet"])
def test_a_full_disk_gets_one_message(classifier, tmp_path, monkeypatch, ending):
    touch = type(tmp_path).touch
    monkeypatch.setattr(
        type(tmp_path), "touch", lambda path: path.symlink_to("/dev/full") if ending in path.name else touch(path)
    )
    with pytest.raises(TlkitError, match=rf"Can't write .*a{ending}: .*{os.strerror(errno.ENOSPC)}.* Make room"):
        tlkit.predict(model=classifier, data=tiny.reviews(3), out=tmp_path / f"a{ending}")
