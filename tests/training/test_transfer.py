import re

import pytest
import torch

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.config.recipes import read_recipe
from tlkit.config.training import TrainSettings


def depth(name):
    """From the name alone: 0 for the embeddings, 1 to 4 for the layers, and 5 for what is above the encoder."""
    layer = re.search(r"\.layers?\.(\d)", name)
    return int(layer[1]) + 1 if layer else 0 if "embeddings" in name else 4 if "final_norm" in name else 5


def changed(before, after):
    old, new = parts.tensors(before), parts.tensors(after)
    return {depth(name) for name in new if name not in old or not torch.equal(old[name], new[name])}


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize(("frozen", "trained"), [(0, {1, 2, 3, 4, 5}), ("2", {3, 4, 5}), ("all", {5})])
def test_frozen_layers_stay_as_they_were(model, tmp_path, family, frozen, trained):
    texts = tiny.reviews(20)
    run = tlkit.pretrain(model=model(family), train=texts, dev=texts, out=tmp_path, freeze_layers=frozen, max_steps=2)
    assert changed(model(family), run) == trained


@pytest.mark.slow
def test_lora_leaves_frozen_layers_out(model, tmp_path):
    run = tlkit.finetune("ner", model=model(), train=tiny.tagged(30), out=tmp_path, lora_rank=2, freeze_layers=3)
    assert changed(model(), run) == {4, 5}
    assert float(read_recipe(run).values["learning_rate"]) == 3e-4


@pytest.mark.parametrize(
    ("flags", "rate"), [({}, 3e-5), ({"freeze_layers": "all"}, 1e-3), ({"lora_rank": 8, "learning_rate": 2}, 2)]
)
def test_the_default_rate_suits_what_is_trained(flags, rate):
    assert TrainSettings.parse({"out": "unused", **flags}).learning_rate == rate


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_ulmfit_thaws_from_the_top_and_gives_lower_layers_lower_rates(model, tmp_path, family):
    flags = {"gradual_unfreezing": True, "layer_decay": 1 / 2.6, "schedule": "slanted", "learning_rate": 0.01}
    with parts.recording() as steps:
        tlkit.finetune(
            "classify", model=model(family), train=tiny.reviews(35), out=tmp_path, epochs=10, patience=0, **flags
        )
    thawed = [set(map(depth, step["trained"])) for step in steps]
    assert thawed == [set(range(max(0, 5 - at // 2), 6)) for at in range(20)]
    assert steps[2]["rates"] == pytest.approx([0.01 / 2.6 ** (5 - depth(name)) for name in steps[-1]["trained"]])


def test_a_layer_that_is_never_thawed_is_reported_and_unchanged(model, tmp_path, capsys):
    flags = {"epochs": 3, "unfreeze_every": 2, "eval_every": 9}
    run = tlkit.finetune("ner", model=model(), train=tiny.tagged(30), out=tmp_path, **flags)
    assert changed(model(), run) == {4, 5} and "before every layer was unfrozen" in capsys.readouterr().err


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_top_layers_start_anew_by_the_seed(model, family):
    old, first, again = (parts.set_up(model(family), "classify", reinit_layers=x)[0].state_dict() for x in (0, 2, 2))
    for name, tensor in first.items():
        assert torch.equal(tensor, again[name])
        if tensor.ndim == 2 and depth(name) < 5:
            assert torch.equal(tensor, old[name]) == (depth(name) < 3), name
            assert tensor.std().item() == pytest.approx(old[name].std().item(), rel=0.2)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("flags", [{}, {"lora_rank": 2}, {"fast": False}])
def test_gradient_checkpointing_keeps_less_and_replays_dropout(model, family, flags, monkeypatch):
    monkeypatch.setattr("tlkit.models.fast.block.Block.of", lambda layer: None)  # No hook sees what that keeps.
    gradients, kept = [], []
    for on in (False, True):
        sizes = []
        with (
            torch.random.fork_rng([]),
            torch.autograd.graph.saved_tensors_hooks(lambda x, sizes=sizes: sizes.append(x.numel()) or x, lambda x: x),
        ):
            torch.manual_seed(0)
            gradients.append(parts.step(model(family), "ner", dropout=0.2, gradient_checkpointing=on, **flags)[1])
        kept.append(sum(sizes))
    assert parts.distance(*gradients) < 1e-6 and kept[1] < kept[0] / 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"freeze_layers": 5}, "has 4 layers"),
        ({"freeze_layers": -1}, "a number of layers, or all"),
        ({"freeze_layers": 4, "lora_rank": 2}, "at most 3"),
        ({"freeze_layers": 3, "reinit_layers": 2}, "only 1 of"),
        ({"freeze_layers": "all", "gradual_unfreezing": True}, "leaves no layer"),
        ({"lora_rank": 2, "reinit_layers": 1}, "Leave one out"),
        ({"lora_alpha": 2}, "needs --lora-rank"),
    ],
)
def test_settings_that_cannot_work_together_are_refused(model, tmp_path, flags, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(30), out=tmp_path, **flags)
