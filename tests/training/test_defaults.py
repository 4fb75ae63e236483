"""The settings that follow the model and the data, and runs that train on every row."""

import json

import pytest
import torch
import yaml

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.training import defaults

DEV = tiny.reviews(8, seed=1)


def distinct(count):
    return [row | {"text": f"{at} {row['text']}"} for at, row in enumerate(tiny.reviews(count))]


def recipe(run):
    return yaml.safe_load((run.path / "recipe.yaml").read_text())


@pytest.mark.parametrize(
    ("base_rate", "width", "depth", "rate"),
    [
        (3e-5, 768, 12, 3e-5),
        (3e-5, 1024, 24, 1.7e-5),
        (3e-5, 384, 6, 6.9e-5),
        (5e-5, 128, 2, 4.3e-4),
        (5e-5, 16, 2, 1e-3),
    ],
)
def test_the_rate_falls_with_the_size_of_the_model(base_rate, width, depth, rate):
    assert defaults.learning_rate(base_rate, defaults.smallness(width, depth)) == rate


@pytest.mark.slow
def test_one_line_says_what_was_chosen_and_the_recipe_repeats_it(model, tmp_path, capsys):
    run = tlkit.finetune("classify", model=model(), train=tiny.write_jsonl(tmp_path / "a.jsonl", distinct(16)),
                         dev="none", out=tmp_path / "first")  # fmt: skip
    (line,) = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Chosen")]
    stored = recipe(run)
    for name in ("learning_rate", "epochs", "batch_size"):
        assert f"--{name.replace('_', '-')} {stored[name]:g}" in line
    assert "--few-shot" in line and stored["few_shot"] is True
    again = tlkit.run(run.path / "recipe.yaml", out=tmp_path / "again")
    assert "Chosen" not in capsys.readouterr().err
    assert torch.equal(parts.weights(again), parts.weights(run))


def test_a_given_setting_is_not_chosen(model, tmp_path):
    run = tlkit.finetune("ner", model=model(), train=tiny.tagged(12), out=tmp_path, learning_rate=2e-4, epochs=1)
    assert [recipe(run)[name] for name in ("learning_rate", "epochs", "refit")] == [2e-4, 1, False]


def test_dev_none_trains_on_every_row_and_keeps_the_last_step(model, tmp_path):
    rows = tiny.write_jsonl(tmp_path / "rows.jsonl", distinct(20))
    run = tlkit.finetune("classify", model=model(), train=rows, test=DEV, dev="none", epochs=2, out=tmp_path / "run")
    training = parts.record(run)
    assert (training["examples"], training["best_step"], training["history"]) == (20, training["steps"], [])
    assert "dev" not in run.metrics and "test: accuracy" in repr(run) and recipe(run)["dev"] == "none"
    assert "kept the last" in (run.path / "README.md").read_text()


@pytest.mark.parametrize(("job", "flags"), [("search", {}), ("adapt", {}), ("probe", {}), ("finetune", {"folds": 2})])
def test_a_job_that_chooses_by_dev_refuses_dev_none(model, tmp_path, job, flags):
    with pytest.raises(TlkitError, match="needs dev scores"):
        getattr(tlkit, job)("classify", model=model(), train=distinct(20), dev="none", out=tmp_path, **flags)


def test_seeds_without_dev_are_summed_up_on_test(model, tmp_path):
    data = {"train": distinct(12), "test": DEV, "dev": "none"}
    run = tlkit.finetune("classify", model=model(), **data, seeds=2, max_steps=2, out=tmp_path)
    assert set(run.metrics["std"]) == {"test"} and run.metrics["best"] == "seed-1"
    assert len(tlkit.load(run).predict(["good"])) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("task", "rows"), [("classify", distinct(20)), ("ner", tiny.tagged(20))])
def test_scarce_labels_are_all_trained_on_and_dev_comes_from_a_pilot(model, tmp_path, task, rows):
    flags = (
        {"model": model(), "train": rows, "calibrate": False, "use_names": False}
        if task == "classify"
        else {"model": model(), "train": rows}
    )
    run = tlkit.finetune(task, **flags, out=tmp_path / "default")
    assert recipe(run)["refit"] is True and parts.record(run)["examples"] == 20
    assert run.metrics["dev"]["examples"] == (20 if task == "classify" else 4) and "unseen" not in run.metrics["dev"]
    every_row = tlkit.finetune(task, **flags, dev="none", out=tmp_path / "none")
    assert torch.equal(parts.weights(run), parts.weights(every_row))


@pytest.mark.slow
def test_the_pilot_never_trains_on_its_dev_rows(model, tmp_path):
    """The labels are arbitrary, so only a model that had seen the dev rows would get them all right."""
    rows = [{"text": f"{a} {b}", "label": "xy"[(7 * i + j * j + i * j) % 5 % 2]}
            for i, a in enumerate(tiny.FILLER[:8]) for j, b in enumerate(tiny.PEOPLE + tiny.PLACES)]  # fmt: skip
    flags = {"epochs": 50, "learning_rate": 3e-3, "dropout": 0, "refit": True}
    run = tlkit.finetune("classify", model=model(), train=rows, **flags, out=tmp_path)
    dev = [{"text": row["text"], "label": row["gold"]} for row in tiny.read_jsonl(tmp_path / "predictions/dev.jsonl")]
    assert run.metrics["dev"]["accuracy"] < 0.8 < tlkit.evaluate(model=run, data=dev)["accuracy"]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [2, 7], ids=["in the pilot", "after it"])
def test_a_run_with_a_pilot_resumes_to_the_same_result(model, tmp_path, stop):
    flags = {"model": model(), "train": distinct(20), "refit": True, "few_shot": True, "max_steps": 6, "save_every": 2}
    whole = tlkit.finetune("classify", **flags, out=tmp_path / "whole")
    with parts.stopping(stop):
        tlkit.finetune("classify", **flags, out=tmp_path / "broken")
    resumed = tlkit.finetune("classify", **flags, out=tmp_path / "broken")
    assert torch.equal(parts.weights(resumed), parts.weights(whole)) and resumed.metrics == whole.metrics


def test_one_example_of_each_class_is_enough(model, tmp_path):
    run = tlkit.finetune("classify", model=model(), train=tiny.reviews(2), out=tmp_path)
    assert [x["label"] for x in tlkit.load(run).predict([row["text"] for row in tiny.reviews(2)])] == ["bad", "good"]
    assert json.loads((tmp_path / "metrics.json").read_text()) == {}


@pytest.mark.slow
def test_runs_that_held_out_different_rows_are_compared_on_those_that_they_share(model, tmp_path):
    flags = {"model": model(), "train": distinct(20), "max_steps": 1}
    runs = [tlkit.finetune("classify", **flags, refit=x, out=tmp_path / str(x)) for x in (False, True)]
    found = tlkit.compare(*runs)
    assert found["examples"] == runs[0].metrics["dev"]["examples"] == 2 and "True has 20" in found["notes"][0]
