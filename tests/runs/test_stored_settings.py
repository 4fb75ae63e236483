"""A release whose default was `--decoding word` stored what that flag stores."""

import pytest
import yaml

import tlkit
from tests import parts, tiny
from tlkit import TlkitError


@pytest.fixture
def flags(model, tmp_path):
    data = {"train": tiny.tagged(24), "dev": tiny.tagged(8, seed=1)}
    return {"model": model(), **data, "max_steps": 4, "out": tmp_path / "run"}


def decodings(folder, runs):
    return [yaml.safe_load(path.read_bytes())["decoding"] for path in sorted(folder.glob(f"{runs}recipe.yaml"))]


@pytest.mark.parametrize(("more", "runs"), [({}, ""), ({"seeds": 1}, "seed-*/")])
def test_an_unfinished_run_goes_on_as_it_began(flags, more, runs, capsys):
    with parts.stopping(3):
        tlkit.finetune("ner", **flags, **more, decoding="word")
    with pytest.raises(TlkitError, match="--decoding was"):
        tlkit.finetune("ner", **flags, **more, decoding="sequence")
    with parts.recording() as steps:
        tlkit.finetune("ner", **flags, **more)
    assert len(steps) == 2 and decodings(flags["out"], runs) == ["word"]
    assert "Keeping --decoding word" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("job", "first", "then", "runs"),
    [
        ("finetune", {"seeds": 1}, {"seeds": 2}, "seed-*/"),
        ("finetune", {"folds": 2, "fold": 1}, {"folds": 2}, "fold-*/"),
        ("search", {"trials": 1}, {"trials": 2}, "trial-*/"),
        ("adapt", {"seeds": 1, "tapt": ["max_steps=1"]}, {"seeds": 2, "tapt": ["max_steps=1"]}, "tapt/seed-*/"),
    ],
)
@pytest.mark.slow
def test_further_runs_decode_as_the_first_did(flags, job, first, then, runs):
    getattr(tlkit, job)("ner", **flags, **first, decoding="word")
    getattr(tlkit, job)("ner", **flags, **then)
    assert decodings(flags["out"], runs) == ["word", "word"]


def test_starting_over_takes_the_present_default(flags):
    tlkit.finetune("ner", **flags, seeds=1, decoding="word")
    tlkit.finetune("ner", **flags, seeds=1, overwrite=True)
    assert decodings(flags["out"], "seed-*/") == ["sequence"]
