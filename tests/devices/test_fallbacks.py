"""A fast way that is wrong or raises is left, with one line, and the job gives what the plain way gives."""

import pytest
import torch

import tlkit
from tests import parts, tiny
from tests.tasks.test_own_task import RANGE
from tlkit.engine import proof, runtime
from tlkit.engine.steps import graphs, stepper
from tlkit.models.fast import attention
from tlkit.tasks import Classify, Head, Ner

FLASH = attention._flash


def leaking(query, key, value, bounds, longest, *rest):
    """Lets all windows of a batch see each other."""
    return FLASH(query, key, value, bounds[:: len(bounds) - 1].contiguous(), len(query), *rest)


def raising(query, *rest):
    if len(query) > 4:
        raise RuntimeError("no kernel image is available\nMore.")
    return FLASH(query, *rest)


def without_gradients_of_values(query, key, value, bounds, longest, dropout, *rest):
    return FLASH(query, key, value if dropout else value.detach(), bounds, longest, dropout, *rest)


def without_dropout(query, key, value, bounds, longest, dropout, *rest):
    return FLASH(query, key, value, bounds, longest, 0.0, *rest)


def trained(model, out, task="ner", **flags):
    flags = {"train": tiny.tagged(32), "dev": tiny.tagged(8, 1), "batch_size": 8, "max_steps": 5} | flags
    run = tlkit.finetune(task, model=model(), **flags, learning_rate=1e-3, out=out)
    return [loss for _, loss in parts.record(run)["losses"]]


def warnings(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if "so the job goes on" in line]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "says"),
    [
        (leaking, "gives wrong outputs"),
        (raising, "fails (no kernel image is available)"),
        (without_gradients_of_values, "gives wrong gradients"),
        (without_dropout, "gives a wrong dropout"),
    ],
)
def test_training_leaves_a_faulty_kernel(model, tmp_path, monkeypatch, capsys, fast_cuda, kernel, says):
    expected = trained(model, tmp_path / "plain", fast=False)
    monkeypatch.setattr(attention, "_flash", kernel)
    assert trained(model, tmp_path / "left") == pytest.approx(expected, rel=1e-2)
    (line,) = warnings(capsys)
    assert says in line and "ordinary path" in line


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("kernel", [leaking, raising])
def test_extraction_leaves_a_faulty_kernel(model, monkeypatch, capsys, fast_cuda, family, kernel):
    texts, flags = [row["text"] for row in tiny.reviews(12)], {"model": model(family), "precision": "bf16"}
    expected = tlkit.Embedder(**flags, fast=False).sentences(texts)
    monkeypatch.setattr(attention, "_flash", kernel)
    embedder = tlkit.Embedder(**flags)
    assert embedder.sentences(texts) == pytest.approx(expected, abs=0.02) and len(embedder.sentences(texts)) == 12
    assert len(warnings(capsys)) == 1


def test_a_comparison_that_does_not_fit_in_memory_keeps_the_fast_path(model, monkeypatch, capsys, fast_cuda):
    sizes = []

    def too_large(network, windows, *rest):
        sizes.append(len(windows))
        network.take_path(packed=False)
        raise torch.OutOfMemoryError

    monkeypatch.setattr(proof, "_compared", too_large)
    network, _, windows, _, own = parts.set_up(model(), "ner")
    proof.prove(network, windows, own)
    assert sizes == [8, 1] and not network.pads and network.training and not warnings(capsys)


@pytest.mark.slow
def test_the_checks_leave_a_seeds_results_as_they_were(model, tmp_path, monkeypatch, capsys, fast_cuda):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(1) or replay(graph))
    checked = trained(model, tmp_path / "checked", dropout=0.3)
    assert len(replays) >= 4 and not warnings(capsys)
    for module in (runtime, stepper):
        monkeypatch.setattr(module, "prove", lambda *_, **__: None)
    monkeypatch.setattr(graphs, "MAX_GRAPHS", 0)
    assert trained(model, tmp_path / "unchecked", dropout=0.3) == pytest.approx(checked, rel=2e-3)


def in_a_loss(monkeypatch, change):
    loss = Ner.loss
    monkeypatch.setattr(Ner, "loss", lambda task, outputs, targets: change(loss(task, outputs, targets)))


def reads_a_value(monkeypatch):
    in_a_loss(monkeypatch, lambda losses: losses + 0 * losses.sum().item())


def breaks_off(monkeypatch):
    """Only a recording raises, as where an operator can't be recorded."""
    record = graphs.Graphed._record

    def recording(own, inputs):
        with pytest.MonkeyPatch.context() as patch:
            in_a_loss(patch, lambda losses: losses.no_such_method())
            return record(own, inputs)

    monkeypatch.setattr(graphs.Graphed, "_record", recording)


def keeps_old_inputs(monkeypatch):
    record = graphs.Graphed._record
    monkeypatch.setattr(graphs.Graphed, "_record", lambda own, x: lambda _, replay=record(own, x): replay(x))  # noqa: B008


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plant", "says"),
    [(reads_a_value, "can't be recorded"), (breaks_off, "can't be recorded"), (keeps_old_inputs, "differs")],
)
def test_training_leaves_a_faulty_graph(model, tmp_path, monkeypatch, capsys, fast_cuda, plant, says):
    expected = trained(model, tmp_path / "right")
    plant(monkeypatch)
    assert trained(model, tmp_path / "left") == pytest.approx(expected, rel=2e-3)
    (line,) = warnings(capsys)
    assert says in line and "without graphs" in line


class OwnHead(Head):
    def __init__(self, width, outputs):
        super().__init__(width, outputs)
        self.output = torch.nn.Linear(width, outputs)

    def forward(self, states):
        return self.output(states)


@pytest.mark.slow
@pytest.mark.parametrize("own", ["loss", "head"])
def test_a_users_code_is_never_recorded(model, tmp_path, monkeypatch, capsys, fast_cuda, own):
    """The first is the manual's own task, whose loss copies numbers from the host."""
    exec(RANGE, names := {"__name__": "ranges"})
    task = names["Range"] if own == "loss" else type("Headed", (Classify,), {"head": OwnHead})
    monkeypatch.setattr(graphs.Graphed, "__call__", lambda *_: pytest.fail("A graph was asked for."))
    rows = tiny.rated if own == "loss" else tiny.reviews
    assert len(trained(model, tmp_path, task, train=rows(32), dev=rows(8, 1))) == 5 and not warnings(capsys)
