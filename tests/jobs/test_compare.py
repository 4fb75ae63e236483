import json

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main

DEV = tiny.reviews(80, 1)


@pytest.fixture(scope="module")
def train(model, tmp_path_factory):
    def run(name, task="classify", **flags):
        usual = {"train": tiny.reviews(160), "dev": DEV, "learning_rate": 1e-9, "epochs": 1}
        return tlkit.finetune(task, model=model(), out=tmp_path_factory.mktemp("runs") / name, **usual | flags)

    return run


@pytest.fixture(scope="module")
def idle(train):
    return train("idle", seeds=3)


@pytest.mark.slow
def test_a_real_gain_is_told_from_none(train, idle, capsys, tmp_path):
    good, same = train("good", seeds=3, learning_rate=3e-3, epochs=5), train("same", seeds=2, seed=4, dev=DEV[::-1])
    main(["compare", *(str(run.path) for run in (idle, good, same)), "--by", "accuracy", "--json"])
    first, second, third = json.loads(capsys.readouterr().out)["systems"]
    assert (second["verdict"], third["verdict"]) == ("better", "no clear difference")
    assert second["difference"] == pytest.approx(good.metrics["dev"]["accuracy"] - idle.metrics["dev"]["accuracy"])
    assert first["std"] == pytest.approx(idle.metrics["std"]["dev"]["accuracy"])
    main(["compare", str(good.path / "seed-1"), str(idle.path), "--by", "accuracy", "--out", str(tmp_path / "a.html")])
    for text in (capsys.readouterr().out, (tmp_path / "a.html").read_text()):
        assert "idle is worse than seed-1" in text and "Only one seed was run for seed-1" in text


def test_a_lower_loss_is_better(train):
    data = {"task": "regress", "train": tiny.rated(160), "dev": tiny.rated(40, 1)}
    runs = [train("idle", **data), train("good", learning_rate=3e-3, epochs=5, **data)]
    found = tlkit.compare(runs)
    assert (found["score"], found["systems"][1]["verdict"]) == ("loss", "better")
    assert found["systems"][1]["mean"] == pytest.approx(runs[1].metrics["dev"]["loss"])


def test_what_cannot_be_compared_is_refused(train, idle, tagger, tmp_path):
    relabelled = train("relabelled", dev=[{**DEV[0], "label": "good"}, *DEV[1:]])
    for others, flags, message in (
        ([relabelled], {}, "different dev data: 80 and 80 examples"),
        ([tagger], {}, "for the task classify"),
        ([tmp_path], {}, "not a run folder"),
        ([], {}, "at least two"),
        ([idle.path / "seed-1"], {"split": "test"}, 'not scored on "test"'),
        ([idle.path / "seed-1"], {"by": "acuracy"}, 'Did you mean "accuracy"'),
    ):
        with pytest.raises(TlkitError, match=message):
            tlkit.compare(idle, *others, **flags)
