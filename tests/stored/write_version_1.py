"""Write version-1.tar.xz: every stored format as commit 5b88393 writes it, from a tiny random model.

Run it in a checkout of that commit: PYTHONPATH=.:THIS_FOLDER python THIS_FOLDER/write_version_1.py
"""

import contextlib
import json
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import jobs
import torch
from tlkit.jobs.journal import Journal
from writing import anonymous, stopping_after, write_inputs

import tlkit
from tests import parts
from tlkit.features import writer


def write_results():
    expected = {}
    for name, (job, task, flags) in jobs.FINISHED.items():
        run = getattr(tlkit, job)(*task, **flags, out=name)
        folder = "glue/sst2" if name == "glue" else name
        expected[name] = {
            "metrics": run.metrics,
            "predictions": tlkit.load(folder, precision="fp32").predict(jobs.TEXTS),
        }
    for name, (step, job, task, flags) in jobs.STOPPED.items():
        with parts.stopping(step):
            getattr(tlkit, job)(*task, **flags, out=name)
        with parts.recording() as steps:
            shutil.copytree(name, "whole")
            expected[name] = {"metrics": getattr(tlkit, job)(*task, **flags, out="whole").metrics}
        expected[name]["losses"] = [entry["loss"] for entry in steps]
        shutil.rmtree("whole")
    tlkit.evaluate(**jobs.PREDICT, out="evaluation")
    tlkit.export(model="classifier", out="export")
    tlkit.extract(**jobs.EXTRACT, out="store")
    with patch.object(writer, "SECONDS_BETWEEN_SAVES", 0), stopping_after(10, writer.StoreWriter):
        tlkit.extract(**jobs.EXTRACT, out="stopped-store")
    tlkit.predict(**jobs.PREDICT, out="predictions.jsonl")
    with stopping_after(5, Journal):
        tlkit.predict(**jobs.PREDICT, out="stopped.jsonl")
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    torch.set_num_threads(1)
    archive = Path(__file__).resolve().with_name("version-1.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        write_results()
        with tarfile.open(archive, "w:xz") as file:
            file.add(".", filter=anonymous)
