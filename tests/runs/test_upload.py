import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub.utils import filter_repo_objects

import tlkit
from tests import tiny
from tlkit import TlkitError


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the client, which takes the real one's arguments and copies files into `hub.folder`."""
    from unittest.mock import create_autospec

    def upload_folder(*, folder_path, allow_patterns, **others):
        names = [path.relative_to(folder_path).as_posix() for path in folder_path.rglob("*") if path.is_file()]
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            (client.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder_path / name, client.folder / name)

    client = create_autospec(huggingface_hub.HfApi, instance=True)
    client.folder = tmp_path / "hub"
    client.create_repo.return_value = SimpleNamespace(repo_id="owner/tagger")
    client.upload_folder.side_effect = upload_folder
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda: client)
    return client


def train(model, out):
    return tlkit.finetune("ner", model=model(), train=tiny.tagged(30), out=out, push_to_hub="tagger", lora_rank=2)


@pytest.mark.slow
def test_the_model_goes_to_a_private_repository_without_the_users_texts(hub, model, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    run = train(model, tmp_path / "run")
    hub.create_repo.assert_called_once_with("tagger", private=True, exist_ok=True)
    assert hub.upload_folder.call_args.kwargs["repo_id"] == "owner/tagger"
    names = {path.name for path in hub.folder.iterdir()}
    assert {"README.md", "tlkit.json", "adapter"} <= names and not {"predictions", "report.html", "notes.txt"} & names
    assert tlkit.load(hub.folder).predict(["Ana left"]) == tlkit.load(run).predict(["Ana left"])
    assert "push_to_hub" not in (run.path / "recipe.yaml").read_text()


@pytest.mark.parametrize("more", [{"lora_rank": 2}, {"seeds": 2}])
@pytest.mark.slow
def test_nothing_that_is_uploaded_holds_a_path_or_a_word_of_the_data(hub, model, tmp_path, more):
    (tmp_path / "clinic-7").mkdir()
    rows = tiny.tagged(30) + [{"tokens": ["Dr.", "Kowal.", word], "ner_tags": ["O", "B-PER", "O"]} for word in "abcd"]
    train, base = (
        tiny.write_conll(tmp_path / "clinic-7/a.conll", rows),
        shutil.copytree(model(), tmp_path / "clinic-7/base"),
    )
    run = tlkit.finetune("ner", model=base, train=train, out=tmp_path / "runs/ner", push_to_hub="tagger", **more)
    for path in filter(Path.is_file, hub.folder.rglob("*")):
        assert not re.search(rb"Kowal|clinic-7|\.\./|" + re.escape(bytes(tmp_path)), path.read_bytes()), path
    assert "train: a.conll" in (hub.folder / "recipe.yaml").read_text()
    assert tlkit.load(hub.folder).predict(["Dr. Kowal. left"]) == tlkit.load(run).predict(["Dr. Kowal. left"])


def test_a_token_that_may_only_read_is_found_before_training(hub, model, tmp_path):
    hub.auth_check.side_effect = OSError("403 Forbidden")
    with pytest.raises(TlkitError, match=r"403 Forbidden.*a token that may write"):
        train(model, tmp_path / "run")
    hub.auth_check.assert_called_once_with("owner/tagger", write=True)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_missing_login_is_found_before_training_and_a_failed_upload_loses_nothing(hub, model, tmp_path):
    hub.create_repo.side_effect = OSError("401 Unauthorized")
    with pytest.raises(TlkitError, match=r"401 Unauthorized.*hf auth login"):
        train(model, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    hub.create_repo.side_effect, hub.upload_folder.side_effect = None, OSError("timed out")
    with pytest.raises(TlkitError, match=r"The run is whole in .* timed out"):
        train(model, tmp_path / "run")
    assert tlkit.load(tmp_path / "run").labels
