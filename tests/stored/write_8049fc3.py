"""Write 8049fc3.tar.xz: every stored format as that commit writes it, from a tiny random model.

Run it in a checkout of that commit: PYTHONPATH=.:THIS_FOLDER python THIS_FOLDER/write_8049fc3.py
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
from writing import anonymous, stopping_after, write_inputs

import tlkit
from tests import parts, tiny
from tlkit.features import writer
from tlkit.runs.journal import Journal


def write_more_inputs():
    labelled = [row | {"label": [row["label"], *["film"] * ("film" in row["text"])]} for row in tiny.reviews(24)]
    rows = {"nested": tiny.nested(24), "labels": labelled, "rated": tiny.rated(24), "questions": tiny.questions(24)}
    for name, own in (rows | {"choices": tiny.choices(24)}).items():
        tiny.write_jsonl(Path(f"{name}.jsonl"), own)


def write_results():
    expected = {}
    for name, (job, task, flags) in jobs.LATER_FINISHED.items():
        run = getattr(tlkit, job)(*task, **flags, out=name)
        predictions = tlkit.load(name, precision="fp32").predict(jobs.inputs(task))
        expected[name] = {"metrics": run.metrics, "predictions": predictions}
    for name in jobs.LATER_EXPORTED:
        tlkit.export(model=name, out=f"{name}-export")
    for name, (step, job, task, flags) in jobs.LATER_STOPPED.items():
        with parts.stopping(step):
            getattr(tlkit, job)(*task, **flags, out=name)
        with parts.recording() as steps:
            shutil.copytree(name, "whole")
            expected[name] = {"metrics": getattr(tlkit, job)(*task, **flags, out="whole").metrics}
        expected[name]["losses"] = [entry["loss"] for entry in steps]
        shutil.rmtree("whole")
    tlkit.evaluate(**jobs.PREDICT, out="evaluation")
    tlkit.extract(**jobs.EXTRACT, map=False, out="store")
    with patch.object(writer, "SECONDS_BETWEEN_SAVES", 0), stopping_after(10, writer.StoreWriter):
        tlkit.extract(**jobs.EXTRACT, out="stopped-store")
    tlkit.predict(**jobs.PREDICT, out="predictions.jsonl")
    with stopping_after(5, Journal):
        tlkit.predict(**jobs.PREDICT, out="stopped.jsonl")
    Path("expected.json").write_text(json.dumps(expected))
    for report in Path().rglob("report.html"):  # Nothing reads these, and their plots would fill the archive.
        report.write_text("")


if __name__ == "__main__":
    torch.set_num_threads(1)
    archive = Path(__file__).resolve().with_name("8049fc3.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        write_more_inputs()
        write_results()
        with tarfile.open(archive, "w:xz") as file:
            file.add(".", filter=anonymous)
