"""Heads of one's own, and the two that tlkit brings."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import tlkit
from tests import parts, tiny
from tests.manual.pages import own_task
from tlkit import TlkitError
from tlkit.tasks import Classify, Head, Ner, Regress

TEXTS = ["Ana left Oslo today", "we met " * 12 + "Omar in Lima very good", "bad"]
QUICK = {"max_steps": 4, "batch_size": 4, "learning_rate": 1e-2, "eval_every": 2}


class Hidden(Head):
    def __init__(self, width, outputs):
        super().__init__(width, outputs)
        self.hidden, self.output = torch.nn.Linear(width, 8), torch.nn.Linear(8, outputs)

    def forward(self, states):
        return self.output(self.hidden(states).relu())


class Neighbours(Head):
    reads = "window"

    def __init__(self, width, outputs):
        super().__init__(width, outputs)
        self.window, self.output = torch.nn.Conv1d(width, 8, 3, padding=1), torch.nn.Linear(8, outputs)

    def forward(self, states, mask):
        return self.output(self.window(states.mT).mT.tanh())


def with_head(base, head):
    return type("Own", (base,), {"head": head})


CASES = {
    "pooled": lambda: (own_task("Attending"), "classify", tiny.reviews(24)),
    "first token": lambda: (with_head(Classify, Hidden), "classify", tiny.reviews(24)),
    "each word": lambda: (with_head(Ner, Hidden), "ner", tiny.tagged(24)),
    "neighbours": lambda: (with_head(Ner, Neighbours), "ner", tiny.tagged(24)),
}


def assert_alike(found, expected):
    def flat(rows):
        return [x[key] for row in rows for x in row.get("entities", [row]) for key in ("label", "score")]

    assert flat(found) == pytest.approx(flat(expected), abs=1e-4)


@pytest.mark.parametrize("family", ["bert", "modernbert"])
@pytest.mark.parametrize("case", CASES)
def test_both_paths_give_one_gradient(model, monkeypatch, case, family):
    task, name, _ = CASES[case]()
    monkeypatch.setitem(parts.TASKS, name, task)
    (loss, gradient), (padded_loss, padded) = (parts.step(model(family), name, fast=x) for x in (True, False))
    assert loss == pytest.approx(padded_loss, rel=1e-4) and parts.distance(gradient, padded) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("case", "flags"), [("pooled", {}), ("pooled", {"lora_rank": 2}), ("neighbours", {})])
def test_a_head_is_trained_resumed_and_reloaded(model, tmp_path, case, flags):
    task, _, rows = CASES[case]()
    flags = {"model": model(), "train": rows[:16], "dev": rows[16:], **QUICK, **flags}
    whole = tlkit.finetune(task, **flags, out=tmp_path / "whole")
    with parts.stopping(4):
        tlkit.finetune(task, **flags, out=tmp_path / "run")
    run = tlkit.finetune(task, **flags, out=tmp_path / "run")
    assert (run.path / "head.safetensors").read_bytes() == (whole.path / "head.safetensors").read_bytes()
    scores = tlkit.evaluate(model=run, task=task, data=rows[16:])
    assert scores[task.best_by] == pytest.approx(run.metrics["dev"][task.best_by])
    assert type(transformers.AutoModel.from_pretrained(run.path)).__name__ == "BertModel"
    expected = tlkit.load(run, task=task).predict(TEXTS)
    assert_alike(tlkit.load(run, task=task, fast=False).predict(TEXTS), expected)
    if "lora_rank" in flags:
        assert_alike(tlkit.load(run.path / "adapter", task=task).predict(TEXTS), expected)
    with pytest.raises(TlkitError, match="a task of its own"):
        tlkit.load(run)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["pooled", "first token", "neighbours"])
def test_an_export_has_the_head_and_needs_no_class(model, tmp_path, case):
    task, _, rows = CASES[case]()
    run = tlkit.finetune(task, model=model(num_hidden_layers=1), train=rows, **QUICK, out=tmp_path / "run")
    tlkit.export(model=run, task=task, out=tmp_path / "export")
    assert_alike(tlkit.load(tmp_path / "export").predict(TEXTS), tlkit.load(run, task=task).predict(TEXTS))


@pytest.mark.slow
def test_a_head_trains_on_two_processes_as_on_one(model, tmp_path):
    flags = {"model": model(), "train": tiny.reviews(24), "dev": "none", "dropout": 0, "precision": "fp32", **QUICK}
    runs = [tlkit.finetune(own_task("Attending"), **flags, processes=n, out=tmp_path / str(n)) for n in (1, 2)]
    assert_alike(*(tlkit.load(run, task=own_task("Attending")).predict(TEXTS) for run in runs))


def test_a_stored_head_is_used_whole(model, tmp_path):
    task, _, rows = CASES["first token"]()
    run = tlkit.finetune(task, model=model(), train=rows, **QUICK, out=tmp_path)
    stored = load_file(path := run.path / "head.safetensors")
    for tensors, cause in [(stored | {"crf": torch.ones(1)}, '"crf"'), ({}, 'lacks weights .* "head.hidden')]:
        save_file({name: x.clone() for name, x in tensors.items()}, path)
        with pytest.raises(TlkitError, match=cause):
            tlkit.load(run, task=task).predict(TEXTS)


class Squashed(Head):
    def __init__(self, width, outputs):
        super().__init__(width, outputs)
        self.output = torch.nn.Linear(width, outputs, bias=False)

    def forward(self, states):
        return 3 * self.output(states).tanh()


class Normed(Hidden):
    def __init__(self, width, outputs):
        super().__init__(width, outputs)
        self.norm = torch.nn.BatchNorm1d(8)


def test_a_regressor_is_saved_as_it_was_scored_whatever_follows_its_output_layer(model, tmp_path):
    task, rows = with_head(Regress, Squashed), tiny.rated(24)
    run = tlkit.finetune(task, model=model(), train=rows[:16], dev=rows[16:], **QUICK, out=tmp_path)
    assert tlkit.evaluate(model=run, task=task, data=rows[16:])["loss"] == pytest.approx(
        run.metrics["dev"]["loss"], 1e-4
    )


@pytest.mark.parametrize(
    ("base", "head", "family", "cause"),
    [
        (Classify, type("Bare", (Head,), {"forward": lambda self, x: x}), "bert", "called `output`"),
        (Classify, "tokens", "bert", 'not "tokens"'),
        (Classify, type("Unsaid", (Neighbours,), {"reads": "positions"}), "bert", 'reads = "window" with'),
        (Classify, Normed, "bert", "Use a LayerNorm"),
        (Classify, Hidden, "gpt2", "sees no other"),
        (Ner, own_task("Attending").head, "bert", "a row for each token"),
    ],
)
def test_mistakes_in_a_head_are_named(model, tmp_path, base, head, family, cause):
    rows = tiny.tagged(8) if base is Ner else tiny.reviews(8)
    with pytest.raises(TlkitError, match=cause):
        tlkit.finetune(with_head(base, head), model=model(family), train=rows, out=tmp_path)


def test_a_run_of_spans_is_the_bare_encoder_and_a_head(model, tmp_path):
    run = tlkit.finetune("spans", model=model(), train=tiny.nested(12), **QUICK, lora_rank=2, out=tmp_path)
    config = json.loads((run.path / "config.json").read_text())
    assert config["architectures"] == ["BertModel"] and len(config.get("id2label", "01")) == 2
    assert load_file(run.path / "head.safetensors").keys() == {"classifier.weight", "classifier.bias"}
    networks = [tlkit.load(x).network for x in (run.path, run.path / "adapter")]
    assert torch.equal(*(x.model.head.output.weight for x in networks))


def test_the_card_says_how_to_get_the_encoder_under_a_pooling_layer(model, tmp_path):
    run = tlkit.finetune("classify", model=model(), train=tiny.reviews(8), few_shot=True, **QUICK, out=tmp_path)
    assert "`AutoModel` gives no token vectors" in (run.path / "README.md").read_text()
    inputs = transformers.AutoTokenizer.from_pretrained(run.path)(TEXTS[0], return_tensors="pt")
    depth = transformers.AutoConfig.from_pretrained(run.path).num_hidden_layers - 1
    states = transformers.AutoModel.from_pretrained(run.path, num_hidden_layers=depth)(**inputs).last_hidden_state
    (expected,) = tlkit.Embedder(run, layers="-1").tokens(TEXTS[:1])
    assert torch.allclose(states[0, 1:-1], torch.from_numpy(expected), atol=1e-4)
