import pytest

import tlkit
from tests import parts, tiny
from tlkit.data.splits.corpus import corpus_files

NOTES = [f"note-{at}" for at in range(5)]


@pytest.mark.parametrize(
    ("read", "skipped"),
    [
        ([*(f"{x}.txt" for x in NOTES), "staff-training.txt"], []),
        (["a.txt", "staff-training.txt"], []),
        ([*(f"{x}.txt" for x in NOTES), "staff-training.txt", "blood-test.txt"], []),
        ([f"{x}.md" for x in NOTES], ["LICENSE"]),
        (["a.md", "deeper/b.txt"], ["README.md", "clean.py", "out/metrics.json"]),
        (["train.txt"], ["dev.txt", "test.txt", "labels.txt"]),
        (["train/a.txt", "train/b.txt"], ["test/a.txt"]),
        ([*(f"{x}.txt" for x in NOTES), "train.txt"], ["test.txt"]),
    ],
)
def test_a_folder_gives_all_its_text_and_counts_the_rest(tmp_path, capsys, read, skipped):
    for name in (*read, *skipped, "out/.tlkit-files"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("we met")
    assert corpus_files(tmp_path) == sorted(tmp_path / name for name in read)
    said = capsys.readouterr().err
    assert f"{len(skipped)} of {len(read + skipped)} files are skipped" in said if skipped else not said


@pytest.mark.parametrize("stopped", [False, True])
def test_pretraining_that_does_harm_keeps_the_starting_weights(model, tmp_path, capsys, stopped):
    flags = {"model": model(), "train": [{"text": "we " * 9}] * 8, "dev": tiny.reviews(9), "out": tmp_path}
    flags |= {"learning_rate": 0.05, "max_steps": 6, "eval_every": 2, "mask_rate": 0.15, "mask_split": "80/10/10"}
    if stopped:
        with parts.stopping(4):
            tlkit.pretrain(**flags)
    run = tlkit.pretrain(**flags)
    assert min(entry["dev"]["loss"] for entry in parts.record(run)["history"]) > run.metrics["before"]["loss"]
    assert parts.bare(run.metrics["dev"]) == run.metrics["before"] and parts.weights(run).equal(parts.weights(model()))
    assert "holds the weights that it started from" in capsys.readouterr().err
