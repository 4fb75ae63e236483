"""Any two commands into one --out leave wholly the old result or wholly the new one, and change no input."""

import itertools
import json
import random
import shutil
import threading
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.engine import runtime
from tlkit.jobs import export

pytestmark = pytest.mark.slow

TRAINING = {"train": "train.jsonl", "dev": "dev.jsonl", "max_steps": 2}
# For each command: its kind of result, its function, its task and its settings.
COMMANDS = {
    "finetune": ("run", "finetune", ["classify"], TRAINING | {"lora_rank": 2}),
    "pretrain": ("run", "pretrain", [], TRAINING),
    "probe": ("run", "probe", ["classify"], {"train": "train.jsonl", "features": "last", "epochs": 1}),
    "seeds": ("run", "finetune", ["classify"], TRAINING | {"seeds": 2}),
    "folds": ("run", "finetune", ["classify"], TRAINING | {"folds": 2}),
    "search": ("run", "search", ["classify"], TRAINING | {"trials": 2}),
    "adapt": ("run", "adapt", ["classify"], TRAINING | {"seeds": 1, "tapt": ["max_steps=1"]}),
    "evaluate": ("scores", "evaluate", [], {"data": "dev.jsonl"}),
    "extract": ("store", "extract", [], {"data": "dev.jsonl"}),
    "export": ("export", "export", [], {}),
}
ENDS = ("finished", "stopped", "first stopped", "at once")


def cases():
    """Every command comes first and second with every end, beside a command of its own kind or of any."""
    chosen = random.Random(0)
    for (at, second), (step, end) in itertools.product(enumerate(COMMANDS), enumerate(ENDS)):
        alike = [name for name, command in COMMANDS.items() if command[0] == COMMANDS[second][0]]
        yield chosen.choice(alike), second, True, end
        yield list(COMMANDS)[(at + 3 * step + 1) % len(COMMANDS)], second, chosen.random() < 0.5, end


@pytest.fixture(scope="module")
def prepared(model, tmp_path_factory):
    """A folder with the inputs, and with each command's finished result from an old and from a new model."""
    folder = tmp_path_factory.mktemp("pairs")
    for name, width in (("old", 8), ("new", 16)):
        classifier = model(
            "bert", "AutoModelForSequenceClassification", ("bad", "good"), num_hidden_layers=1, hidden_size=width
        )
        shutil.copytree(classifier, folder / name)
    tiny.write_jsonl(folder / "train.jsonl", tiny.reviews(16))
    tiny.write_jsonl(folder / "dev.jsonl", tiny.reviews(6, 1))
    return folder


@pytest.fixture
def result(prepared, tmp_path, monkeypatch):
    """`result(command, model)` is the folder that the command writes when it is alone."""
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*-alone"))
    monkeypatch.chdir(tmp_path)

    def alone(command, model):
        kept = prepared / f"{command}-{model}-alone"
        if not kept.exists():
            call(command, model, "alone")
            Path("alone").rename(kept)
        return kept

    return alone


def call(command, model, out, overwrite=False):
    _, job, task, flags = COMMANDS[command]
    getattr(tlkit, job)(*task, **flags, model=model, out=out, overwrite=overwrite, quiet=True)


def digests(folder):
    paths = (
        path for path in Path(folder).rglob("*") if path.is_file() and path.stat().st_size
    )  # A lock is an empty file.
    return {path.relative_to(folder).as_posix(): blake2b(path.read_bytes()).hexdigest() for path in paths}


def visible(folder):
    """The files of finished results, which leaves out locks and the work that a stopped job goes on from."""
    return {
        name: digest
        for name, digest in digests(folder).items()
        if not any(part.startswith(".") or part == "checkpoints" for part in Path(name).parts)
    }


def assert_same_result(folder, expected):
    """Cards, reports and records hold the time that a job took, and the name of its folder."""
    ours, theirs = visible(folder), visible(expected)
    assert ours.keys() == theirs.keys()
    for name in ours:
        if name.endswith((".safetensors", ".npy", ".jsonl", "config.json")):
            assert ours[name] == theirs[name], name
        elif name.endswith(("tlkit.json", "meta.json", "export.json")):
            one, other = (json.loads(Path(top, name).read_text()) for top in (folder, expected))
            assert all(one.get(key) == other.get(key) for key in ("base_model", "model", "best", "task")), name


@contextmanager
def midway(command, action):
    """Call `action` once, where this thread's job has done some of its work: for several runs, the first of them."""
    thread, calls, skipped = threading.current_thread(), [], int(command in ("seeds", "folds", "search", "adapt"))
    forward, check = runtime._forward, export._check

    def hooked(function):
        def replacement(*arguments):
            if threading.current_thread() is thread:
                done = any(Path("out").glob("**/*-1/tlkit.json")) or any(Path("out").glob("**/tapt/tlkit.json"))
                begun = (
                    any(Path("out").glob(".tlkit-next-*/**/tlkit.json"))
                    if any(Path("out").glob(".tlkit-next-*"))
                    else done
                )
                if not calls and (begun or not skipped):
                    calls.append(1)
                    action()
            return function(*arguments)

        return replacement

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtime, "_forward", hooked(forward))
        patch.setattr(export, "_check", hooked(check))
        yield calls


def stop():
    raise KeyboardInterrupt


def refused(*arguments):
    try:
        call(*arguments)
    except TlkitError as error:
        assert "--out" in str(error)
        return True
    return False


@pytest.mark.parametrize(("first", "second", "overwrite", "end"), list(cases()))
def test_the_folder_is_wholly_one_result(result, first, second, overwrite, end):
    old, new = result(first, "old"), result(second, "new")
    inputs, may_replace = digests("."), overwrite and COMMANDS[first][0] == COMMANDS[second][0]
    if end == "at once":
        answers = []
        other = threading.Thread(target=lambda: answers.append(refused(second, "new", "out", overwrite)))
        with midway(first, lambda: (other.start(), other.join())):
            call(first, "old", "out")
        assert answers == [True]
        assert_same_result("out", old)
    elif end == "first stopped":
        with midway(first, stop), pytest.raises(KeyboardInterrupt):
            call(first, "old", "out")
        left = visible("out"), any(Path("out").glob("**/checkpoints/step-*"))
        if refused(second, "new", "out", overwrite):
            assert not may_replace
            call(first, "old", "out")
            assert_same_result("out", old)
        else:
            assert may_replace or not any(left)
            assert_same_result("out", new)
    else:
        shutil.copytree(old, "out")
        Path("out/notes.txt").write_text("mine")
        before = visible("out")
        if end == "stopped":
            with midway(second, stop) as stopped, suppress(KeyboardInterrupt):
                refused(second, "new", "out", overwrite)
            assert bool(stopped) == may_replace and visible("out") == before
        assert refused(second, "new", "out", overwrite) != may_replace
        assert may_replace or visible("out") == before
        Path("out/notes.txt").unlink()
        assert_same_result("out", new if may_replace else old)
        assert not list(Path("out").glob("**/checkpoints")) + list(Path("out").glob(".tlkit-next-*"))
    assert {name: x for name, x in digests(".").items() if not name.startswith("out/")} == inputs


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("holder", ["finetune", "seeds"])
def test_no_job_removes_its_own_model(result, command, holder):
    shutil.copytree(result(holder, "old"), "out")
    before = digests("out")
    for model in ["out", "out/seed-1"] if holder == "seeds" else ["out", "out/adapter"]:
        with pytest.raises(TlkitError, match=r"own --model|never replaces|is an adapter|has not been trained on"):
            call(command, model, "out", overwrite=True)
        assert digests("out") == before
