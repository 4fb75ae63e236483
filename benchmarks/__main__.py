"""Run tlkit and its peers in turn on the same data, and print the medians. Linux only."""

import json
import multiprocessing
import shutil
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
import numpy as np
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
    """Return the seconds and the peak bytes. Any vectors are kept beside the data, under the contender's name."""
    with tempfile.TemporaryDirectory() as out:
        if name == "flair":
            command = [flair_python, Path(__file__).with_name("flair_peer.py"), job.model, job.data, out, job.device]
            return json.loads(subprocess.check_output(list(map(str, command)), text=True).splitlines()[-1])
        measured = in_new_process(contenders.measure, name, replace(job, out=Path(out)))
        for vectors in Path(out).glob("features.npy"):
            shutil.move(vectors, job.data.with_name(f"{name}.npy"))
        return measured


def cosines(folder: Path, name: str) -> str:
    """Return the mean and the lowest cosine of a contender's vectors to tlkit's in fp32."""
    exact = folder / ("tlkit-fp32.npy" if (folder / "tlkit-fp32.npy").exists() else "tlkit.npy")
    if not (own := folder / f"{name}.npy").exists():
        return ""
    values = torch.cosine_similarity(*(torch.from_numpy(np.load(path)) for path in (own, exact)))
    return f"{values.mean():.4f}, {values.min():.3f}"


def lineup(job: Job, skip: list[str], flair_python: Path | None) -> list[str]:
    names = [*contenders.CONTENDERS[job.work], *(["flair"] if job.work == "words" and flair_python else [])]
    skipped = {*skip, *(contenders.ON_A_CPU if job.device == "cuda" else [])}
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
    model: str | None = None,
    models: Path | None = None,
    converted: Path | None = None,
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
    model
        Another model for every work.
    converted
        A folder that keeps the peers' converted models between calls.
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
            source = model or (str(models / Path(work.model).name) if models else work.model)
            places = Path(scratch, "rows.jsonl"), Path()
            job = Job(work.name, source, *places, device, work.batch_size[device], converted or Path(scratch), half)
            tokens = write_rows(work, data, source, round(work.rows[device] * scale), job.data)
            names = lineup(job, skip or [], flair_python)
            for name in filter(contenders.CONVERTED.__contains__, names):
                in_new_process(feature_peers.convert, job, name)
            runs = [{name: run_once(name, job, flair_python) for name in names} for _ in range(rounds)]
            accuracy = {name: cosines(Path(scratch), name) for name in names}
        limit = rate / operations_per_token(work, source)
        title = f"{work.name}, {tokens:,} tokens"
        rows = [[title, "seconds", "range", "tokens/s", "tlkit's gain", "peak MB", "of the limit", "cosine"]]
        for name in names:
            times = [run[name][0] for run in runs]
            gain, speed = median(run[name][0] / run["tlkit"][0] for run in runs), tokens / median(times)
            peak = median(run[name][1] for run in runs) / 1e6
            spread = f"{min(times):.1f}-{max(times):.1f}"
            figures = [f"{speed:,.0f}", f"{gain:.2f}x", f"{peak:,.0f}", f"{speed / limit:.1%}"]
            rows.append([name, f"{median(times):.2f}", spread, *figures, accuracy[name]])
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
