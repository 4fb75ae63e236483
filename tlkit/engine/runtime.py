"""The device and the precision of a job, and its share of process-wide state."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState

from tlkit.config.settings import ModelSettings
from tlkit.engine.distributed.process_group import ProcessGroup, current_processes
from tlkit.engine.tracking import LOGS
from tlkit.errors import TlkitError, first_line
from tlkit.models.fast.network import make_network
from tlkit.models.network import Network
from tlkit.models.pretrained import Head, PretrainedModel

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    fast: bool
    compile: bool
    batch_tokens: int
    processes: ProcessGroup

    @classmethod
    def of(cls, settings: ModelSettings) -> "Runtime":
        processes = current_processes()
        device = device_among(settings.device, processes.local_rank) if processes.size > 1 else _device(settings.device)
        precision: str = settings.precision
        if precision == "auto":
            precision = "bf16" if has_native_bf16(device) else "fp32"
        if precision == "fp16" and device.type != "cuda":
            raise TlkitError("--precision fp16 needs a CUDA GPU. Use auto, bf16 or fp32.")
        if settings.compile:
            _check_compiler(device)
        return cls(
            device,
            precision,
            settings.fast,
            settings.compile,
            settings.batch_tokens or (1024 if device.type == "cpu" else 16384),
            processes,
        )

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def hardware(self) -> str:
        name = f"{platform.machine()} CPU, {torch.get_num_threads()} threads" if self.device.type == "cpu" else "MPS"
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        return name if self.processes.size == 1 else f"{self.processes.size} processes, each {name}"

    def __str__(self) -> str:
        return f"{self.device} ({self.hardware}), {self.precision}"

    def network(self, model: Any, head: Head, layers: Sequence[int] = ()) -> Network:
        return make_network(
            model, head, layers, device=self.device, dtype=self.dtype, fast=self.fast, compile=self.compile
        )

    def encoder(self, pretrained: PretrainedModel, layers: Sequence[int]) -> Network:
        """Return a frozen network that gives the hidden states of `layers`."""
        with self.own_randomness(0):  # a pooler that the checkpoint lacks is drawn, though never used
            network = self.network(pretrained.load("none"), "none", layers)
        network.for_inference(self.dtype)
        return network

    def autocast(self) -> AbstractContextManager[Any]:
        # No cache of cast weights: each is used once in a pass, and a CUDA graph must cast them anew.
        half = self.precision != "fp32"
        return torch.autocast(self.device.type, self.dtype if half else None, enabled=half, cache_enabled=False)

    @contextmanager
    def own_randomness(self, *key: int) -> Iterator[None]:
        """Seed PyTorch for a block, and give the caller's random state back after it."""
        devices = [] if self.device.type == "cpu" else [self.device]
        with torch.random.fork_rng(devices, device_type=self.device.type if devices else "cuda"):
            self.seed(*key)
            yield

    def seed(self, *key: int) -> None:
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)

    @contextmanager
    def accelerator(self, log_to: list[str] | None = None, out: Path = Path()) -> Iterator[Any]:
        """Yield an Accelerator of this job's own.

        Accelerate keeps one state for a process, so the caller's is put back. The engine places the model and owns
        autocast and accumulation, which Accelerate fixes for a process.
        """
        states = [kind._shared_state for kind in (AcceleratorState, PartialState, GradientState)]
        saved = [dict(state) for state in states]
        for state in states:
            state.clear()
        try:
            with torch.cuda.device(self.device.index if self.device.type == "cuda" else -1):
                accelerator = Accelerator(
                    cpu=self.device.type == "cpu",
                    mixed_precision="no",
                    device_placement=False,
                    log_with=log_to if self.processes.is_main_process else None,
                    project_dir=out / LOGS,
                )
                accelerator.gradient_accumulation_steps = 1  # a launcher's setting would divide the loss
                kind = accelerator.distributed_type.value
                if accelerator.num_processes != self.processes.size or kind not in ("NO", "MULTI_CPU", "MULTI_GPU"):
                    raise TlkitError(
                        f"Accelerate is set up for {kind} on {accelerator.num_processes} processes. tlkit keeps a "
                        "whole model in each process: start it with --processes, torchrun or a plain multi-GPU setup."
                    )
                yield accelerator
        finally:
            for state, old in zip(states, saved, strict=True):
                state.clear()
                state.update(old)


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise TlkitError("--device mps: PyTorch finds no Apple GPU. Use --device cpu.")
    if device.type != "cuda":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise TlkitError(f"--device {name}: PyTorch finds {torch.cuda.device_count()} CUDA GPUs. Use --device auto.")
    torch.cuda.init()
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def device_among(name: str, local_rank: int) -> torch.device:
    """Return the device of one of a machine's several processes."""
    if name == "mps" or ":" in name:
        raise TlkitError(
            f"--device {name} is one device, and this job has several processes. "
            "Use --device cpu, or --device cuda with the GPUs named in CUDA_VISIBLE_DEVICES."
        )
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if local_rank >= torch.cuda.device_count():
        raise TlkitError(
            f"Each process needs a GPU of its own, and PyTorch finds {torch.cuda.device_count()} on this machine. "
            "Start fewer processes, or use --device cpu."
        )
    return _device(f"cuda:{local_rank}")


def _check_compiler(device: torch.device) -> None:
    try:
        torch.compile(lambda values: values + 1)(torch.zeros(2, device=device))
    except RuntimeError as error:
        raise TlkitError(
            f"--compile does not work here: {first_line(error)} "
            "Install a C++ compiler and, for CUDA, Triton, or leave the flag out."
        ) from error


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
