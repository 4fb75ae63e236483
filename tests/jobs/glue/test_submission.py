import zipfile
from dataclasses import replace

import pytest

import tlkit
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.jobs.glue import leaderboard as submission
from tlkit.jobs.glue.leaderboard import ENTRIES, check_test, read_test, spelled

LABELS = {"MNLI": ["entailment", "neutral", "contradiction"], "WNLI": ["0", "1"], "STS-B": ["0.5", "4.5"]}


def write(path, rows, labels=None):
    path.parent.mkdir(exist_ok=True, parents=True)
    lines = [["index", "sentence1", "sentence2", "label"]]
    lines += [
        [str(at), f'we "met {at}', f"{path.stem} bank", labels and labels[at % len(labels)]] for at in range(rows)
    ]
    path.write_text("".join("\t".join(line[: 4 if labels else 3]) + "\n" for line in lines))


@pytest.fixture
def flags(model, tmp_path, monkeypatch):
    for task, labels in LABELS.items():
        for split in ("train", "dev"):
            write(tmp_path / "data" / task / f"{split}.tsv", 6, labels)
    for name in ("MNLI/test_matched", "MNLI/test_mismatched", "diagnostic/diagnostic", "WNLI/test"):
        write(tmp_path / "data" / f"{name}.tsv", 4)
    for name, entry in ENTRIES.items():
        monkeypatch.setitem(submission.ENTRIES, name, replace(entry, rows=4))
    return {"model": model(), "data": tmp_path / "data", "max_steps": 1, "out": tmp_path / "runs"}


@pytest.mark.slow
def test_finished_runs_are_submitted_and_what_is_missing_is_listed(flags, tmp_path, capsys):
    tlkit.glue(tasks=["mnli", "stsb"], **flags)
    first = tlkit.glue(tasks="wnli", seeds=2, submission=tmp_path / "a.zip", **flags).metrics
    assert first["submission"]["files"]["WNLI.tsv"] == f"wnli/{first['tasks']['wnli']['best']}"
    assert "test" not in first["tasks"]["wnli"]
    capsys.readouterr()
    main(["glue", "--out", str(flags["out"]), "--submission", str(tmp_path / "a.zip")])
    said = capsys.readouterr().err
    assert "Epoch" not in said and "CoLA.tsv (no finished run of cola)" in said and "STS-B.tsv (no test set" in said
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        files = {name: archive.read(name).decode().splitlines() for name in archive.namelist()}
    assert list(files) == ["MNLI-m.tsv", "MNLI-mm.tsv", "WNLI.tsv", "AX.tsv"]
    found = tlkit.load(flags["out"] / "mnli").predict([(f'we "met {at}', "diagnostic bank") for at in range(4)])
    assert files["AX.tsv"] == ["index\tprediction", *(f"{at}\t{x['label']}" for at, x in enumerate(found))]
    assert {line.split("\t")[1] for line in files["WNLI.tsv"][1:]} <= {"0", "1"}


def test_a_test_set_that_is_not_whole_and_a_foreign_file_are_refused(flags, tmp_path):
    (tmp_path / "mine.zip").write_text("mine")
    with pytest.raises(TlkitError, match="is not a GLUE submission"):
        tlkit.glue(tasks="wnli", submission=tmp_path / "mine.zip", **flags)
    test = flags["data"] / "WNLI/test.tsv"
    lines = test.read_text().splitlines(keepends=True)
    for kept, message in ((lines[:-1], "has 3 rows, and the official set has 4"), (lines[::2], 'index "1", not 0')):
        test.write_text("".join(kept))
        with pytest.raises(TlkitError, match=message):
            tlkit.glue(tasks="wnli", submission=tmp_path / "a.zip", **flags)
    assert not (tmp_path / "a.zip").exists()


def test_scores_are_clipped_and_labels_are_spelled_as_in_the_official_files():
    assert [spelled("stsb", {"score": x}) for x in (-0.2, 2.5, 5.3)] == ["0.000", "2.500", "5.000"]
    positive = {
        "cola": "acceptable",
        "sst2": "positive",
        "mrpc": "equivalent",
        "qqp": "duplicate",
        "wnli": "entailment",
    }
    assert {spelled(task, {"label": label}) for task, label in positive.items()} == {"1"}
    assert spelled("rte", {"label": "not_entailment"}) == "not_entailment"


@pytest.mark.parametrize("name", ["CoLA", "SST-2", "MRPC", "STS-B", "QNLI", "RTE", "WNLI", "AX"])
def test_the_official_test_sets_are_read_whole(shared, name):
    split = read_test(shared / "glue", ENTRIES[f"{name}.tsv"])
    check_test(split, ENTRIES[f"{name}.tsv"])
    assert all(x.label is None and (x.pair is None) == (name in ("CoLA", "SST-2")) for x in split)
