"""Choosing a device and a precision, from the flags, the launcher and the hardware."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from typing import Any

import psutil
import torch
from accelerate.utils import parse_flag_from_env

from tlkit.console import warn
from tlkit.errors import TlkitError, first_line
from tlkit.models.fast.int8 import int8_works

LAUNCHED_PRECISIONS = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}
DRIFT_IN_HALF_PRECISION = ("modernbert",)  # Single vectors can have a cosine of 0.7 to those in fp32.
OVERFLOW_IN_FP16 = ("t5", "mt5", "umt5", "longt5", "deberta-v2")  # The last is mDeBERTa's model type too.
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 1024, (2048, 65_536)  # The first fits a processor's cache.
BYTES_OF_A_TOKEN = 900_000  # of a GPU's memory, for a width of 768. A pass takes a small part, even with a vocabulary.
REINSTALL = "Install the build of PyTorch that pytorch.org names for this GPU and its driver, or pass --device cpu."


def choose_device(name: str) -> torch.device:
    """Return the device of a job that has one process."""
    if name == "auto":
        is_apple = torch.backends.mps.is_available() and not _launched_on_cpu()
        name = "cuda" if _takes_cuda() else "mps" if is_apple else "cpu"
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise TlkitError("--device mps: PyTorch finds no Apple GPU. Use --device cpu.")
    if device.type != "cuda":
        return device
    if (device.index or 0) < max(1, torch.cuda.device_count()) and (fault := _cuda_fault(device.index)):
        raise TlkitError(f"--device {name}: {fault} {REINSTALL}")
    if (device.index or 0) >= torch.cuda.device_count():
        raise TlkitError(f"--device {name}: PyTorch finds {torch.cuda.device_count()} CUDA GPUs. Use --device auto.")
    torch.cuda.init()
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def has_gpus_for(name: str, processes: int) -> bool:
    """Tell whether so many processes of this machine would each get a GPU. No GPU is started to find out."""
    if name == "mps" or ":" in name:
        raise TlkitError(
            f"--device {name} is one device, and this job has several processes. "
            "Use --device cpu, or --device cuda with the GPUs named in CUDA_VISIBLE_DEVICES."
        )
    if name == "cpu" or (name == "auto" and (_launched_on_cpu() or not torch.cuda.is_available())):
        return False
    if processes > torch.cuda.device_count():
        raise TlkitError(
            f"Each process needs a GPU of its own, and PyTorch finds {torch.cuda.device_count()} on this machine. "
            "Start fewer processes, or use --device cpu."
        )
    return True


def device_among(name: str, local_rank: int) -> torch.device:
    """Return the device of one of a machine's several processes."""
    has_gpu = has_gpus_for(name, local_rank + 1)
    takes_it = _takes_cuda(local_rank) if name == "auto" else has_gpu
    return choose_device(f"cuda:{local_rank}" if takes_it else "cpu")


def _launched_on_cpu() -> bool:
    return parse_flag_from_env("ACCELERATE_USE_CPU")


def _takes_cuda(index: int | None = None) -> bool:
    if _launched_on_cpu():
        return False
    if fault := _cuda_fault(index):
        _warn_once(f"{fault} This job runs on the CPU. {REINSTALL}")
    return torch.cuda.is_available() and not fault


@cache
def _warn_once(message: str) -> None:
    warn(message)


@cache
def _cuda_fault(index: int | None) -> str | None:
    """Say why an NVIDIA GPU that is present can't be used. None means that it can, or that there is none."""
    if not torch.cuda.is_available():
        is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if is_hidden or not (program := shutil.which("nvidia-smi")):
            return None
        listed = subprocess.run([program, "--list-gpus"], capture_output=True, text=True, check=False).stdout
        cause = f"can't start CUDA {torch.version.cuda} on it" if torch.version.cuda else "has no CUDA"
        return f"This machine has a GPU, but PyTorch {torch.__version__} {cause}." if listed.startswith("GPU") else None
    try:
        torch.ones(1, device="cuda" if index is None else f"cuda:{index}").add(1).item()
    except RuntimeError as error:
        if "out of memory" not in str(error):  # A full GPU is no reason to leave it: the job will say that it is full.
            name = torch.cuda.get_device_name(index)
            return f"PyTorch {torch.__version__} can't run on the {name}: {first_line(error)}."
    return None


def choose_precision(name: str, device: torch.device, model_type: str, vectors_of: Sequence[str] = ()) -> str:
    """A flag comes first, then what `accelerate launch` says, and then what the hardware runs fastest."""
    source = f"--precision {name}"
    if name == "auto" and (launched := os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower()):
        name, source = LAUNCHED_PRECISIONS.get(launched, ""), f"Accelerate's mixed precision {launched}"
        if not name:
            raise TlkitError(f"{source} is not supported. Give --precision bf16, fp16 or fp32.")
    if name == "fp16" and device.type != "cuda":
        raise TlkitError(f"{source} needs a CUDA GPU. Give --precision bf16 or fp32.")
    if name == "int8" and (device.type != "cpu" or not int8_works()):
        raise TlkitError(f"{source} needs an x86 CPU with AVX2, and --device cpu where there is a GPU.")
    if name != "auto":
        return name
    if set(vectors_of) & set(DRIFT_IN_HALF_PRECISION):
        return "fp32"
    if has_native_bf16(device):
        return "bf16"
    has_tensor_cores = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] == 7
    return "fp16" if has_tensor_cores and model_type not in OVERFLOW_IN_FP16 else "fp32"


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    is_wide = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_wide and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def memory_of(device: torch.device) -> int:
    """Return all the bytes that a device has, and not those that are free, so that a job's batches are repeatable."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return torch.mps.recommended_max_memory() if device.type == "mps" else psutil.virtual_memory().total


def batch_tokens(device: torch.device, config: Any) -> int:
    """Return the tokens in a pass of inference, which on a GPU follow its memory and the model's width."""
    if device.type == "cpu":
        return CPU_BATCH_TOKENS
    fitting = memory_of(device) / BYTES_OF_A_TOKEN * 768 / (getattr(config, "hidden_size", None) or 768)
    return min(max(1 << int(fitting).bit_length() >> 1, GPU_BATCH_TOKENS[0]), GPU_BATCH_TOKENS[1])
