import pytest
import torch
from safetensors.torch import load_file

import tlkit
from tests.parts import bare
from tlkit import TlkitError
from tlkit.reports.record import read_record
from tlkit.training import averaging

TEXT = [{"text": f"we met {number} in Oslo"} for number in range(60)]
FLAGS = {"train": TEXT[:48], "dev": TEXT[48:], "epochs": 3, "learning_rate": 3e-3}


@pytest.fixture(scope="module")
def plain(model, tmp_path_factory):
    return tlkit.pretrain(model=model(), **FLAGS, start_share=0, out=tmp_path_factory.mktemp("plain"))


def weights(folder):
    return load_file(f"{folder}/model.safetensors")


def test_the_saved_weights_are_the_average_and_the_scores_are_theirs(model, plain, tmp_path, monkeypatch):
    monkeypatch.setattr(averaging, "LEAST_GAIN_KEPT", 0.1)
    run = tlkit.pretrain(model=model(), **FLAGS, start_share=0.25, out=tmp_path)
    start, trained = weights(model()), weights(plain.path)
    for name, tensor in weights(tmp_path).items():
        torch.testing.assert_close(tensor, 0.25 * start[name] + 0.75 * trained[name])
    assert read_record(tmp_path).entries()["training"]["averaged"]
    assert bare(run.metrics["dev"]) == pytest.approx(bare(tlkit.evaluate(model=run, data=TEXT[48:])))
    assert run.metrics["dev"]["loss"] > plain.metrics["dev"]["loss"]


def test_an_average_that_loses_most_of_the_gain_is_not_kept(model, plain, tmp_path):
    run = tlkit.pretrain(model=model(), **FLAGS, start_share=0.95, out=tmp_path)
    torch.testing.assert_close(weights(tmp_path), weights(plain.path), rtol=0, atol=0)
    assert not read_record(tmp_path).entries()["training"]["averaged"] and run.metrics["dev"] == plain.metrics["dev"]


def test_lora_has_no_whole_weights_to_average(model, tmp_path):
    with pytest.raises(TlkitError, match="can't be used with --lora-rank"):
        tlkit.pretrain(model=model(), **FLAGS, start_share=0.5, lora_rank=2, out=tmp_path)
