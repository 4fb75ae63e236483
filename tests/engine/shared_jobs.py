"""Jobs that the tests run in one process, and as a script under a launcher, with the arguments of `main`."""

import os
import signal
import sys
from pathlib import Path

import pytest
import torch
from torch.nn.parallel import DistributedDataParallel

import tlkit
from tests import parts, tiny
from tlkit.engine import inference
from tlkit.engine.steps.stepper import Stepper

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
SHARDED = {task: (task, {}) for task in TASKS} | {
    "thawing": ("ner", {"unfreeze_every": 1}),
    "lora": ("ner", {"lora_rank": 2}),
    "few-shot": ("classify", {"few_shot": True}),
    "uneven passes": ("mlm", {"micro_batch_size": 2, "gradient_checkpointing": True, "epochs": 3, "max_steps": 6}),
}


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
        patch.setattr(inference, "chunks", lambda examples, _: chunks(examples, 40))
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


def sharded(model, models, out):
    def stop(event):
        if event.step == 4:
            os.kill(os.getpid(), signal.SIGTERM)

    def updating(stepper, share, update=Stepper.update):
        update(stepper, share)
        moments = [state["exp_avg"] for state in stepper.optimizer.state.values()]
        found["share"] = sum(x.to_local().numel() for x in moments) / sum(x.numel() for x in moments)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("ACCELERATE_USE_FSDP", "FSDP_CPU_RAM_EFFICIENT_LOADING"):  # as `accelerate launch` sets them
            patch.setenv(name, "true")
        found = {x: train(task, models.get(task, model), out / x, **flags) for x, (task, flags) in SHARDED.items()}
        patch.setattr(Stepper, "update", updating)
        for name in ("stopped", "resumed"):
            with pytest.raises(SystemExit):
                train("mlm", model, out / name, callbacks=[stop])
        train("mlm", model, out / "resumed")
    return found


def variants(model, out):
    found = {"thawing": train("ner", model, out / "thawing", unfreeze_every=1)}
    found["lora"] = train("ner", model, out / "lora", lora_rank=2)
    with pytest.MonkeyPatch.context() as patch:  # as if the weights did not make up for DDP's mean
        passes = Stepper._passes
        patch.setattr(Stepper, "_passes", lambda x, ws, weights, rank: passes(x, ws, [w / 2 for w in weights], rank))
        found["averaged"] = train("ner", model, out / "averaged")
    with pytest.MonkeyPatch.context() as patch:
        found["through ddp"], forward = [], DistributedDataParallel.forward

        def scarce(ddp, batch):
            """In the second process, no pass of two windows fits. Each pass notes whether it exchanges."""
            if batch and os.environ["RANK"] == "1" and (batch["input_ids"] == 2).sum() > 1:
                raise torch.OutOfMemoryError
            found["through ddp"].append((batch is not None, ddp.require_backward_grad_sync))
            return forward(ddp, batch)

        patch.setattr(DistributedDataParallel, "forward", scarce)
        found["scarce"] = train("ner", model, out / "scarce")
    return found


def main(model, tagger, out, *writers):
    models = dict(zip(FAMILIES, writers, strict=True))
    on_one_machine = os.environ["LOCAL_WORLD_SIZE"] == "2"
    found = {task: train(task, models.get(task, model), out / task) for task in (TASKS if on_one_machine else ["ner"])}
    found["use"] = use(tagger, out)
    if on_one_machine:
        found |= variants(model, out) | {"sharded": sharded(model, models, out / "sharded")}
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
