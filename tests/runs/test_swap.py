"""The swap of a result survives a kill at any step, and what is in its way is refused before any work."""

import os
import shutil
import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.config.features import ExtractSettings
from tlkit.engine.checkpoints import Checkpoints
from tlkit.files import MANIFEST, SWAP
from tlkit.runs.contents import RUN
from tlkit.runs.folder import result_folder

NAMES = st.sets(st.sampled_from(["a.bin", "b.bin", "README.md", "predictions/dev.jsonl", "adapter/a/b.bin"]))
CHANGES = ("unlink", "replace", "rename", "rmdir", "mkdir")


def write(folder, names, content):
    flags = ExtractSettings.parse({"data": ["a text"], "out": folder, "overwrite": True})
    with result_folder(folder, RUN, sorted(names), flags) as staging:
        Checkpoints(folder).save(1, {}, {})
        for name in names:
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_text(content)
        (staging / "tlkit.json").write_text(f'{{"format_version": 1, "content": "{content}"}}')


def copies_at_each_change(folder, work, only_in_swap=False):
    """Run `work`, and return a copy of `folder` from before each change to a name: what a kill there would leave."""
    copies, numbers, busy = [], count(), []

    def copying(change):
        def run(*arguments, **options):
            if not busy and (not only_in_swap or (folder / SWAP).exists()):
                busy.append(1)
                copies.append(shutil.copytree(folder, folder.with_name(f"killed-{next(numbers)}")))
                busy.clear()
            return change(*arguments, **options)

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in CHANGES:
            patch.setattr(os, name, copying(getattr(os, name)))
        work()
    return copies


def visible(folder):
    paths = (path for path in folder.rglob("*") if not path.name.startswith(".tlkit-") and path.name != "tlkit.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths if path.is_file()}


@pytest.mark.slow
@settings(max_examples=8)
@given(NAMES, NAMES)
def test_a_kill_at_any_step_leaves_a_folder_that_the_same_command_finishes(old, new):
    with tempfile.TemporaryDirectory() as top:
        write(folder := Path(top, "run"), old, "old")
        (folder / "notes.txt").write_text("mine")
        copies = copies_at_each_change(folder, lambda: write(folder, new, "new"))
        assert any((copy / SWAP).exists() for copy in copies)
        for copy in copies:
            assert (copy / SWAP).exists() or (copy / "tlkit.json").exists()
            write(copy, new, "again")
            assert visible(copy) == dict.fromkeys(new, "again") | {"notes.txt": "mine"}
            assert not (copy / "checkpoints").exists()


@pytest.mark.slow
def test_a_killed_finetune_is_not_opened_in_part_and_is_finished_by_its_command(model, tmp_path):
    flags = {"model": model(), "train": tiny.reviews(20), "max_steps": 2, "save_every": 1, "overwrite": True}
    expected = parts.weights(tlkit.finetune("classify", **flags, out=tmp_path / "run"))
    copies = copies_at_each_change(
        tmp_path / "run", lambda: tlkit.finetune("classify", **flags, out=tmp_path / "run"), True
    )
    for copy in copies[:: len(copies) // 4]:
        with pytest.raises(TlkitError, match="being replaced"):
            tlkit.load(copy)
        assert parts.weights(tlkit.finetune("classify", **flags, out=copy)).equal(expected)


@pytest.mark.parametrize("journal", ["null", "[1", '["a.bin", "tlkit.json"]'])
def test_a_journal_that_is_damaged_or_has_nothing_staged_removes_nothing(tmp_path, journal):
    write(tmp_path, {"a.bin"}, "old")
    (tmp_path / SWAP).write_text(journal)
    with (
        pytest.raises(TlkitError, match="finished result"),
        result_folder(tmp_path, RUN, [], ExtractSettings.parse({"data": ["a"], "out": tmp_path})),
    ):
        pass
    assert visible(tmp_path) == {"a.bin": "old"}


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("predictions", Path.touch),
        ("predictions", lambda path: path.symlink_to(path.parents[1])),
        ("predictions", lambda path: path.symlink_to("nowhere")),
        ("metrics.json", Path.mkdir),
        ("README.md", lambda path: path.symlink_to("nowhere")),
        ("checkpoints", Path.touch),
    ],
)
def test_what_is_in_the_way_is_refused_before_training(model, tmp_path, name, make):
    (tmp_path / "run").mkdir()
    make(tmp_path / "run" / name)
    with parts.recording() as steps, pytest.raises(TlkitError, match=f'would have to replace: "{name}"'):
        tlkit.finetune("classify", model=model(), train=tiny.reviews(20), overwrite=True, out=tmp_path / "run")
    assert not steps


@pytest.mark.parametrize("damage", ["null", "[1]", "{"])
def test_a_damaged_list_of_files_gives_one_message(tmp_path, damage):
    write(tmp_path, {"a.bin"}, "old")
    (tmp_path / MANIFEST).write_text(damage)
    with pytest.raises(TlkitError, match="damaged"):
        write(tmp_path, {"a.bin"}, "new")
