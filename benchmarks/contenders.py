"""Who runs each work, and how one run is measured."""

import contextlib
import io
import os
import resource
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

import tlkit
import tlkit.jobs.extract.command
import tlkit.jobs.finetune
import tlkit.jobs.pretrain
import tlkit.metrics.scores
from benchmarks import feature_peers, training_peers
from benchmarks.works import BLOCK, DEV_ROWS, Job

# Import time is counted for nobody, and transformers imports on first use.
PRELOADED = [transformers.Trainer, transformers.BertModel, transformers.RobertaModel, transformers.AutoTokenizer]


def with_tlkit(job: Job, **changes: Any) -> None:
    flags = {"model": job.model, "out": job.out, "device": job.device, "quiet": True, **changes}
    if job.work == "words":
        tlkit.extract(data=job.data, map=False, **flags)  # the peers' work
    elif job.work == "sentences":
        tlkit.extract(data=job.data, level="sentence", layers="-1", map=False, **flags)
    else:
        flags |= {"train": job.data, "dev": job.rows()[:DEV_ROWS], "epochs": 1, "batch_size": job.batch_size}
        if job.work == "mlm":
            tlkit.pretrain(max_length=BLOCK, sampled_softmax=False, **flags)  # the peers' work
        else:
            tlkit.finetune("ner" if job.work == "ner" else "classify", **flags)


_TLKIT = {"tlkit": with_tlkit, "tlkit-no-fast": partial(with_tlkit, fast=False)}
_TRAINING = {
    **_TLKIT,
    "trainer-stock": partial(training_peers.trainer, tuned=False),
    "trainer-tuned": partial(training_peers.trainer, tuned=True),
    "loop-stock": partial(training_peers.loop, tuned=False),
    "loop-tuned": partial(training_peers.loop, tuned=True),
}
_FEATURES = {
    **_TLKIT,
    "loop-stock": partial(feature_peers.loop, tuned=False),
    "loop-tuned": partial(feature_peers.loop, tuned=True),
}
CONVERTED = {
    **{name: partial(feature_peers.onnx_runtime, name=name) for name in ("onnx", "onnx-int8")},
    **{name: partial(feature_peers.open_vino, name=name) for name in ("openvino-int8", "openvino-dynamic")},
}
ON_A_CPU = {f"tlkit-{name}": partial(with_tlkit, precision=name) for name in ("fp32", "int8")} | CONVERTED
CONTENDERS: dict[str, dict[str, Callable[[Job], None]]] = {
    "ner": _TRAINING,
    "mrpc": _TRAINING,
    "mlm": _TRAINING,
    "words": {**_FEATURES, **ON_A_CPU},
    "sentences": {**_FEATURES, "sentence-transformers": feature_peers.sentence_transformers},
}
NEEDS = {name: "onnxruntime" if name.startswith("onnx") else "openvino" for name in CONVERTED}
NEEDS["sentence-transformers"] = "sentence_transformers"


def measure(name: str, job: Job) -> tuple[float, int]:
    """Seconds from the data file and the checkpoint to the written result, and peak bytes. Needs a new process."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    os.environ["TLKIT_CACHE"] = "none"  # Tokenizing counts in every round.
    if name in NEEDS:
        __import__(NEEDS[name])
    (torch.ones(8, 8, device=job.device) @ torch.ones(8, 8, device=job.device)).sum().item()  # starts CUDA
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        CONTENDERS[job.work][name](job)
    seconds = time.perf_counter() - started
    if job.device == "cuda":
        return seconds, torch.cuda.max_memory_reserved()
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def hardware(device: str) -> str:
    return torch.cuda.get_device_name() if device == "cuda" else f"CPU, {torch.get_num_threads()} threads"


def product_rate(device: str, half: bool) -> float:
    """The best operations a second that PyTorch reaches on a BERT-base feed-forward product."""
    dtype, best = torch.bfloat16 if half else torch.float16 if device == "cuda" else torch.float32, 0.0
    for rows in (512, 2048) if device == "cpu" else (16384, 65536):
        left, right = (torch.randn(size, 768, device=device, dtype=dtype) for size in (rows, 3072))
        result = left @ right.T
        for _ in range(10):
            started = time.perf_counter()
            for _ in range(5):
                torch.mm(left, right.T, out=result)
            result[0, 0].item()
            best = max(best, 5 * 2 * rows * 768 * 3072 / (time.perf_counter() - started))
    return best
