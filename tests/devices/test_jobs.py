"""Every job that runs a model does so on a GPU."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import tlkit
from tests import parts, tiny
from tests.jobs.test_serve import ask
from tests.jobs.test_shipping_vectors import serving
from tests.manual import desk
from tests.tasks.test_own_task import RANGE
from tlkit import lab
from tlkit.cli import main as cli
from tlkit.models.batch import Batch
from tlkit.runs import commands
from tlkit.training import defaults

BERT, EMBEDDER = "--model FacebookAI/roberta-base", "--model sentence-transformers/all-MiniLM-L6-v2"
CLASSES, TAGS, SHORT = "--train train.csv --dev dev.csv", "--train train.txt --dev valid.txt", "--max-steps 2 --out out"
JOBS = {
    "few-shot": f"finetune classify {EMBEDDER} --train train.csv --out out",
    "few-shot by means": f"finetune classify {BERT} --train train.csv --dev none --no-fit-head --out out",
    "class names": f"finetune classify {EMBEDDER} --labels classes.txt --unlabelled pool.csv {SHORT}",
    "few entities": f"finetune ner {BERT} {TAGS} --unlabelled pool.txt --names names.csv {SHORT}",
    "few spans": f"finetune spans {BERT} {TAGS} --few-shot {SHORT}",
    "names alone": f"finetune ner {BERT} --unlabelled pool.txt --names names.csv {SHORT}",
    "distillation": f"finetune ner {EMBEDDER} {TAGS} --teacher runs/ner --unlabelled pool.txt {SHORT}",
    "distilled classes": f"finetune classify {EMBEDDER} {CLASSES} --teacher runs/topics --unlabelled pool.csv {SHORT}",
    "static": f"finetune classify {EMBEDDER} {CLASSES} --static {SHORT}",
    "static embedder": f"finetune embed {EMBEDDER} --data collection --static {SHORT}",
    "lora": f"finetune classify {BERT} {CLASSES} --lora-rank 2 --gradient-checkpointing {SHORT}",
    "unfreezing": f"finetune ner {BERT} {TAGS} --gradual-unfreezing --unfreeze-every 1 --max-steps 4 --out out",
    "own task": f"finetune ranges:Range {BERT} --data folder-of-splits --max-steps 4 --out out",
    "corpus alone": f"finetune embed {EMBEDDER} --data collection {SHORT}",
    "mined pairs": f"finetune embed {EMBEDDER} --train questions.csv --corpus documents.jsonl --matryoshka {SHORT}",
    "new words": f"pretrain {BERT} --train domain.txt --add-words 2 --pack --start-share 0.4 {SHORT}",
    "new head": f"pretrain {EMBEDDER} --train folder-of-files domain.txt --like train.csv {SHORT}",
    "adapt": f"adapt classify {BERT} {CLASSES} --seeds 2 --out out",
    "glue": f"glue {BERT} --data glue_data --tasks stsb {SHORT}",
    "search": f"search classify {BERT} {CLASSES} --trials 2 --out out",
    "ablate": "ablate --base runs/topics --changes 'frozen: freeze_layers=all' --seeds 2 --out out " + CLASSES,
    "linear probe": f"probe ner {BERT} {TAGS} --features 1 weighted:all --out out",
    "probe of classes": f"probe classify {EMBEDDER} {CLASSES} --out out",
    "bilstm probe": f"probe ner {BERT} {TAGS} --head bilstm --features last --epochs 1 --out out",
    "suspects": f"check classify {EMBEDDER} --train train.csv --suspects",
    "out of scope": "evaluate --model runs/topics --data test.csv --out-of-scope notes.txt",
    "prompt": "evaluate --model google/flan-t5-small --data dev.tsv --prompt '{text}' --labels 0=bad 1=good",
    "zero-shot": "predict --model facebook/bart-large-mnli --labels bad good --data texts.csv",
    "explain": "predict --model runs/topics --text 'a very good film' --explain",
    "masks": f"predict {BERT} --text 'we met <mask>'",
    "compare": "compare runs/topics runs/lora --data test.csv",
    "select": "select --model runs/topics --data pool.csv --rows 5",
    "select entities": "select --model runs/ner --data pool.txt --rows 5 --out out",
    "words": f"extract {BERT} --data valid.txt --layers 1,2 --combine concat --out out",
    "passages": f"extract {EMBEDDER} --data documents.jsonl --level passage --out out",
    "find": "find --store store --text river",
}
# `load` and `serve` have tests of their own below, and `demo` only calls the other jobs.
NOT_IN_THE_TABLE = {"load", "serve", "demo"}
ON_THE_HOST = {"export", "attention"}


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    desk.furnish(root := tmp_path_factory.mktemp("desk"))
    desk.earlier_runs(root)
    (root / "ranges.py").write_text(RANGE)
    tlkit.extract(model=root / EMBEDDER.split()[1], data=root / "documents.jsonl", level="passage", out=root / "store")
    return root


@pytest.fixture
def at_the_desk(furnished, tmp_path, monkeypatch):
    shutil.copytree(furnished, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "ranges", raising=False)
    for name, module in list(sys.modules.items()):
        if name.startswith("tlkit.training") and hasattr(module, "MOST_EPOCHS"):
            monkeypatch.setattr(module, "MOST_EPOCHS", 1)
    monkeypatch.setattr(defaults, "EPOCHS", 1)


@pytest.fixture
def used(monkeypatch):
    """The kinds of device that batches have gone to."""
    kinds, to = set(), Batch.to
    monkeypatch.setattr(Batch, "to", lambda batch, device: kinds.add(device.type) or to(batch, device))
    return kinds


def test_every_command_is_here():
    every = {*commands.TASK_COMMANDS, *commands.INFERENCE, *commands.OTHERS}
    assert {line.split()[0] for line in JOBS.values()} == every - NOT_IN_THE_TABLE - ON_THE_HOST


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_a_job_runs_and_its_model_predicts(at_the_desk, used, device, job, capsys):
    cli.main(shlex.split(JOBS[job]))
    if JOBS[job].startswith(("finetune", "probe")):
        assert len(tlkit.load("out", task="ranges:Range" if job == "own task" else None).predict(["we met Ana"])) == 1
    assert used == {device} and "so the job goes on" not in capsys.readouterr().err


def test_a_few_shot_classifier_predicts_in_half_precision_off_the_fast_path(embedder, tmp_path):
    """That is how a GPU before Ampere runs it."""
    run, texts = tlkit.finetune("classify", model=embedder, train=tiny.reviews(8), dev="none", out=tmp_path), ["good"]
    (exact,), (half,) = (tlkit.load(run, precision=x, fast=False).predict(texts) for x in ("fp32", "bf16"))
    assert half == exact | {"score": pytest.approx(exact["score"], abs=0.05)}


def test_the_server_answers(classifier, used, device):
    with serving(model=classifier) as port:
        status, body = ask(port, {"inputs": ["very good"]})
    assert status == 200 and json.loads(body)[0]["label"] == "good" and used == {device}


@pytest.mark.slow
def test_a_stopped_run_goes_on(model, tmp_path, device):
    flags = {"model": model(), "train": tiny.tagged(40), "dev": tiny.tagged(8, 1), "max_steps": 6, "batch_size": 8}
    whole = tlkit.finetune("ner", **flags, learning_rate=1e-3, out=tmp_path / "whole")
    with parts.stopping(4):
        tlkit.finetune("ner", **flags, learning_rate=1e-3, out=tmp_path / "stopped")
    resumed = tlkit.finetune("ner", **flags, learning_rate=1e-3, out=tmp_path / "stopped")
    losses = [[loss for _, loss in parts.record(run)["losses"]] for run in (whole, resumed)]
    assert losses[1] == pytest.approx(losses[0], rel=0.02) and not list(Path(resumed).glob("checkpoints/*"))


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_features_are_those_of_the_cpu(model, device, family):
    sentences = [row["tokens"] for row in tiny.tagged(30, longest=40)]
    embedders = [tlkit.Embedder(model(family), device=name, max_length=24) for name in ("cpu", device)]
    for method in ("words", "sentences"):
        expected, found = (np.vstack(getattr(x, method)(sentences)) for x in embedders)
        cosines = (found * expected).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)
        assert cosines.min() > 0.999


@pytest.mark.slow
@pytest.mark.parametrize("task", [lab.Transformer, lab.Gru, lab.MaskPredict, lab.BackTranslation])
def test_a_model_of_the_lab_trains_and_translates(tmp_path, used, device, task):
    flags = {
        "width": 16,
        "vocabulary_size": 400,
        "max_steps": 2,
        "train": tiny.rewrites(16),
        "dev": tiny.rewrites(2, 1),
    }
    flags |= {} if task is lab.Gru else {"inner_width": 16, "depth": 1, "heads": 2}
    flags |= {"target_text": [{"text": "Omar left"}] * 9, "back_from": 1} if task is lab.BackTranslation else {}
    assert tlkit.finetune(task, **flags, out=tmp_path).metrics["dev"]["examples"] == 2 and used == {device}
