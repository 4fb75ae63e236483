import json
import multiprocessing
import os
import random
import shutil
import signal
from pathlib import Path

import pytest
import torch

import tlkit
from tests import parts, tiny
from tests.engine import killed
from tlkit import TlkitError

ROOT = Path(__file__).parents[2]
TEXTS = [{"text": " ".join(row["tokens"])} for row in tiny.tagged(30, longest=30)]


def steps_saved(run):
    return sorted(int(path.parent.name[5:]) for path in Path(run).glob("checkpoints/step-*/state.json"))


def assert_same_run(found, expected):
    assert torch.equal(parts.weights(found), parts.weights(expected))
    assert parts.record(found) == parts.record(expected)
    assert Path(found, "metrics.json").read_text() == Path(expected, "metrics.json").read_text()
    assert not Path(found, "checkpoints").exists()


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
@pytest.mark.slow
def test_ten_kills_at_seeded_moments_change_no_bit(model, tmp_path, monkeypatch):
    """Dropout and masking are on. Each process is forked from one that has imported the libraries."""
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tlkit.jobs.pretrain", "transformers.models.bert.modeling_bert"])
    flags = {"model": model(), "train": TEXTS, "dev": TEXTS[:5], "batch_size": 8, "epochs": 12, "patience": 0}
    flags |= {"learning_rate": 3e-3, "save_every": 2, "device": "cpu", "quiet": True}

    def run(out, *moment):
        process = context.Process(target=killed.run, args=({**flags, "out": tmp_path / out}, *moment))
        process.start()
        process.join(120)
        return process.exitcode

    assert run("unbroken") == 0
    draw, torn, reached = random.Random(0), 0, []
    moments = [("_Loop.step", 4, 9000), ("Checkpoints.save", 2, 2000), ("_Loop.step", 5, 9000), ("_flush", 5, 30)] * 2
    for function, entry, most in [*moments, ("_Loop.evaluate", 2, 3000), ("swap", 1, 3000)]:
        assert run("broken", function, entry, draw.randrange(most // 2, most)) == -signal.SIGKILL, function
        torn += len(list(tmp_path.glob("broken/checkpoints/step-*"))) > len(steps_saved(tmp_path / "broken"))
        reached.append(max(steps_saved(tmp_path / "broken"), default=0))
    assert torn >= 3 and len(set(reached)) >= 5, (torn, reached)
    assert run("broken") == 0
    assert_same_run(tmp_path / "broken", tmp_path / "unbroken")


@pytest.fixture
def worsening(model):
    """A run whose best score is its first, and which stops early in its fourth epoch of four steps."""
    train = tiny.rated(64)
    dev = [{"text": f"{row['text']} .", "label": 10000 - row["label"]} for row in train[:8]]
    flags = {"model": model(), "train": train, "dev": dev, "learning_rate": 5e-3, "epochs": 20}
    return lambda out, **more: tlkit.finetune("regress", out=out, **flags | more)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [{}, {"lora_rank": 2}, {"unfreeze_every": 2, "layer_decay": 0.8}, {"fast": False}])
def test_a_run_stopped_in_its_second_epoch_keeps_its_best_score_and_patience(worsening, tmp_path, flags):
    expected = worsening(tmp_path / "unbroken", **flags)
    for step in (7, 3):
        with parts.stopping(step):
            worsening(tmp_path / "run", **flags)
    with parts.recording() as steps:
        assert_same_run(worsening(tmp_path / "run", **flags), expected)
    assert len(steps) == parts.record(expected)["steps"] - 8
    assert parts.record(expected)["steps"] == parts.record(expected)["best_step"] + 12


@pytest.mark.slow
def test_a_stop_during_a_dev_score_loses_neither_the_step_nor_the_score(model, tmp_path, monkeypatch):
    from tlkit.prediction.scoring import Scorer

    rows = [{**row, "label": [row["label"], "film"][: at % 3]} for at, row in enumerate(tiny.reviews(40))]
    flags = {"model": model(), "train": rows, "dev": rows, "test": rows, "multi_label": True, "learning_rate": 3e-3}
    flags |= {"epochs": 3, "dev": [row | {"text": f"{row['text']} ."} for row in rows]}
    expected, score = tlkit.finetune("classify", **flags, out=tmp_path / "unbroken"), Scorer.__call__
    calls = iter([True, False, True, True, False])  # stopped in the second dev score, and in the test score
    with monkeypatch.context() as patch:
        patch.setattr(
            Scorer, "__call__", lambda *x, **y: score(*x, **y) if next(calls) else signal.raise_signal(signal.SIGINT)
        )
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        for saved in (6, 9):
            with pytest.raises(KeyboardInterrupt):
                tlkit.finetune("classify", **flags, out=tmp_path / "run", save_every=9)
            assert steps_saved(tmp_path / "run")[-1] == saved
        assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert_same_run(tlkit.finetune("classify", **flags, out=tmp_path / "run"), expected)
    assert (tmp_path / "run/predictions/test.jsonl").read_text() == (
        tmp_path / "unbroken/predictions/test.jsonl"
    ).read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "state.json").unlink(),
        lambda folder: (folder / "state.json").write_text('{"format_version": 1, "fil'),
        lambda folder: (folder / "best.safetensors").unlink(),
        lambda folder: os.truncate(folder / "optimizer.safetensors", 999),
        lambda folder: (folder / "weights.safetensors").write_bytes((folder / "best.safetensors").read_bytes()),
    ],
)
def test_a_renamed_run_goes_on_from_its_last_whole_checkpoint(worsening, tmp_path, capsys, damage):
    with parts.stopping(8):
        worsening(tmp_path / "run", save_every=2)
    assert steps_saved(tmp_path / "run") == [6, 7]
    damage(tmp_path / "run/checkpoints/step-7")
    (tmp_path / "deeper").mkdir()
    found = worsening((tmp_path / "run").rename(tmp_path / "deeper/renamed"))
    said = capsys.readouterr().err
    assert "step-7 is not whole" in said and f"Going on from {found.path / 'checkpoints/step-6'}" in said
    assert_same_run(found, worsening(tmp_path / "unbroken"))


