"""A step whose rows see each other has one gradient, however it is divided."""

import pytest
import torch

import tlkit
from tests import parts, tiny
from tests.manual.pages import own_task
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.steps import stepper as stepper_module
from tlkit.engine.steps.stepper import Stepper
from tlkit.tasks import Classify, Contrastive, WholeStep

ROWS = tiny.reviews(12, labels=("bad", "good", "dull"))


def contrastive_step(folder, **flags):
    network, task, windows, settings, runtime = parts.set_up(folder, "classify", ROWS, **flags)
    task.objective = Contrastive()
    with runtime.accelerator() as accelerator, runtime.own_randomness(0):
        stepper = Stepper(network, task, settings, runtime, accelerator)
        stepper.accumulate(windows)
        return stepper.combine().item(), parts.gradient(network, stepper)


def by_the_paper(outputs, targets):
    """Equation 2 of Khosla et al. (2020), term by term."""
    similarity = 20 * torch.cosine_similarity(outputs[:, None], outputs, dim=2)
    terms = []
    for i, target in enumerate(targets):
        others = [j for j in range(len(targets)) if j != i]
        total = similarity[i, others].logsumexp(0)
        terms.append(torch.stack([total - similarity[i, j] for j in others if targets[j] == target]).mean())
    return torch.stack(terms).mean()


@pytest.mark.parametrize("flags", [{}, {"micro_batch_size": 5}, {"micro_batch_size": 1, "fast": False}])
def test_the_gradient_is_that_of_the_whole_batch_in_one_graph(model, flags):
    network, _, windows, _, _ = parts.set_up(model(), "classify", ROWS, fast=False)
    batch = network.collate(windows)
    (expected := by_the_paper(network(batch), batch["targets"].tolist())).backward()
    loss, gradient = contrastive_step(model(), **flags)
    assert loss == pytest.approx(expected.item(), rel=1e-5) and parts.distance(gradient, parts.gradient(network)) < 1e-5


@pytest.mark.parametrize("fast", [True, False])
def test_each_pass_is_replayed_with_its_own_dropout(model, fast):
    network, task, windows, settings, runtime = parts.set_up(
        model(), "classify", ROWS, dropout=0.3, micro_batch_size=4, fast=fast
    )
    task.objective, outputs = Contrastive(), []
    network.register_forward_hook(lambda *given: outputs.append(given[2].detach()))
    with runtime.accelerator() as accelerator:
        stepper = Stepper(network, task, settings, runtime, accelerator)
        for _ in range(2):
            stepper.accumulate(windows)
    first, replayed, next_step, _ = torch.cat(outputs).chunk(4)
    assert torch.allclose(first, replayed, atol=1e-5) and not torch.allclose(first, next_step, atol=1e-2)


@pytest.mark.parametrize("fails", [False, True])
def test_one_process_runs_each_pass_once_unless_memory_runs_out(model, monkeypatch, fails):
    monkeypatch.setitem(stepper_module.PASS_TOKENS, "cpu", 40)
    found = []
    for holds in (True, False):
        network, task, windows, settings, runtime = parts.set_up(model(), "classify", ROWS, dropout=0.3)
        task.objective, passes = Contrastive(), []

        def count(*_, passes=passes, fails=fails and holds):
            passes.append(1)
            if fails and len(passes) == 2:
                raise torch.OutOfMemoryError

        network.register_forward_hook(count)
        with runtime.accelerator() as accelerator, runtime.own_randomness(0):
            stepper = Stepper(network, task, settings, runtime, accelerator)
            stepper._most_held *= holds
            stepper.accumulate(windows)
            stepper.combine()
        found.append((len(passes), parts.gradient(network, stepper)))
    assert found[0][0] == (found[1][0] + 2 if fails else found[1][0] / 2) > 1
    assert parts.distance(found[0][1], found[1][1]) < 1e-6


def test_a_tasks_own_loss_gets_the_whole_step(model, tmp_path):
    sizes = []

    class Together(Classify):
        objective = WholeStep()

        def loss(self, outputs, targets):
            sizes.append(len(outputs))
            return super().loss(outputs, targets)

    flags = {"model": model(), "train": ROWS, "dev": "none", "max_steps": 2, "batch_size": 6, "dropout": 0}
    runs = [tlkit.finetune(x, **flags, micro_batch_size=2, out=tmp_path / x.__name__) for x in (Together, Classify)]
    assert sizes == [6, 6] and parts.distance(*map(parts.weights, runs)) < 1e-4


@pytest.mark.slow
def test_the_manuals_vectors_gather_their_classes(model, tmp_path):
    task, rows = own_task("Vectors"), tiny.reviews(120, labels=("bad", "good", "dull"))
    flags = {"model": model(), "train": rows[:90], "dev": rows[90:], "learning_rate": 3e-3, "max_steps": 60}
    run = tlkit.finetune(task, **flags, batch_size=30, patience=0, out=tmp_path / "run")
    assert run.metrics["dev"]["accuracy"] > 0.9 and tlkit.load(run, task=task).labels == ["bad", "dull", "good"]
    with pytest.raises(tlkit.TlkitError, match="Contrastive trains vectors"):
        tlkit.finetune(type("Own", (Classify,), {"objective": Contrastive()}), **flags, out=tmp_path / "other")


@pytest.mark.slow
def test_two_processes_have_the_gradient_of_one(model, tmp_path):
    class Alike(own_task("Vectors")):
        def load_model(self, pretrained, **changes):
            """Have the first process write the first step's gradient, once it is exchanged."""
            update = Stepper.update

            def noting(stepper, share):
                torch.save(parts.gradient(stepper.network), tmp_path / f"{stepper.processes.size}.pt")
                Stepper.update = update
                update(stepper, share)

            if current_processes().is_main_process:
                Stepper.update = noting
            return super().load_model(pretrained, **changes)

    flags = {"model": model(), "train": ROWS, "dev": "none", "max_steps": 1, "batch_size": 12, "dropout": 0}
    flags |= {"precision": "fp32", "device": "cpu"}
    tlkit.finetune(Alike, **flags, out=tmp_path / "one")
    tlkit.finetune(Alike, **flags, processes=2, micro_batch_size=4, out=tmp_path / "two")
    assert parts.distance(*(torch.load(tmp_path / name) for name in ("2.pt", "1.pt"))) < 1e-5
