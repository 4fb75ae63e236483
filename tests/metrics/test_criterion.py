from types import SimpleNamespace

import evaluate
import pytest

import tlkit
from tests import parts, tiny
from tlkit import TlkitError


def errors(predictions, references):
    error = sum((x - y) ** 2 for x, y in zip(predictions, references, strict=True)) / len(references)
    return {"mse": error, "wrongness": error}


@pytest.fixture
def flags(model, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "load", lambda name, **cache: SimpleNamespace(compute=errors))
    data = {"train": tiny.rated(48), "dev": tiny.rated(10, 1), "metric": [str(tmp_path / "errors.py")]}
    return {"model": model(), **data, "learning_rate": 3e-3, "out": tmp_path / "run"}


@pytest.mark.slow
def test_the_lowest_error_wins_among_steps_seeds_trials_and_probes(flags, tmp_path):
    seeds = tlkit.finetune("regress", **flags, best_by="mse", seeds=2).metrics
    errors = [entry["dev"]["mse"] for entry in parts.record(flags["out"] / "seed-1")["history"]]
    assert seeds["runs"]["seed-1"]["dev"]["mse"] == min(errors) < max(errors)
    assert seeds["best"] == min(seeds["runs"], key=lambda name: seeds["runs"][name]["dev"]["mse"])
    search = tlkit.search("regress", **flags | {"out": tmp_path / "search"}, best_by="mse", trials=2).metrics
    assert search["dev"]["mse"] == min(score for trial in search["trials"].values() for score in trial["scores"])
    probing = tlkit.probe("regress", **flags | {"out": tmp_path / "probe"}, best_by="mse", epochs=1).metrics["probing"]
    errors = [probe["dev"]["mse"] for probe in probing["probes"]]
    assert errors == sorted(errors)


@pytest.mark.slow
def test_an_unknown_direction_is_asked_for(flags):
    with pytest.raises(TlkitError, match="--best-is lowest or --best-is highest"):
        tlkit.finetune("regress", **flags, best_by="wrongness")
    run = tlkit.finetune("regress", **flags, best_by="wrongness", best_is="lowest")
    assert run.metrics["dev"]["wrongness"] == min(x["dev"]["wrongness"] for x in parts.record(run)["history"])
    assert str(flags["out"].parent) not in (run.path / "README.md").read_text()
