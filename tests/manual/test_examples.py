"""The examples of the README and the docs run as printed, each page from top to bottom."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import tlkit
from tests.manual import desk
from tlkit.cli import main as cli
from tlkit.jobs.glue.leaderboard import ENTRIES
from tlkit.reports.record import read_record
from tlkit.runs.commands import settings_class
from tlkit.tasks import Reader, kinds
from tlkit.training import defaults, pretraining
from tlkit.training.embedding import planning

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# These need the Hub, GPUs, Slurm or hours. Only their tlkit flags are checked.
NOT_RUN = re.compile(r"^(hf |accelerate |srun |first=|python -m benchmarks)|--push-to-hub|--stream|--max-tokens")
PRINTED_ADDRESS = "http://127.0.0.1:8000"
EARLIER = {
    "reference/data": ["runs/topics", "runs/ner"],
    "reference/experiments": ["runs/lora", "runs/large"],
    "reference/export": ["runs/topics", "runs/ner"],
    "reference/prediction": ["runs/topics", "runs/ner", "runs/glue"],
    "reference/recipes": ["runs/ner"],
    "reference/trust": ["runs/topics"],
}


def examples(page):
    blocks = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [(block.info, block.content) for block in blocks if block.info in ("sh", "python")]


PAGES = {
    page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/"): page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if examples(page)
}


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    root = tmp_path_factory.mktemp("desk")
    desk.furnish(root)
    desk.earlier_runs(root)
    return root


def check_flags(line):
    if found := re.search(r"\btlkit ([^\"]*)", line):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                cli, "_execute", lambda command, task, flags, as_json: settings_class(command, task).parse(flags)
            )
            cli.main(shlex.split(found[1], comments=True))


def numbers_in(scores):
    nested = (numbers_in(x) if isinstance(x, dict) else [x] for x in scores.values())
    return [x for own in nested for x in own if isinstance(x, float)]


def check_result(command, out, printed):
    """What a command gave is a result that opens, with scores, rows or vectors in it."""
    if out is None and command == "predict":
        assert [json.loads(line) for line in printed.splitlines()]
    elif out is None:
        assert re.search(r"\d", printed) or command not in ("evaluate", "check", "compare")
    elif (out / "metrics.json").exists():
        numbers = numbers_in(json.loads((out / "metrics.json").read_text()))
        record = read_record(out)  # A run from names alone has nothing to be scored on.
        assert record and (numbers or list(record.data) == ["train"]) and np.isfinite(numbers).all()
    elif (out / "meta.json").exists():
        store = tlkit.open_features(out)
        assert np.isfinite(store.features).all() and store.features.std() > 0 and store.trace(0)["text"]
    elif (out / "export.json").exists():
        assert json.loads((out / "export.json").read_text())["check"]["outputs_checked"] > 0
    elif command == "predict" or (command == "select" and out.is_dir()):
        assert any(example.text.strip() for example in Reader(kinds.UNLABELLED).read(out, labels=False))
    else:
        assert out.stat().st_size > 0 and (out.is_file() or any(out.rglob("tlkit.json")))


def run_line(line):
    line = re.sub(r"(--processes|--nproc-per-node) 4", r"\1 2", line)  # These changes only save time.
    line = re.sub(r"(--seeds|--folds|--trials) (5|20)\b", r"\1 3", line)
    line = re.sub(r"^tlkit adapt \w+ (?!.*--seeds)", r"\g<0>--seeds 2 ", line)
    words = shlex.split(os.path.expandvars(line), comments=True)
    if NOT_RUN.search(line):
        check_flags(line)
    elif words[:1] == ["tlkit"]:  # in this process, which has the libraries loaded
        cli.main(words[1:])
    elif words:
        on_cpus = re.sub(r"^CUDA_VISIBLE_DEVICES=\S+", "", line)
        subprocess.run(["bash", "-o", "pipefail", "-c", on_cpus], check=True, timeout=900)


@contextmanager
def serving(line):
    """Give the address of the server that the line starts, which is on a free port, and stop it afterwards."""
    words = shlex.split(re.sub(r" --port \d+", "", line), comments=True)
    with subprocess.Popen([*words, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield address
            server.terminate()
            assert server.wait(60) == 0
        finally:
            server.kill()


def check_request(line, address):
    """The request goes to the page's own server, which answers it with JSON."""
    assert address and PRINTED_ADDRESS in line
    words = shlex.split(line.replace(PRINTED_ADDRESS, address), comments=True)
    answer = subprocess.run([*words, "--fail", "--noproxy", "*"], check=True, capture_output=True, timeout=60)
    assert json.loads(answer.stdout)


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_run_and_give_their_results(page, furnished, servers, tmp_path, monkeypatch, capfd):
    shutil.copytree(furnished, tmp_path, ignore=shutil.ignore_patterns("runs"), dirs_exist_ok=True)
    for name in EARLIER.get(page, []):
        shutil.copytree(furnished / name, tmp_path / name)
    if page in desk.OWN_FILES:
        desk.OWN_FILES[page](tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "ranges", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(planning, "MOST_PASSES", 2)
    for rules in (defaults, pretraining, planning):  # The desk's files are so small that each would get the most.
        monkeypatch.setattr(rules, "MOST_EPOCHS", 2)
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "2")
    for name, entry in ENTRIES.items():
        monkeypatch.setitem(ENTRIES, name, replace(entry, rows=desk.TEST_ROWS))
    if page == "reference/formats":
        tlkit.extract(data="texts.txt", out="features")
    frame = desk.topics(15)
    names = {"tlkit": tlkit, "frame": frame, "texts": list(frame.text), "labels": list(frame.label)}
    address = None
    for language, code in examples(PAGES[page]):
        if language == "python":
            exec(code, names)
            if "class Range(" in code:
                Path("ranges.py").write_text(code, encoding="utf-8")
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("tlkit serve "):
                address = servers.enter_context(serving(line))
                continue
            if line.startswith("curl "):
                check_request(line, address)
                continue
            capfd.readouterr()
            run_line(line)
            printed, command = capfd.readouterr().out, re.search(r"\btlkit (\w+)", line)
            if command and not NOT_RUN.search(line):
                outs = re.findall(r"--(?:out|submission) (\S+)", os.path.expandvars(line))
                for out in [*map(Path, outs)] or [None]:
                    check_result(command[1], out, printed)
