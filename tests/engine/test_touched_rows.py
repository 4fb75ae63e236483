"""Training only the rows that the data uses gives the run that training the whole table does."""

import pytest
import torch
from safetensors.torch import load_file

import tlkit
from tests import parts, tiny
from tlkit.engine.steps import stepper

ROWS = tiny.reviews(24)
FLAGS = {"train": ROWS, "dev": tiny.reviews(12, seed=1), "batch_size": 4, "epochs": 3, "learning_rate": 1e-2}
FLAGS |= {"weight_decay": 0.5, "dropout": 0, "adam_epsilon": 1e-3, "calibrate": False, "eval_every": 4}


def table(tensors):
    return next(
        tensor for name, tensor in tensors.items() if name.endswith("word_embeddings.weight") and "/" not in name
    )


def train(folder, out, whole, **flags):
    with pytest.MonkeyPatch.context() as patch:
        if whole:
            patch.setattr(stepper, "untied_embedding", lambda network: None)
        return tlkit.finetune("classify", model=folder, **FLAGS | flags, out=out)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "flags"), [("bert", {}), ("roberta", {"unfreeze_every": 2}), ("electra", {"micro_batch_size": 1})]
)
def test_the_result_is_that_of_the_whole_table(model, tmp_path, family, flags):
    found, expected = (train(model(family), tmp_path / str(whole), whole, **flags) for whole in (False, True))
    assert parts.distance(parts.weights(found), parts.weights(expected)) < 1e-4
    torch.testing.assert_close(table(parts.tensors(found)), table(parts.tensors(expected)), atol=1e-4, rtol=0)
    assert parts.record(found)["best_step"] == parts.record(expected)["best_step"]
    if flags:  # The best step may come before the table is thawed.
        return
    shrunk = table(parts.tensors(found))[-1] / table(parts.tensors(model(family)))[-1]
    assert shrunk.std() < 1e-6 and shrunk.mean() < 0.999  # The last token is in no text, and still decays.


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), [(False, False), (False, True), (True, False)])
def test_a_checkpoint_of_either_kind_goes_on_in_either_way(model, tmp_path, first, second):
    with parts.stopping(11):
        train(model(), tmp_path / "stopped", first)
    stored = table(load_file(tmp_path / "stopped/checkpoints/step-10/weights.safetensors"))
    assert (len(stored) < len(table(parts.tensors(model()))) / 2) == (not first)
    found, expected = train(model(), tmp_path / "stopped", second), train(model(), tmp_path / "straight", False)
    assert parts.distance(parts.weights(found), parts.weights(expected)) <= (1e-4 if first or second else 0)


def test_a_table_that_is_also_the_output_layer_is_trained_whole(model):
    assert stepper.untied_embedding(parts.set_up(model(), "mlm")[0]) is None
    assert stepper.untied_embedding(parts.set_up(model(), "ner")[0]) is not None
