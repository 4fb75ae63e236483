"""The manual's tasks of one's own, run from its own text."""

import re
import sys
from pathlib import Path

import pytest
import torch

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.tasks import Classify, LabelKind, Regress, Rows

PAGE = Path(__file__).parents[2] / "docs/reference/own-task.md"
FOCAL, _, _, RANGE, _ = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def flags(model, tmp_path, monkeypatch):
    """The new task is a module in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "ranges", raising=False)
    Path("ranges.py").write_text(RANGE)
    data = {
        name: tiny.write_jsonl(Path(f"{name}.jsonl"), tiny.rated(size, size))
        for name, size in (("train", 160), ("dev", 10))
    }
    return {"model": model(), **data, "learning_rate": 3e-3, "dropout": 0, "device": "cpu", "precision": "fp32"}


@pytest.fixture
def focal():
    """The class as a script defines it, in no module that another process could import."""
    exec(FOCAL.partition("\nrun = ")[0], names := {"__name__": "__main__"})
    return names["Focal"]


@pytest.mark.slow
def test_the_new_task_learns_on_one_process_on_two_and_through_a_resume(flags):
    assert len(RANGE.splitlines()) < 60
    flags |= {"epochs": 6, "coverage": 0.9, "patience": 0}
    one = tlkit.finetune("ranges:Range", **flags, out="one")
    assert one.metrics["dev"]["unseen"]["error"] == min(x["dev"]["error"] for x in parts.record(one)["history"]) < 2000
    two = tlkit.finetune("ranges:Range", **flags, processes=2, out="two")
    assert two.metrics["dev"]["error"] == pytest.approx(one.metrics["dev"]["error"], rel=0.01)
    with parts.stopping(10):
        tlkit.finetune("ranges:Range", **flags, out="resumed")
    assert parts.weights(tlkit.finetune("ranges:Range", **flags, out="resumed")).equal(parts.weights(one))
    again = tlkit.evaluate(model=one, task="ranges:Range", data=flags["dev"])
    assert again["error"] == pytest.approx(one.metrics["dev"]["error"], rel=1e-5)
    assert "The largest errors on dev" in (one.path / "report.html").read_text()
    (usage,) = re.findall(r"```python\n(.*?)```", (one.path / "README.md").read_text(), re.DOTALL)
    exec(usage.replace("FOLDER", "one"), names := {})
    assert list(names["result"][0]) == ["text", "low", "middle", "high"]


@pytest.mark.slow
def test_only_the_caller_makes_tlkit_import_a_task(flags, capsys):
    run = tlkit.finetune("ranges:Range", **flags, max_steps=2, seeds=2, out="run")
    tlkit.finetune("ranges:Range", **flags, max_steps=1, out="other")
    del sys.modules["ranges"]
    for attempt in (lambda: tlkit.load(run), lambda: tlkit.run(run, out="again"), lambda: tlkit.compare(run, "other")):
        with pytest.raises(TlkitError, match=r'"ranges:Range".*--task MODULE:CLASS'):
            attempt()
    Path("a.yaml").write_text("command: predict\nmodel: ./run\ntask: ranges:Range\ntext: a")
    with pytest.raises(TlkitError, match="a recipe can't run a task's code"):
        tlkit.run("a.yaml")
    assert "ranges" not in sys.modules
    main(["run", "run/seed-2", "--task", "ranges:Range", "--out", "again"])
    assert parts.weights("again").equal(parts.weights("run/seed-2"))
    assert tlkit.compare(run, "other", task="ranges:Range")["score"] == "error"
    main(["finetune", "ranges:Range", "--help"])
    assert "--coverage" in capsys.readouterr().out


@pytest.mark.slow
def test_a_loss_of_ones_own_is_what_is_trained(model, focal, tmp_path):
    flags = {"model": model(), "train": tiny.reviews(20), "dev": tiny.reviews(6, 1), "max_steps": 2, "dropout": 0}
    flags |= {"learning_rate": 1e-3, "device": "cpu", "precision": "fp32"}
    plain, same = (
        tlkit.finetune("classify", **flags, out=tmp_path / "a"),
        tlkit.finetune(focal, **flags, gamma=0, out=tmp_path / "b"),
    )
    other = tlkit.finetune(focal, **flags, out=tmp_path / "c")
    assert parts.distance(parts.weights(same), parts.weights(plain)) < 1e-4
    assert parts.distance(parts.weights(other), parts.weights(plain)) > 1e-3
    shared = tlkit.finetune(focal, **flags, processes=2, out=tmp_path / "d")
    assert parts.record(shared)["history"][0]["loss"] == pytest.approx(
        parts.record(other)["history"][0]["loss"], rel=1e-4
    )
    assert tlkit.load(other).predict(["we met"]) == tlkit.load(other, task=focal).predict(["we met"])
    assert tlkit.load(same, task=focal).task.gamma == 0 and "gamma: 2.0" in (other.path / "recipe.yaml").read_text()


@pytest.mark.parametrize(
    ("job", "more"), [("adapt", {"seeds": 1, "tapt": {"max_steps": 1}}), ("search", {"trials": 2})]
)
def test_adapt_and_search_take_a_class(flags, job, more):
    run = getattr(tlkit, job)("ranges:Range", **flags, **more, max_steps=1, out="run")
    assert tlkit.load(run, task="ranges:Range").labels == ["low", "middle", "high"]


def test_a_class_that_predicts_in_its_own_way_is_needed_to_load_its_run(model, tmp_path):
    class Shouting(Classify):
        def decode(self, example, windows, outputs):
            return super().decode(example, windows, outputs) | {"loud": True}

    run = tlkit.finetune(Shouting, model=model(), train=tiny.reviews(20), max_steps=1, out=tmp_path)
    with pytest.raises(TlkitError, match="was made with a task of its own"):
        tlkit.load(run)
    assert tlkit.load(run, task=Shouting).predict(["we"])[0]["loud"]


def test_a_task_can_read_labels_of_its_own_kind():
    class StarRows(Rows):
        def parse_label(self, cell, where):
            return float(cell.count("*"))

    class Stars(Regress):
        label_kind = LabelKind(StarRows, ("Star_Rating",), numeric=True)

    rows = [{"text": f"film {at}", "star rating": "*" * (1 + at % 3)} for at in range(9)]
    assert tlkit.check(Stars, train=rows)["splits"]["train"]["examples"] == 9


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("absent:Task", "Can't import absent:Task"),
        (torch.nn.Linear, "is not a task"),
        (tlkit.Task, "needs the class attributes"),
    ],
)
def test_what_is_no_task_is_refused(flags, task, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.finetune(task, **flags, out="run")
