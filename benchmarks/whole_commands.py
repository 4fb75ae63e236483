"""Time whole default commands, each in a new process, beside another checkout of tlkit and beside SetFit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import cyclopts

from benchmarks.samples import Row, class_sets, of_each_class, sample
from tlkit.cli.printing import print_tables
from tlkit.engine.model_choice import MINILM, MULTILINGUAL_MINILM

ROOT = Path(__file__).parents[1]
TEST_ROWS = 1000


@dataclass(frozen=True)
class Work:
    model: str
    data: str
    rows: int = 0
    rows_of_a_class: int = 0

    def splits(self, data: Path, seed: int) -> tuple[list[Row], list[Row]]:
        sets = class_sets(data, self.data)
        train = sample(sets["train"], self.rows, seed) or of_each_class(sets["train"], self.rows_of_a_class, seed)
        return train, sample(sets["test"], TEST_ROWS)


WORKS = {
    "tiny": Work("google/bert_uncased_L-2_H-128_A-2", "AG News", rows=3000),
    "minilm": Work(MINILM, "CLINC150", rows_of_a_class=5),
    "minilm-few": Work(MINILM, "AG News", rows_of_a_class=5),
    "multilingual": Work(MULTILINGUAL_MINILM, "CLINC150", rows_of_a_class=5),
    "multilingual-few": Work(MULTILINGUAL_MINILM, "AG News", rows_of_a_class=5),
}


def timed(command: list[str], checkout: Path, given: str = "") -> tuple[float, float, str]:
    """Return a process's seconds, its peak megabytes and what it printed."""
    environment, started = os.environ | {"PYTHONPATH": str(checkout), "TLKIT_CACHE": "none"}, time.perf_counter()
    with tempfile.TemporaryFile("w+") as stdin, tempfile.TemporaryFile("w+") as stdout:
        stdin.write(given)
        stdin.seek(0)
        process = subprocess.Popen(command, cwd=checkout, env=environment, stdin=stdin, stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(status, command)
        stdout.seek(0)
        return time.perf_counter() - started, usage.ru_maxrss / 1024, stdout.read()


def with_tlkit(checkout: Path, work: Work, train: list[Row], test: list[Row]) -> tuple[float, float, float]:
    """Return the seconds and the megabytes of `finetune`, and the accuracy of its model, which is scored afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, rows in (("train", train), ("test", test)):
            Path(scratch, f"{name}.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in rows), encoding="utf-8")
        tlkit, run = [sys.executable, "-m", "tlkit"], f"{scratch}/run"
        flags = ["--model", work.model, "--train", f"{scratch}/train.jsonl", "--out", run, "--quiet"]
        seconds, megabytes, _ = timed([*tlkit, "finetune", "classify", *flags], checkout)
        scoring = [*tlkit, "evaluate", "--model", run, "--data", f"{scratch}/test.jsonl", "--json", "--quiet"]
        return seconds, megabytes, json.loads(timed(scoring, ROOT)[2])["accuracy"]


def with_setfit(python: Path, work: Work, train: list[Row], test: list[Row]) -> tuple[float, float, float]:
    command = [str(python), str(ROOT / "benchmarks/setfit_peer.py"), work.model]
    seconds, megabytes, printed = timed(command, ROOT, json.dumps([train, test]))
    result = json.loads(printed.splitlines()[-1])
    return seconds - result["scoring_seconds"], megabytes, result["accuracy"]


def main(
    data: Path,
    *,
    works: list[str] | None = None,
    rounds: int = 3,
    against: Path | None = None,
    setfit_python: Path | None = None,
) -> None:
    """Time `tlkit finetune classify` with no flags but the model. Each round draws other rows.

    Parameters
    ----------
    data
        A folder with ag-news/ and clinc150/.
    against
        Another checkout of tlkit, which runs with this environment's libraries.
    setfit_python
        The interpreter of an environment that has SetFit.
    """
    for name in works or WORKS:
        work, runs = WORKS[name], dict[str, list[tuple[float, float, float]]]()
        for seed in range(rounds):
            splits = work.splits(data, seed)
            runs.setdefault("tlkit", []).append(with_tlkit(ROOT, work, *splits))
            if against:
                runs.setdefault(against.name, []).append(with_tlkit(against, work, *splits))
            if setfit_python and work.rows_of_a_class:
                runs.setdefault("SetFit", []).append(with_setfit(setfit_python, work, *splits))
        rows = [[name, "seconds", "range", "tlkit's gain", "peak MB", "accuracy"]]
        for contender, own in runs.items():
            seconds, megabytes, accuracies = zip(*own, strict=True)
            gain = median(theirs / ours[0] for theirs, ours in zip(seconds, runs["tlkit"], strict=True))
            figures = [f"{gain:.2f}x", f"{median(megabytes):,.0f}", f"{100 * mean(accuracies):.1f}"]
            rows.append([contender, f"{median(seconds):.1f}", f"{min(seconds):.1f}-{max(seconds):.1f}", *figures])
        print_tables([rows])
        sys.stdout.flush()


if __name__ == "__main__":
    app = cyclopts.App(default_parameter=cyclopts.Parameter(negative=(), consume_multiple=True))
    app.default(main)
    app()
