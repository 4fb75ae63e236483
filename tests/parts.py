"""The engine's parts put together by hand, for tests that look inside a step."""

import torch

from tests import tiny
from tlkit.config.settings import TrainSettings
from tlkit.data.sources import Reader
from tlkit.engine.runtime import Runtime
from tlkit.engine.step import Stepper
from tlkit.models.checkpoint import Checkpoint
from tlkit.tasks.table import TASKS

ROWS = {
    "classify": [{**row, "pair": "we met " * (at % 5)} for at, row in enumerate(tiny.reviews(9))],
    "regress": tiny.rated(9),
    "ner": tiny.tagged(9, longest=40),
    "mlm": [{"text": " ".join(row["tokens"])} for row in tiny.tagged(9, longest=40)],
}


def set_up(folder, name, rows=None, **flags):
    settings = TrainSettings.parse({"model": folder, "out": "unused", "dropout": 0, **flags})
    kind, runtime, checkpoint = TASKS[name], Runtime.of(settings), Checkpoint(folder)
    split = Reader(kind.shape).read(rows or ROWS[name], labels=name != "mlm")
    task = kind.for_training(checkpoint.tokens(None), split, checkpoint)
    with runtime.own_randomness(0):
        model = task.load_for_training(checkpoint, **checkpoint.dropout_changes(settings.dropout))
    encoded = task.encode(list(split), training=True)
    windows = [task.draw(window, (at,)) for at, (window,) in enumerate(encoded)]
    return runtime.network(model, task.head).train(), task, windows, settings, runtime


def gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).cpu()


def step(folder, name, repeats=1, **flags):
    """The loss and the gradient, before clipping, of one step."""
    network, task, windows, settings, runtime = set_up(folder, name, **flags)
    with runtime.accelerator() as accelerator:
        stepper = Stepper(network, task, settings, runtime, accelerator, steps=10)
        for _ in range(repeats):
            network.zero_grad(set_to_none=False)
            loss = stepper.accumulate(windows).item()
    return loss, gradient(network)


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()
