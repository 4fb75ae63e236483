"""Run tlkit and its peers in turn on the same data, and print the medians. Linux only."""

import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, Literal

import cyclopts
import torch

from benchmarks import contenders, feature_peers
from benchmarks.works import WORKS, Job, operations_per_token, write_rows
from tlkit.cli.printing import print_tables
from tlkit.engine.devices import has_native_bf16
from tlkit.reports.card import markdown_table
from tlkit.reports.record import versions


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.contenders"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def run_once(name: str, job: Job, flair_python: Path | None) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as out:
        if name != "flair":
            return in_new_process(contenders.measure, name, replace(job, out=Path(out)))
        command = [flair_python, Path(__file__).with_name("flair_peer.py"), job.model, job.data, out, job.device]
        return json.loads(subprocess.check_output(list(map(str, command)), text=True).splitlines()[-1])


def lineup(job: Job, skip: list[str], flair_python: Path | None) -> list[str]:
    names = [*contenders.CONTENDERS[job.work], *(["flair"] if job.work == "words" and flair_python else [])]
    skipped = {*skip, *(["onnx", "tlkit-fp32"] if job.device == "cuda" else [])}
    if not job.half:
        skipped.add("tlkit-fp32")  # it is the default then
    for name in names:
        if name in contenders.NEEDS and name not in skipped and not find_spec(contenders.NEEDS[name]):
            print(f"Leaving out {name}: {contenders.NEEDS[name]} is not installed.", file=sys.stderr)
            skipped.add(name)
    return [name for name in names if name not in skipped]


def main(
    data: Path,
    *,
    device: Literal["cpu", "cuda"] = "cpu",
    works: list[str] | None = None,
    skip: list[str] | None = None,
    rounds: int = 3,
    scale: float = 1.0,
    models: Path | None = None,
    flair_python: Path | None = None,
    markdown: Path | None = None,
) -> None:
    """Time tlkit and its peers.

    Parameters
    ----------
    data
        A folder with conll2003/, glue/MRPC/ and unlabelled/cs-abstracts.txt.
    works
        Some of ner, mrpc, mlm, words and sentences.
    skip
        Contenders to leave out.
    scale
        Multiplies the number of rows.
    models
        A folder with bert-base-cased/ and roberta-base/, for a machine that can't reach the Hub.
    flair_python
        The interpreter of an environment that has Flair.
    markdown
        A file to write the tables to as well.
    """
    half = in_new_process(has_native_bf16, torch.device(device))
    rate = in_new_process(contenders.product_rate, device, half)
    hardware = in_new_process(contenders.hardware, device)
    precision = "bf16" if half else "fp16" if device == "cuda" else "fp32"
    libraries = ", ".join(f"{library} {number}" for library, number in versions().items())
    print(heading := f"{hardware}, {precision}, {rate / 1e9:,.0f} GFLOP/s; {libraries}")
    parts = [heading]
    for work in (WORKS[name] for name in works or WORKS):
        with tempfile.TemporaryDirectory() as scratch:
            model = str(models / Path(work.model).name) if models else work.model
            job = Job(work.name, model, Path(scratch, "rows.jsonl"), Path(), device, work.batch_size[device], half)
            tokens = write_rows(work, data, model, round(work.rows[device] * scale), job.data)
            names = lineup(job, skip or [], flair_python)
            if "onnx" in names:
                in_new_process(feature_peers.export_onnx, job)
            runs = [{name: run_once(name, job, flair_python) for name in names} for _ in range(rounds)]
        limit = rate / operations_per_token(work, model)
        title = f"{work.name}, {tokens:,} tokens"
        rows = [[title, "seconds", "range", "tokens/s", "tlkit's gain", "peak MB", "of the limit"]]
        for name in names:
            times = [run[name][0] for run in runs]
            gain, speed = median(run[name][0] / run["tlkit"][0] for run in runs), tokens / median(times)
            peak = median(run[name][1] for run in runs) / 1e6
            spread = f"{min(times):.1f}-{max(times):.1f}"
            figures = [f"{speed:,.0f}", f"{gain:.2f}x", f"{peak:,.0f}", f"{speed / limit:.1%}"]
            rows.append([name, f"{median(times):.2f}", spread, *figures])
        print()
        print_tables([rows])
        sys.stdout.flush()
        parts.append(markdown_table(rows))
        if markdown:
            markdown.write_text("\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    app = cyclopts.App(default_parameter=cyclopts.Parameter(negative=(), consume_multiple=True))
    app.default(main)
    app()
