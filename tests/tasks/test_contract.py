"""What every task gets from the engine. Several processes are in tests/engine/test_launchers.py."""

import re

import pytest
import torch
from huggingface_hub import ModelCard

import tlkit
from tests import parts, tiny
from tlkit.tasks.table import TASKS


def several_labels(count, seed=0):
    return [
        {"text": x["text"], "labels": [x["label"], "film"][: 1 + at % 2]}
        for at, x in enumerate(tiny.reviews(count, seed))
    ]


def tagged_plainly(count, seed=0):
    return [{"tokens": x["tokens"], "tags": [tag[-1] for tag in x["ner_tags"]]} for x in tiny.tagged(count, seed)]


CASES = {
    "classify": ("bert", tiny.reviews),
    "multilabel": ("bert", several_labels),
    "regress": ("gpt2", tiny.rated),
    "ner": ("roberta", tiny.tagged),
    "spans": ("bert", tiny.nested),
    "relations": ("roberta", tiny.related),
    "tag": ("distilbert", tagged_plainly),
    "qa": ("roberta", lambda count, seed=0: tiny.questions(count, seed, longest=50, unanswerable=0.3)),
    "choice": ("bert", tiny.choices),
    "seq2seq": ("t5", tiny.rewrites),
    "embed": (
        "roberta",
        lambda count, seed=0: [{"text": x["query"], "pair": x["answer"]} for x in tiny.asked(count, seed)],
    ),
    "mlm": ("bert", tiny.reviews),
    "clm": ("gpt2", tiny.reviews),
}
LANGUAGE_MODELS = ("mlm", "clm")


def test_every_task_has_a_case():
    assert CASES.keys() == TASKS.keys()


def dev_rows(task):
    return CASES[task][1](7, seed=1)


def train(model, task, out, **flags):
    family, rows = CASES[task]
    flags = {"model": model(family), "train": rows(12), "dev": dev_rows(task), "out": out, "max_length": 32, **flags}
    flags = {"batch_size": 5, "max_steps": 4, "learning_rate": 1e-3, **flags}
    if task in LANGUAGE_MODELS:
        return tlkit.pretrain(**flags)
    return tlkit.finetune(task.replace("multilabel", "classify"), **flags)


@pytest.fixture(scope="module", params=CASES)
def case(request, model, tmp_path_factory):
    return request.param, train(model, request.param, tmp_path_factory.mktemp(request.param))


def numbers(scores):
    return pytest.approx({name: x for name, x in scores.items() if isinstance(x, int | float)}, rel=1e-4, abs=1e-6)


def assert_scores_again(task, run, folder, **flags):
    found = tlkit.evaluate(model=folder, data=dev_rows(task), **flags)
    assert {name: found[name] for name in numbers(found).expected} == numbers(run.metrics["dev"])


def test_the_saved_model_scores_as_in_training_in_any_batch(case):
    task, run = case
    assert_scores_again(task, run, run)
    assert_scores_again(task, run, run, batch_size=1, fast=False)


def test_a_stopped_run_goes_on_to_the_same_weights(case, model, tmp_path):
    task, run = case
    with parts.stopping(3):
        train(model, task, tmp_path)
    with parts.recording() as steps:
        again = train(model, task, tmp_path)
    assert len(steps) == 2 and again.metrics == run.metrics
    assert torch.equal(parts.weights(again), parts.weights(run))


@pytest.mark.parametrize("task", CASES)
def test_the_gradient_is_the_same_however_a_step_is_run(model, tmp_path, task):
    found = []
    for flags in ({}, {"micro_batch_size": 2, "fast": False, "gradient_checkpointing": True}):
        with parts.recording() as steps:
            train(model, task, tmp_path / str(len(found)), max_steps=1, dropout=0, **flags)
        found += steps
    assert found[0]["loss"] == pytest.approx(found[1]["loss"], rel=1e-5)
    assert parts.distance(found[0]["gradient"], found[1]["gradient"]) < 1e-4


@pytest.mark.parametrize("task", CASES)
def test_a_lora_run_and_its_adapter_score_as_in_training(model, tmp_path, task):
    run = train(model, task, tmp_path, lora_rank=2, learning_rate=1e-2, max_steps=2, warmup=0)
    assert_scores_again(task, run, run)
    assert_scores_again(task, run, run.path / "adapter")


def test_the_cards_example_runs_and_the_report_is_there(case):
    _, run = case
    (code,) = re.findall(r"```python\n(.*?)```", ModelCard((run.path / "README.md").read_text()).text, re.DOTALL)
    exec(code.replace('"FOLDER"', repr(str(run.path))), names := {})
    assert len(names["result"]) == 1
    assert "Scores" in (run.path / "report.html").read_text()


@pytest.mark.parametrize("task", [task for task in CASES if task not in LANGUAGE_MODELS])
def test_seeds_are_summed_up_and_compared_by_the_scores_that_the_runs_gave(model, tmp_path, task):
    run = train(model, task, tmp_path / "seeds", seeds=2, max_steps=1)
    tlkit.evaluate(model=run, data=dev_rows(task), out=tmp_path / "scored")
    found, name = tlkit.compare(run, tmp_path / "scored"), run.metrics["best_by"]
    assert found["systems"][0]["mean"] == pytest.approx(run.metrics["dev"][name])
    assert found["systems"][1]["mean"] == pytest.approx(run.metrics["runs"][run.metrics["best"]]["dev"][name], rel=1e-4)
    written = tlkit.predict(model=run, data=dev_rows(task), out=tmp_path / "predictions.jsonl")
    assert len(tiny.read_jsonl(written)) == 7
    assert tlkit.predict(model=run, data=dev_rows(task), out=tmp_path / "predictions.csv").stat().st_size


@pytest.mark.parametrize("task", ["spans", "qa", "choice", "seq2seq", "clm"])
def test_bf16_trains_as_fp32_does_and_its_model_scores(model, tmp_path, task):
    with parts.recording() as steps:
        for precision in ("fp32", "bf16"):
            run = train(model, task, tmp_path / precision, max_steps=1, dropout=0, precision=precision)
    assert steps[1]["loss"] == pytest.approx(steps[0]["loss"], rel=0.02)
    assert tlkit.evaluate(model=run, data=dev_rows(task), precision="bf16")["examples"] == 7
