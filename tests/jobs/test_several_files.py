import json

import openpyxl
import pytest

import tlkit
from tests import tiny
from tlkit.cli.main import main
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.runs.journal import Journal


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        (folder / name).write_text(text)
    return folder


def read(source, kind=kinds.CLASS, labels=False, split="test", **options):
    return Reader(kind, **options).read(source, labels=labels, split=split)


def test_a_folder_of_documents(tmp_path):
    others = {"README.md": "about", ".DS_Store": "x", "scan.pdf": "x", "__MACOSX/2.txt": "x"}
    write(tmp_path, {"10.txt": "a, text\nb\n", "2.txt": "", "sub/1.md": "c", "more.csv": "text\nd\ne", **others})
    found = read(tmp_path)
    texts = [("2.txt", ""), ("10.txt", "a, text\nb\n"), ("more.csv", "d"), ("more.csv", "e"), ("sub/1.md", "c")]
    assert [(x.file, x.text) for x in found] == texts
    assert "scan.pdf" in str(found.left_out[0]) and found.left_out[0].count == 2
    assert [x.text for x in read([tmp_path / "10.txt", tmp_path / "sub"], unit="line")] == ["a, text", "b", "c"]


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (["train.txt", "test.txt", "notes.txt"], 1),
        (["blood-test.txt", "staff-training.txt", *(f"{n}.txt" for n in range(20))], 22),
        (["test_1.txt", "test_2.txt"], 2),
        (["blood-test.txt", "a.txt"], 2),
        (["blood-test.txt", "training-plan.txt", "notes.txt"], 3),
        (["test/a.txt", "a.md", *(f"{n}.txt" for n in range(20))], 22),
        (["engtrain.txt", "engtest.txt", "latest.txt"], 1),
        (["CDR_TrainingSet.PubTator.txt", "CDR_TestSet.PubTator.txt", "CDR_TestSet.BioC.xml"], 1),
        ([f"{name}/1.txt" for name in ("training", "development", "sport", "business")], 4),
        ([f"ham/{n}.7c5{n}" for n in range(6)], 6),
        (["a.txt", "a.conll", "a.ann"], 1),
    ],
)
def test_splits_are_told_from_documents(tmp_path, names, count):
    assert len(list(read(write(tmp_path, dict.fromkeys(names, "a"))))) == count


def test_reading_one_file_of_a_folder_says_so(tmp_path, capsys):
    assert len(list(read(write(tmp_path, {"test.txt": "a", "x-ray.txt": "b"})))) == 1
    assert "x-ray.txt" in capsys.readouterr().err


def test_documents_of_two_files_stay_apart(tmp_path):
    write(tmp_path, dict.fromkeys(["a.conll", "b.conll"], "-DOCSTART- O\n\na O\n\nb B-X\n"))
    assert [x.document for x in read(tmp_path, kinds.ENTITIES, True)] == [1, 1, 2, 2]


def test_a_folder_for_each_class(tmp_path):
    files = {
        f"{split}/{name}/{at}": f"{name}\nline, {at}"
        for split in ("train", "test")
        for name in ("a", "b", "unsup")
        for at in (1, 2)
    }
    found = read(write(tmp_path, files | {"train/urls.txt": "x"}), labels=True, split="train")
    assert [(x.label, x.text) for x in found] == [(x, f"{x}\nline, {at}") for x in "ab" for at in (1, 2)]
    assert [finding.count for finding in found.left_out] == [1, 2]
    assert tlkit.check("classify", data=tmp_path)["splits"].keys() == {"train", "test"}


def test_classes_one_folder_deeper_and_a_missing_annotation_are_named(tmp_path):
    write(tmp_path, {f"mail/{box}/{name}/1.txt": "a" for box in "xy" for name in ("ham", "spam")})
    assert '"ham", "spam"' in str(read(tmp_path / "mail", labels=True).left_out[0])
    write(tmp_path, {"brat/a.txt": "a", "brat/a.ann": "", "brat/b.txt": "in Oslo."})
    with pytest.raises(tlkit.TlkitError, match=r"has no b\.ann"):
        read(tmp_path / "brat", kinds.SPANS, labels=True)


def test_the_command_line_takes_several_files_before_other_flags(classifier, tmp_path, capsys):
    write(tmp_path, {"a.jsonl": tiny.reviews(2), "b.jsonl": tiny.reviews(3)})
    main(["evaluate", "--data", *map(str, sorted(tmp_path.iterdir())), "--model", str(classifier.path), "--json"])
    assert {name: x["examples"] for name, x in json.loads(capsys.readouterr().out).items()} == {"a": 2, "b": 3}


