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

import tlkit
from tests import parts, tiny
from tlkit.features import writer


def write_inputs():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "max_position_embeddings": 32}
    tiny.save_model("base", "bert", **sizes)
    for name, count in (("train", 24), ("dev", 8)):
        rows = [row | {"text": "the film " * at + row["text"]} for at, row in enumerate(tiny.reviews(count, count))]
        tiny.write_jsonl(Path(f"classes-{name}.jsonl"), rows)
        Path("glue-data/SST-2").mkdir(parents=True, exist_ok=True)
        lines = "".join(f"{row['text']}\t{int(row['label'] == 'good')}\n" for row in rows)
        Path(f"glue-data/SST-2/{name}.tsv").write_text("sentence\tlabel\n" + lines)
    documents = [tiny.write_conll(Path("entities-train.conll"), tiny.tagged(3, at)).read_text() for at in range(12)]
    Path("entities-train.conll").write_text("".join(f"-DOCSTART- O\n\n{text}\n" for text in documents))
    Path("corpus.txt").write_text("".join(" ".join(row["tokens"]) + "\n" for row in tiny.tagged(30)))


@contextlib.contextmanager
def stopping_after(count, kind):
    add, calls = kind.add, []

    def failing(*arguments):
        calls.append(1)
        if len(calls) > count:
            raise KeyboardInterrupt
        add(*arguments)

    with patch.object(kind, "add", failing), contextlib.suppress(KeyboardInterrupt):
        yield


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


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)


if __name__ == "__main__":
    torch.set_num_threads(1)
    archive = Path(__file__).resolve().with_name("version-1.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        write_results()
        with tarfile.open(archive, "w:xz") as file:
            file.add(".", filter=anonymous)