@pytest.mark.slow
def test_a_change_is_named_and_overwrite_starts_over(model, tmp_path, capsys):
    data, base = tiny.write_jsonl(tmp_path / "a.jsonl", tiny.reviews(40)), shutil.copytree(model(), tmp_path / "base")
    flags = {"model": base, "train": data, "dev": tiny.reviews(4), "use_names": False, "out": tmp_path / "run"}
    with parts.stopping(3):
        tlkit.finetune("classify", **flags)
    for change, message in [
        ({"learning_rate": 1e-4, "seed": 2}, r'--learning-rate was "0.000\d+", and is now "0.0001"; --seed was "1"'),
        ({"lora_rank": 2}, '--lora-rank was unset, and is now "2"'),
        ({"train": tiny.reviews(40)[::-1]}, "at step 2, but the training data changed. Undo"),
        ({"dev": tiny.reviews(5)}, "the dev data changed"),
        ({"model": model(initializer_range=0.2)}, "the model's weights or tokenizer changed"),
    ]:
        with pytest.raises(TlkitError, match=message):
            tlkit.finetune("classify", **flags | change)
    moved = {"model": base.rename(tmp_path / "moved"), "train": data.rename(tmp_path / "b.jsonl")}
    with parts.stopping(2):
        tlkit.finetune("classify", **flags | moved, micro_batch_size=3, overwrite=True)
    assert steps_saved(tmp_path / "run") == [2, 3]
    with parts.recording() as steps:
        tlkit.finetune("classify", **flags | moved, seed=2, overwrite=True)
    assert len(steps) == 50 and "Starting over" in capsys.readouterr().err


def test_checkpoints_that_are_not_ours_or_are_newer_stay(worsening, tmp_path):
    (tmp_path / "theirs/checkpoints/step-1").mkdir(parents=True)
    (tmp_path / "theirs/checkpoints/step-1/model.pt").touch()
    with pytest.raises(TlkitError, match="tlkit did not write"):
        worsening(tmp_path / "theirs", overwrite=True)
    with parts.stopping(2):
        worsening(tmp_path / "run")
    state = tmp_path / "run/checkpoints/step-1/state.json"
    assert {path.suffix for path in state.parent.iterdir()} == {".json", ".safetensors"}
    state.write_text(json.dumps(json.loads(state.read_text()) | {"format_version": 99}))
    with pytest.raises(TlkitError, match="Upgrade tlkit"):
        worsening(tmp_path / "run")
    assert state.exists() and (tmp_path / "theirs/checkpoints/step-1").exists()