@pytest.mark.slow
def test_each_test_set_is_scored_under_its_name(model, tmp_path):
    rows = {
        "a.jsonl": tiny.reviews(8),
        "b.jsonl": tiny.reviews(6, 1),
        "t/news_test.jsonl": tiny.reviews(5, 2),
        "t/web.jsonl": tiny.reviews(3, 3),
    }
    write(tmp_path, rows)
    flags = {"model": model(), "train": [tmp_path / "a.jsonl", tmp_path / "b.jsonl"], "dev": tmp_path / "b.jsonl"}
    run = tlkit.finetune("classify", **flags, test=tmp_path / "t", max_steps=1, seeds=2, out=tmp_path / "run")
    assert (run.metrics["test_news"]["examples"], run.metrics["test_web"]["examples"]) == (5, 3)
    assert json.loads((run.path / "seed-1/tlkit.json").read_text())["data"]["train"]["examples"] == 14
    sets = sorted((tmp_path / "t").iterdir())
    scores = tlkit.evaluate(model=run.path / "seed-1", data=sets, out=tmp_path / "scored")
    assert scores["web"]["accuracy"] == run.metrics["runs"]["seed-1"]["test_web"]["accuracy"]
    assert "news" in repr(scores) and len(scores.to_pandas()) == 2
    assert tlkit.compare(run, tmp_path / "scored", split="test_news")["examples"] == 5
    again = tlkit.run(run.path / "seed-1", out=tmp_path / "again")
    assert again.metrics["test_web"] == run.metrics["runs"]["seed-1"]["test_web"]


def test_each_result_names_its_file(tagger, tmp_path):
    folder = write(tmp_path / "in", {"a.txt": "Ana left", "b/c.txt": "we met"})
    assert [x["file"] for x in tlkit.predict(model=tagger, data=folder)] == ["a.txt", "b/c.txt"]
    for _ in range(2):  # The first result lies among the inputs of the second.
        out = tlkit.predict(model=tagger, data=folder, out=folder / "found.jsonl", overwrite=True)
        assert [x["file"] for x in tiny.read_jsonl(out)] == ["a.txt", "b/c.txt"]
    out.unlink()
    assert "\nb/c.txt," in tlkit.predict(model=tagger, data=folder, out=tmp_path / "a.csv").read_text()
    assert "# file = b/c.txt\nwe" in tlkit.predict(model=tagger, data=folder, out=tmp_path / "a.conll").read_text()
    store = tlkit.extract(model=tagger, data=folder, out=tmp_path / "store")
    assert store.trace(2)["file"] == "b/c.txt" and store.to_dataset()["file"] == ["a.txt", "b/c.txt"]


def test_a_stopped_prediction_of_a_folder_goes_on(tagger, tmp_path, monkeypatch):
    folder = write(tmp_path / "in", {f"{at}.txt": " ".join(x["tokens"]) for at, x in enumerate(tiny.tagged(9))})
    whole, add, added = tlkit.predict(model=tagger, data=folder, out=tmp_path / "a.jsonl"), Journal.add, []

    def stopping(journal, entry):
        added.append(entry)
        if len(added) == 5:
            raise KeyboardInterrupt
        add(journal, entry)

    monkeypatch.setattr(Journal, "add", stopping)
    with pytest.raises(KeyboardInterrupt):
        tlkit.predict(model=tagger, data=folder, out=tmp_path / "b.jsonl")
    assert tlkit.predict(model=tagger, data=folder, out=tmp_path / "b.jsonl").read_text() == whole.read_text()
    assert len(added) == 10


def test_the_runs_own_columns_are_tried_first(model, tmp_path):
    book = openpyxl.Workbook()
    for row in [["v1", "v2", "comment"], *([x["label"], x["text"], "no"] for x in tiny.reviews(8))]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    flags = {"train": path, "dev": path, "text_column": "v2", "label_column": "v1", "max_steps": 1}
    run = tlkit.finetune("classify", model=model(), **flags, out=tmp_path / "run")
    assert [x["text"] for x in tlkit.predict(model=run, data=path)] == [x["text"] for x in tiny.reviews(8)]
    assert tlkit.evaluate(model=run, data=path)["accuracy"] == run.metrics["dev"]["accuracy"]
    assert tlkit.predict(model=run, data=write(tmp_path, {"a.txt": "a, b\nc, d"}) / "a.txt")[0]["text"] == "a, b"
    assert tlkit.predict(model=run, data=path, text_column="comment")[0]["text"] == "no"
