import gzip
import json

import openpyxl
import pytest

import tlkit
from tlkit import TlkitError
from tlkit.data import limits
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

LONG = "a" * 200_000


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.txt.gz", LONG, {}),
        ("a.txt", "a\n" * 100_000, {"unit": "paragraph"}),
        ("a.csv", f"text\n{LONG}", {}),
        ("a.jsonl", json.dumps({"text": LONG}), {}),
        ("a.json", json.dumps([{"text": LONG}]), {}),
        ("a.json", '[{"text": "' + LONG, {}),
    ],
    ids=range(6),
)
def test_a_record_past_the_limit(tmp_path, monkeypatch, name, text, options):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 1000)
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    with pytest.raises(TlkitError, match=r"line \d.*limit of 1,000 characters"):
        list(Reader(kinds.UNLABELLED, **options).read(tmp_path / name, labels=False))


def test_a_long_array_on_one_line_is_not_one_record(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 1000)
    (tmp_path / "a.json").write_text(json.dumps([{"text": "a"}] * 9000))
    assert sum(1 for _ in Reader(kinds.UNLABELLED).read(tmp_path / "a.json", labels=False)) == 9000


@pytest.mark.parametrize("layout", ["{}", "[{}]"])
@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_json(tmp_path, layout, depth):
    (tmp_path / "a.json").write_text(layout.format('{"text": "a", "x": ' + "[" * depth + "]" * depth + "}"))
    with pytest.raises(TlkitError, match="deeper than the limit of 100"):
        Reader(kinds.UNLABELLED).read(tmp_path / "a.json", labels=False)


def test_a_workbook_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1000)
    openpyxl.Workbook().save(tmp_path / "a.xlsx")
    with pytest.raises(TlkitError, match=r"unpacks to .* limit of 1,000"):
        Reader(kinds.CLASS).read(tmp_path / "a.xlsx", labels=True)


def test_too_many_classes():
    with pytest.raises(TlkitError, match=r"row 10001: .* limit of 10,000.* --label-column"):
        tlkit.check("classify", train=[{"text": "a", "label": at} for at in range(10_050)])
