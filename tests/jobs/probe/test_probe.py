import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import tlkit
from tests import parts, tiny
from tests.parts import bare
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.engine.runtime import Runtime

QUICK = {"learning_rate": 2e-2, "epochs": 4, "batch_size": 16, "hidden_size": 16}
LONGER = {"epochs": 12, "patience": 0}


def in_documents(rows):
    return [{**row, "doc_id": at // 5} for at, row in enumerate(rows)]


def parts_of_speech(count, seed=0):
    return [{"tokens": row["tokens"], "tags": [x[-3:] for x in row["ner_tags"]]} for row in tiny.tagged(count, seed)]


def paired(count, seed=0):
    return [{"text": "we met", "pair": row["text"], "label": row["label"]} for row in tiny.reviews(count, seed)]


def several(count, seed=0):
    return [{"text": row["text"], "labels": [row["label"], "all"]} for row in tiny.reviews(count, seed)]


CASES = {
    "ner": ("ner", lambda count, seed: in_documents(tiny.tagged(count, seed)), "f1"),
    "tag": ("tag", parts_of_speech, "accuracy"),
    "classify": ("classify", tiny.reviews, "accuracy"),
    "pairs": ("classify", paired, "accuracy"),
    "multilabel": ("classify", several, "micro_f1"),
    "regress": ("regress", tiny.rated, "pearson"),
}


@pytest.mark.slow
@pytest.mark.parametrize("head", ["linear", "bilstm"])
@pytest.mark.parametrize("case", CASES)
def test_the_best_probe_learns_and_is_a_model_that_stands_alone(model, tmp_path, case, head):
    task, rows, score = CASES[case]
    base = shutil.copytree(model("roberta" if head == "linear" else "bert"), tmp_path / "base")
    data = {"train": rows(120, 0), "dev": rows(30, 1), "test": rows(20, 2)}
    flags = {"head": head, "features": "weighted:0,1 concat:0,2", "max_length": 16, **QUICK, **LONGER}
    run = tlkit.probe(task, model=base, **data, **flags, out=tmp_path / "run")
    shutil.rmtree(base)
    table = run.metrics["probing"]
    chosen_by = run.metrics["dev"].get("unseen", run.metrics["dev"])
    assert chosen_by[score] == pytest.approx(table["probes"][0]["dev"][score]) and run.metrics["dev"][score] > 0.85
    for split in ("dev", "test"):
        numbers = {name: x for name, x in run.metrics[split].items() if isinstance(x, float)}
        scores = tlkit.evaluate(model=run, data=data[split])
        assert {name: scores[name] for name in numbers} == pytest.approx(numbers, rel=1e-3)
    assert not list(run.path.glob(".tlkit-unfinished")) and str(tmp_path) not in (run.path / "README.md").read_text()


@pytest.mark.slow
def test_the_default_table_with_its_baselines(plots, model, tmp_path, capsys):
    train, dev = parts_of_speech(100), parts_of_speech(40, 1)
    vectors = "".join(f"{word.lower()} {int(word in tiny.PEOPLE)} {int(word in tiny.PLACES)}\n" for word in tiny.WORDS)
    (tmp_path / "glove.txt").write_text(vectors)
    files = [str(tiny.write_jsonl(tmp_path / f"{at}.jsonl", rows)) for at, rows in enumerate((train, dev))]
    flags = f"--learning-rate 0.05 --epochs 3 --batch-size 16 --out {tmp_path}/run"
    flags += " --published 0=0.5 sum:all=0.25 --published-by Them"
    paths = ["--model", model(num_hidden_layers=5), "--train", files[0], "--dev", files[1]]
    main(["probe", "tag", *paths, "--static-vectors", str(tmp_path / "glove.txt"), *flags.split()])
    table, printed = json.loads((tmp_path / "run/metrics.json").read_text())["probing"], capsys.readouterr().out
    rows = {row["features"]: row for row in table["probes"]}
    several = ["sum of layers 0-5", "sum of layers 2-5", "concat of layers 2-5", "weighted sum of layers 0-5"]
    assert rows.keys() == {"layer 0 (embeddings)", *(f"layer {at}" for at in range(1, 6)), *several}
    scores = [row["dev"]["accuracy"] for row in rows.values()]
    assert scores == sorted(scores, reverse=True) and rows["sum of layers 0-5"]["published"] == 0.25
    assert sum(rows[several[-1]]["weights"]) == pytest.approx(1)
    tags = Counter(tag for row in dev for tag in row["tags"])
    assert table["baselines"]["majority"]["dev"]["accuracy"] == pytest.approx(tags["O"] / tags.total())
    assert table["baselines"]["static"]["dev"]["accuracy"] == table["baselines"]["static"]["known_words"] == 1
    assert rows["layer 0 (embeddings)"]["control"] > 0.9  # a word has the same label in train and dev
    assert printed.split("\n")[0].split() == ["features", "dev", "accuracy", "Them", "control", "task", "selectivity"]
    assert "baseline: majority class" in printed and (tmp_path / "run/probe.png").read_bytes().startswith(b"\x89PNG")
    again = tlkit.run(tmp_path / "run", out=tmp_path / "again", features="3").metrics["dev"]
    assert bare(again) == rows["layer 3"]["dev"] and "macro_f1" in again["intervals"]


def test_the_control_task_is_not_the_real_one(model, tmp_path):
    """Every word is the unknown token, and its label follows from its place, which the embeddings hold."""
    rows = [{"tokens": [chr(0x4E00 + 2 * at), chr(0x4E01 + 2 * at)], "tags": ["A", "B"]} for at in range(200)]
    run = tlkit.probe("tag", model=model(), train=rows[:100], dev=rows[100:], features=0, out=tmp_path, **QUICK)
    (row,) = run.metrics["probing"]["probes"]
    assert row["dev"]["accuracy"] == 1 and row["control"] == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("how", ["sum", "concat", "weighted"])
def test_a_saved_probe_is_the_documented_arithmetic_on_transformers_states(model, tmp_path, how):
    flags = {"features": f"{how}:1,3", "dtype": "float32", "epochs": 2}
    run = tlkit.probe("classify", model=model(), train=tiny.reviews(60), out=tmp_path, **flags)
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path)("a film very good", return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(model())(**inputs, output_hidden_states=True).hidden_states
    head, layers = load_file(tmp_path / "probe.safetensors"), torch.cat([states[1], states[3]]).mean(1)
    rows = ((layers.sum(0) if how == "sum" else layers) - head["mean"]) / head["spread"]
    vector = head["gain"] * (10 * head["mix"]).softmax(0) @ rows if how == "weighted" else rows.flatten()
    expected = (head["output.weight"] @ vector + head["output.bias"]).softmax(0).max().item()
    assert tlkit.load(run).predict(["a film very good"])[0]["score"] == pytest.approx(expected, rel=1e-5) != 0.5


def test_the_learned_weights_find_the_layer_that_tells(model, tmp_path):
    flags = {"features": "weighted:0,4", "sentence_pool": "cls", "learning_rate": 1e-2}
    run = tlkit.probe("regress", model=model(), train=tiny.rated(200), out=tmp_path, **flags)
    assert run.metrics["probing"]["probes"][0]["weights"][1] > 0.6  # the first token's embedding never varies
    majority = run.metrics["probing"]["baselines"]["majority"]["dev"]
    assert majority["loss"] == pytest.approx(4000**2, rel=0.02)


@pytest.mark.slow
def test_a_bilstm_tags_raw_text_sentence_by_sentence(model, tmp_path):
    rows = [{"tokens": [*row["tokens"], "."], "ner_tags": [*row["ner_tags"], "O"]} for row in tiny.tagged(150)]
    flags = {"head": "bilstm", "features": "0", "control": "none", "max_length": 8, **QUICK, **LONGER}
    tagger = tlkit.load(tlkit.probe("ner", model=model(), train=rows, out=tmp_path, **flags))
    whole, first, second, empty = tagger.predict(["Ana left. Omar saw Oslo.", "Ana left.", "Omar saw Oslo.", ""])
    assert [(x["text"], x["label"]) for x in whole["entities"]] == [("Ana", "PER"), ("Omar", "PER"), ("Oslo", "LOC")]
    apart = [x["score"] for x in first["entities"] + second["entities"]]
    assert [x["score"] for x in whole["entities"]] == pytest.approx(apart, rel=1e-4) and empty["entities"] == []


@pytest.mark.slow
def test_a_stopped_job_goes_on_and_the_encoder_runs_once(model, tmp_path, monkeypatch):
    flags = {"model": model(), "train": tiny.tagged(32), "dev": tiny.tagged(9, 1), "features": "1 sum:all", **QUICK}
    flags |= {"head": "bilstm", "patience": 0}
    expected = tlkit.probe("ner", **flags, out=tmp_path / "whole", cache=tmp_path / "cache")
    with parts.stopping(12):  # in the second head
        tlkit.probe("ner", **flags, out=tmp_path / "run")
    monkeypatch.delattr(Runtime, "encoder")
    with parts.recording() as steps:
        found = tlkit.probe("ner", **flags, out=tmp_path / "run")
    assert len(steps) == 3 * 8 - 11 and found.metrics["dev"] == expected.metrics["dev"]
    assert (found.path / "probe.safetensors").read_bytes() == (expected.path / "probe.safetensors").read_bytes()
    with parts.recording() as steps:
        tlkit.probe(
            "ner", **flags | {"features": "1 2", "control": "none"}, out=tmp_path / "more", cache=tmp_path / "cache"
        )
    assert len(steps) == 8


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"features": "last4"}, "begin several layers with sum:"),
        ({"features": "mean:1"}, "begin several layers"),
        ({"features": "sum:1,9"}, "there is no layer 9"),
        ({"published": "last=high"}, "--published"),
        ({"static_vectors": "absent.txt"}, "does not exist"),
        ({"head": "bilstm", "sentence_pool": "cls"}, "reads every token"),
    ],
)
def test_mistakes_are_refused_before_any_work(model, tmp_path, monkeypatch, flags, message):
    monkeypatch.delattr(Runtime, "encoder")
    with pytest.raises(TlkitError, match=message):
        tlkit.probe("classify", model=model(), train=tiny.reviews(30), out=tmp_path / "run", **flags)
    assert not (tmp_path / "run").exists()


def test_a_probe_without_its_head_is_refused(model, tmp_path):
    run = tlkit.probe("classify", model=model(), train=tiny.reviews(30), out=tmp_path / "run", features="1", epochs=1)
    np.testing.assert_array_equal(*(tlkit.Embedder(x).sentences(["we met"]) for x in (run, model())))
    (run.path / "probe.safetensors").unlink()
    with pytest.raises(TlkitError, match="Can't open the probe's head"):
        tlkit.load(run)
