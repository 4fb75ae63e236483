"""The engine's parts put together by hand, for tests that look inside a step."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests import tiny
from tlkit.config.training import TrainSettings
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.engine.runtime import Runtime
from tlkit.engine.steps.stepper import Stepper
from tlkit.engine.training import _Loop
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.table import TASKS
from tlkit.training.transfer import apply_transfer

ROWS = {
    "classify": [{**row, "pair": "we met " * (at % 5)} for at, row in enumerate(tiny.reviews(9))],
    "regress": tiny.rated(9),
    "ner": tiny.tagged(9, longest=40),
    "spans": tiny.nested(9, longest=20),
    "qa": tiny.questions(9, longest=40),
    "choice": tiny.choices(9),
    "seq2seq": tiny.rewrites(9),
    "mlm": [{"text": " ".join(row["tokens"])} for row in tiny.tagged(9, longest=40)],
}


def set_up(folder, name, rows=None, task_flags=None, **flags):
    settings = TrainSettings.parse({"model": folder, "out": "unused", "dropout": 0, **flags})
    kind, checkpoint = TASKS[name], PretrainedModel(folder, seq2seq=True)
    runtime = Runtime.of(settings, checkpoint)
    split = Reader(kind.label_kind).read(rows or ROWS[name], labels=name != "mlm")
    task = kind(checkpoint.tokens(None))
    task.initialize(TrainingData(split, checkpoint, flags | (task_flags or {})))
    with runtime.own_randomness(0):
        model = task.load_model(checkpoint, **checkpoint.dropout_changes(settings.dropout))
        apply_transfer(model, settings)
    encoded = task.encode(list(split), training=True)
    windows = [task.draw(window, (at,)) for at, (window,) in enumerate(encoded)]
    return runtime.network(model, task.head).train(), task, windows, settings, runtime


def whole_gradient(stepper, parameter):
    """Of the token embeddings, a stepper may hold only the rows that were used."""
    held = stepper.held(parameter) if stepper else parameter
    if held.grad is None or not (stepper and stepper.touched and held is stepper.touched.rows):
        return held.grad
    return torch.zeros_like(parameter).index_copy_(0, stepper.weights()[f"ids/{stepper.touched.name}"], held.grad)


def gradient(model, stepper=None):
    return torch.cat([whole_gradient(stepper, x).flatten() for x in model.parameters() if x.requires_grad]).cpu()


def step(folder, name, repeats=1, **flags):
    """The loss and the gradient, before clipping, of one step."""
    network, task, windows, settings, runtime = set_up(folder, name, **flags)
    with runtime.accelerator() as accelerator:
        stepper = Stepper(network, task, settings, runtime, accelerator)
        for _ in range(repeats):
            stepper.accumulate(windows)
            loss = stepper.combine().item()
    return loss, gradient(network, stepper)


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def tensors(run):
    return load_file(Path(run, "model.safetensors"))


def weights(run):
    return torch.cat([tensor.flatten() for _, tensor in sorted(tensors(run).items())])


def record(run):
    """What a run recorded of its training, less the time that it took."""
    found = json.loads(Path(run, "tlkit.json").read_text())["training"]
    return {name: value for name, value in found.items() if name != "seconds"}


@contextmanager
def recording():
    """Yield a list that gets each step's loss, rates and gradient before clipping."""
    steps, update = [], Stepper.update

    def updating(stepper, share):
        held = {name: stepper.held(tensor) for name, tensor in stepper.parameters.items()}
        gradients = {name: whole_gradient(stepper, stepper.parameters[name]) for name in held}
        gradients = {name: tensor for name, tensor in gradients.items() if tensor is not None}
        whole = [x.full_tensor() if stepper.is_sharded else x for x in gradients.values()]
        loss = stepper.accelerator.reduce(stepper._loss, "mean").item()
        steps.append({"loss": loss, "gradient": torch.cat([x.flatten() for x in whole]).cpu(), "trained": [*gradients]})
        update(stepper, share)
        rates = {tensor: group["lr"] for group in stepper.optimizer.param_groups for tensor in group["params"]}
        steps[-1]["rates"] = [rates[tensor] for tensor in held.values()]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stepper, "update", updating)
        yield steps


@contextmanager
def stopping(step, error=KeyboardInterrupt):
    """Raise `error` where `step`, counted in this block, would begin."""
    take, calls = _Loop.step, []

    def failing(loop, windows):
        calls.append(1)
        if len(calls) == step:
            raise error
        take(loop, windows)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
        patch.setattr(_Loop, "step", failing)
        yield


KINDS = {
    "class": kinds.CLASS,
    "classes": kinds.CLASSES,
    "number": kinds.NUMBER,
    "tags": kinds.ENTITIES,
    "word_labels": kinds.WORD_LABELS,
    "answers": kinds.ANSWERS,
    "choice": kinds.CHOICE,
    "target": kinds.TARGET,
    "unlabelled": kinds.UNLABELLED,
}


def bare(scores):
    """Return scores without their intervals."""
    return {name: value for name, value in scores.items() if name != "intervals"}
