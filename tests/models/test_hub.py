"""What a model's name leads to: a stand-in for the Hub on loopback, no Hub at all, or code."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest
import transformers

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.reports.record import read_record

OPEN = """
import sys, time
from tlkit import TlkitError
from tlkit.models.pretrained import PretrainedModel

time.sleep = lambda seconds: None  # between the client's retries
for name in sys.argv[1:]:
    try:
        PretrainedModel(name)
    except TlkitError as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if "unreachable" in self.path:
            return  # the connection closes with no answer
        if "proxied" in self.path:
            return self.send_error(407)
        gated = "gated" in self.path
        self.send_response(403 if gated else 404)
        self.send_header("X-Error-Code", "GatedRepo" if gated else "RepoNotFound")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
def test_a_wrong_name_or_no_network_gets_a_plain_message(tmp_path):
    expected = {
        "owner/absent": "For a private one, log in with `hf auth login`",
        "owner/proxied": "the proxy refused",
        "owner/gated": "restricts access",
        "./runs/absent/folder": "no such folder",
        "owner/unreachable": "the Hub can't be reached",
    }
    environment = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", OPEN, *expected], env=environment, capture_output=True, text=True)
        server.shutdown()
    for line, (name, cause) in zip(done.stdout.splitlines(), expected.items(), strict=True):
        assert line.startswith(f"Can't open the model {name}: ") and cause in line
    assert "Traceback" not in done.stderr and "adapter_config.json" not in done.stderr  # only the first file is retried


def test_a_stopped_run_reopens_the_revision_that_it_began_with(model, tmp_path, monkeypatch):
    """The Hub's cache holds two commits of a repository, which differ in their README alone."""
    repository, first, second = tmp_path / "cache/models--owner--tiny", "a" * 40, "b" * 40
    for commit in (first, second):
        shutil.copytree(model(), repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(first)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    flags = {"model": "owner/tiny", "train": tiny.reviews(30), "max_steps": 4}
    with parts.stopping(3):
        tlkit.finetune("classify", **flags, out=tmp_path / "run")
    (repository / "refs/main").write_text(second)
    with parts.recording() as steps:
        run = tlkit.finetune("classify", **flags, out=tmp_path / "run")
    assert len(steps) == 2 and read_record(run.path).entries()["base_model"]["revision"] == first
    assert [tlkit.Embedder("owner/tiny", revision=x).encoders[0].pretrained.revision for x in (None, first)] == [
        second,
        first,
    ]


CODE = """
from pathlib import Path
from transformers import BertConfig, BertForTokenClassification, BertModel

Path({ran!r}).touch()

class OwnConfig(BertConfig):
    model_type = {kind!r}

class OwnModel(BertModel):
    config_class = OwnConfig

class OwnForTokenClassification(BertForTokenClassification):
    config_class = OwnConfig
"""


def with_code(source, tmp_path, kind):
    folder = Path(shutil.copytree(source, tmp_path / kind))
    (folder / "own.py").write_text(CODE.format(ran=str(tmp_path / "ran"), kind=kind))
    classes = {
        "AutoConfig": "Config",
        "AutoModel": "Model",
        "AutoModelForTokenClassification": "ForTokenClassification",
    }
    changes = {"model_type": kind, "auto_map": {auto: f"own.Own{name}" for auto, name in classes.items()}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    return folder


def test_a_checkpoints_code_runs_only_with_the_flag(model, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    flags = {"model": with_code(model(), tmp_path, "own"), "train": tiny.tagged(30), "out": tmp_path / "run"}
    with pytest.raises(TlkitError, match="pass --trust-remote-code"):
        tlkit.finetune("ner", **flags)
    (tmp_path / "a.yaml").write_text("command: finetune ner\ntrust-remote-code: true")
    with pytest.raises(TlkitError, match="a recipe can't run"):
        tlkit.run(tmp_path / "a.yaml", **flags)
    with pytest.raises(TlkitError, match="pass --trust-remote-code"):
        tlkit.Embedder(with_code(model(), tmp_path, "bert"))
    assert not (tmp_path / "ran").exists()

    run = tlkit.finetune("ner", **flags, max_steps=3, trust_remote_code=True)
    assert (tmp_path / "ran").exists() and parts.record(run)["steps"] == 3
    shutil.rmtree(flags["model"])
    with pytest.raises(TlkitError, match="pass --trust-remote-code"):
        tlkit.load(run)
    assert type(tlkit.load(run, trust_remote_code=True).network.model).__name__ == "OwnForTokenClassification"
