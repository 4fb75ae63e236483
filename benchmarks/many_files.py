"""Time `predict` on a folder of text files beside one file with the same texts, and kill it half way."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts


def measured(command: list[str]) -> str:
    started, process = time.monotonic(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss / 1e3:,.0f} MB"


def main(model: str, text: Path, *, counts: tuple[int, ...] = (2000, 8000)) -> None:
    """Each file gets a line of TEXT, and MODEL is a tagger. Linux only."""
    lines = [line for line in text.read_text(encoding="utf-8").splitlines() if line.strip()]
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "texts")).mkdir()
            texts = [lines[at % len(lines)] for at in range(count)]
            for at, line in enumerate(texts):
                (folder / f"{at}.txt").write_text(line, encoding="utf-8")
            Path(name, "all.jsonl").write_text("".join(json.dumps({"text": x}) + "\n" for x in texts))

            def command(data: str, out: str, name: str = name) -> list[str]:
                paths = ["--data", f"{name}/{data}", "--out", f"{name}/{out}.jsonl"]
                return [sys.executable, "-m", "tlkit", "predict", "--quiet", "--model", model, *paths]

            print(
                f"{count:,} files: {measured(command('texts', 'a'))}; one file: {measured(command('all.jsonl', 'b'))}"
            )
            process, journal = subprocess.Popen(command("texts", "c")), Path(name, ".c.jsonl.partial")
            while not journal.exists() or journal.read_bytes().count(b"\n") < count / 2:
                time.sleep(0.2)
            process.kill()
            process.wait()
            rest, same = measured(command("texts", "c")), Path(name, "a.jsonl").read_bytes()
            print(f"After a kill: {rest}; the same result: {same == Path(name, 'c.jsonl').read_bytes()}", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
