"""Jobs that the tests run in one process, and as a script under a launcher, with the arguments of `main`."""

import os
import sys
from pathlib import Path

import pytest
import torch

import tlkit
from tests import parts, tiny
from tlkit.engine import inference
from tlkit.engine.distributed.process_group import ProcessGroup

PLAIN = {"device": "cpu", "precision": "fp32", "quiet": True}
# Sentences of 2 and 30 words. Of 13 at a batch of 6, the last step has one, so a process goes without.
ROWS = [
    {name: (values * 15)[: 30 if at % 3 == 0 else 2] for name, values in row.items()}
    for at, row in enumerate(tiny.tagged(13, seed=3))
]
TEXTS = [{"text": " ".join(row["tokens"]), "label": "xyz"[at % 3]} for at, row in enumerate(ROWS)]
DATA = {
    "classify": TEXTS,
    "ner": ROWS,
    "mlm": TEXTS,
    "qa": tiny.questions(13, longest=30),
    "choice": tiny.choices(13),
    "seq2seq": tiny.rewrites(13),
    "clm": TEXTS,
}
TASKS = tuple(DATA)
FAMILIES = {"seq2seq": "t5", "clm": "gpt2"}


def train(task, model, out, **flags):
    """The rate is small, as Adam magnifies rounding, which would then show in the later steps' gradients."""
    flags = {"model": model, "out": out, "dropout": 0, "batch_size": 6, "epochs": 2, "warmup": 0.2, **PLAIN, **flags}
    rows = DATA[task]
    with parts.recording() as steps:
        if task in ("mlm", "clm"):
            run = tlkit.pretrain(train=rows, dev=rows[:7], learning_rate=1e-5, **flags)
        else:
            run = tlkit.finetune(task, train=rows, dev=rows[:7], test=rows[:1], learning_rate=1e-5, **flags)
    return {"steps": steps, "metrics": run.metrics}


def use(model, out):
    """Chunks are made small, so that each process gets several."""
    found, chunks = {}, inference.chunks
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "chunks", lambda examples: chunks(examples, 40))
        for count in (7, 1):
            flags = {"model": model, "data": ROWS[:count], "batch_size": 3, **PLAIN}
            store = tlkit.extract(**flags, out=out / f"store-{count}")
            found[count] = {
                "scores": tlkit.evaluate(**flags),
                "predictions": tlkit.predict(**flags),
                "file": tlkit.predict(**flags, out=out / f"{count}.conll").read_text(),
                "features": [rows.tolist() for rows in store],
            }
    return found


def main(model, tagger, out, *writers):
    models = dict(zip(FAMILIES, writers, strict=True))
    found = {task: train(task, models.get(task, model), out / task) for task in TASKS}
    found["thawing"] = train("ner", model, out / "thawing", unfreeze_every=1)
    found["use"] = use(tagger, out)
    all_reduce = ProcessGroup.all_reduce
    with pytest.MonkeyPatch.context() as patch:  # as DDP would have it
        patch.setattr(
            ProcessGroup,
            "all_reduce",
            lambda processes, tensor: (all_reduce(processes, tensor), tensor.div_(processes.size)),
        )
        found["averaged"] = train("ner", model, out / "averaged")
    rank = os.environ["RANK"]
    for name, flags in {
        "one fails": {"data": ROWS if rank == "0" else out / "absent.txt"},
        "data differs": {"data": ROWS[int(rank) :]},
    }.items():
        with pytest.raises(tlkit.TlkitError) as failure:
            tlkit.evaluate(model=tagger, **flags, **PLAIN)
        found[name] = str(failure.value)
    # Only the first machine has the folder that holds the checkpoint.
    own = out / ("resumed" if rank == "0" else "elsewhere")
    with parts.stopping(5):
        train("mlm", model, own, dropout=0.1)
    found["resumed"] = train("mlm", model, own, dropout=0.1)
    train("mlm", model, out / "unbroken", dropout=0.1)
    torch.save(found, out / f"{rank}.pt")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
