"""The examples of the README and the docs run as printed, each page from top to bottom."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import tlkit
from tests.manual import desk
from tlkit.cli import main as cli
from tlkit.jobs.glue.leaderboard import ENTRIES
from tlkit.runs.commands import settings_class
from tlkit.training import defaults, pretraining

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# These need the Hub, GPUs, Slurm or hours. Only their tlkit flags are checked.
NOT_RUN = re.compile(r"^(hf |accelerate |srun |first=|python -m benchmarks)|--push-to-hub|--stream|--max-tokens")
EARLIER = {
    "data": ["runs/topics", "runs/ner"],
    "experiments": ["runs/lora", "runs/large"],
    "export": ["runs/topics", "runs/ner"],
    "prediction": ["runs/topics", "runs/ner", "runs/glue"],
    "recipes": ["runs/ner"],
}


def examples(page):
    blocks = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [(block.info, block.content) for block in blocks if block.info in ("sh", "python")]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]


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


def run_line(line):
    line = re.sub(r"(--processes|--nproc-per-node) 4", r"\1 2", line)  # These two changes only save time.
    line = re.sub(r"^tlkit adapt \w+ (?!.*--seeds)", r"\g<0>--seeds 2 ", line)
    words = shlex.split(os.path.expandvars(line), comments=True)
    if NOT_RUN.search(line):
        check_flags(line)
    elif words[:1] == ["tlkit"]:  # in this process, which has the libraries loaded
        cli.main(words[1:])
    elif words:
        on_cpus = re.sub(r"^CUDA_VISIBLE_DEVICES=\S+", "", line)
        subprocess.run(["bash", "-o", "pipefail", "-c", on_cpus], check=True, timeout=900)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_run_and_write_what_they_name(page, furnished, tmp_path, monkeypatch):
    shutil.copytree(furnished, tmp_path, ignore=shutil.ignore_patterns("runs"), dirs_exist_ok=True)
    for name in EARLIER.get(page.stem, []):
        shutil.copytree(furnished / name, tmp_path / name)
    if page.stem == "multiple-choice":
        desk.swag(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "ranges", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for rules in (defaults, pretraining):  # The desk's files are so small that each would get the most.
        monkeypatch.setattr(rules, "MOST_EPOCHS", 2)
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "2")
    for name, entry in ENTRIES.items():
        monkeypatch.setitem(ENTRIES, name, replace(entry, rows=desk.TEST_ROWS))
    if page.stem == "formats":
        tlkit.extract(data="texts.txt", out="features")
    frame = desk.topics(15)
    names = {"tlkit": tlkit, "frame": frame, "texts": list(frame.text), "labels": list(frame.label)}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            if "class Range(" in code:
                Path("ranges.py").write_text(code, encoding="utf-8")
            continue
        for line in code.replace("\\\n", " ").splitlines():
            run_line(line)
            for out in [] if NOT_RUN.search(line) else re.findall(r"--(?:out|submission) (\S+)", line):
                assert Path(out).exists(), line
