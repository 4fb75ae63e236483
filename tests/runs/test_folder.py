import json

import pytest

from tlkit import TlkitError
from tlkit.config.features import ExtractSettings
from tlkit.files import MANIFEST
from tlkit.runs.contents import STORE
from tlkit.runs.folder import result_folder
from tlkit.runs.locks import exclusive_lock


def write(folder, *names, overwrite=False, content="old"):
    settings = ExtractSettings.parse({"data": ["a text"], "out": folder, "overwrite": overwrite})
    with result_folder(folder, STORE, ["*.npy"], settings) as staging:
        for name in ("meta.json", *names):
            (staging / name).write_text(content)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if not path.name.startswith(".")}


def test_overwrite_is_needed_and_removes_only_what_tlkit_wrote(tmp_path):
    write(tmp_path, "a.npy")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(TlkitError, match="--overwrite"):
        write(tmp_path)
    write(tmp_path, "b.npy", overwrite=True, content="new")
    assert contents(tmp_path) == {"meta.json": "new", "b.npy": "new", "notes.txt": "mine"}


def test_a_users_own_file_is_never_replaced(tmp_path):
    (tmp_path / "a.npy").write_text("mine")
    with pytest.raises(TlkitError, match=r'did not write .* "a\.npy"'):
        write(tmp_path, "a.npy", overwrite=True)
    assert contents(tmp_path) == {"a.npy": "mine"}


def test_a_job_that_fails_leaves_the_earlier_result_whole(tmp_path):
    write(tmp_path, "a.npy")
    with pytest.raises(TlkitError, match="Can't write"):
        write(tmp_path, "a.npy", "no/folder", overwrite=True, content="new")
    assert contents(tmp_path) == {"meta.json": "old", "a.npy": "old"}


def test_a_downloaded_list_of_files_reaches_nothing_outside_its_folder(tmp_path):
    write(tmp_path / "run")
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "run" / MANIFEST).write_text(json.dumps(["meta.json", "../mine", str(tmp_path / "mine")]))
    write(tmp_path / "run", overwrite=True)
    assert (tmp_path / "mine").exists()


def test_two_jobs_cannot_write_to_one_folder(tmp_path):
    with exclusive_lock(tmp_path), pytest.raises(TlkitError, match="Another job"):
        write(tmp_path)
