"""The device and the precision of a job, and its share of process-wide state."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import AutocastKwargs, DistributedDataParallelKwargs, parse_flag_from_env, patch_environment

from tlkit.config.settings import ModelSettings
from tlkit.config.training import OptimizerSettings, TrainSettings
from tlkit.data.text.windows import Window
from tlkit.engine import devices
from tlkit.engine.accelerate_state import own_state
from tlkit.engine.distributed.process_group import ProcessGroup, current_processes
from tlkit.engine.memory import is_out_of_memory, release_memory
from tlkit.engine.proof import prove
from tlkit.engine.task import BaseTask
from tlkit.engine.tracking import LOGS
from tlkit.errors import TlkitError
from tlkit.models.fast import int8
from tlkit.models.fast.network import PackedNetwork, make_network
from tlkit.models.network import Network
from tlkit.models.pretrained import HeadSpec, PretrainedModel

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32, "int8": torch.float32}
SAMPLE_TEXT, SAMPLE_TOKENS = Path(__file__).parents[1] / "data/sample/corpus.txt", 256
NOT_SUPPORTED = {
    "DeepSpeed": "ACCELERATE_USE_DEEPSPEED",
    "Megatron-LM": "ACCELERATE_USE_MEGATRON_LM",
    "tensor or context parallelism": "ACCELERATE_USE_PARALLELISM_CONFIG",
    "offloading to the CPU": "FSDP_OFFLOAD_PARAMS",
}
LAUNCHER_SETTLED = {
    "accelerate_use_cpu": "false",
    "accelerate_use_fsdp": "false",
    "accelerate_dynamo_backend": "no",
    "accelerate_gradient_accumulation_steps": "1",
}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    fast: bool
    batch_tokens: int
    processes: ProcessGroup
    shards: bool = False  # whether training divides the model among the processes

    @classmethod
    def of(cls, settings: ModelSettings, pretrained: PretrainedModel, vectors_of: Sequence[str] = ()) -> "Runtime":
        """Return the runtime for a model. `vectors_of` names the families whose hidden states are the result."""
        processes, name = current_processes(), settings.device
        device = devices.device_among(name, processes.local_rank) if processes.size > 1 else devices.choose_device(name)
        precision = devices.choose_precision(settings.precision, device, pretrained.config.model_type, vectors_of)
        precision = "fp32" if pretrained.is_static else precision  # It has no large products to speed up.
        if trains := isinstance(settings, OptimizerSettings):
            _check_launcher()
        if precision == "int8" and (
            isinstance(settings, TrainSettings) or not settings.fast or pretrained.head == "own"
        ):
            raise TlkitError("--precision int8 is for a frozen model on the fast path. Leave it out.")
        shards = trains and processes.size > 1 and parse_flag_from_env("ACCELERATE_USE_FSDP")
        return cls(
            device,
            precision,
            settings.fast and not shards,  # The fast path calls parts of a layer, and FSDP gathers for whole ones.
            settings.batch_tokens
            or (int8.batch_tokens() if precision == "int8" else devices.batch_tokens(device, pretrained.config)),
            processes,
            shards,
        )

    @property
    def device_type(self) -> str:
        return self.device.type

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def hardware(self) -> str:
        threads = f"{torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"
        name = f"{platform.machine()} CPU, {threads}" if self.device.type == "cpu" else "MPS"
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        return name if self.processes.size == 1 else f"{self.processes.size} processes, each {name}"

    @property
    def training_hardware(self) -> str:
        return self.hardware + ("" if self.processes.size == 1 else ", FSDP2" if self.shards else ", DDP")

    def __str__(self) -> str:
        return f"{self.device} ({self.hardware}), {self.precision}"

    def network(self, model: Any, head: HeadSpec, layers: Sequence[int] = ()) -> Network:
        return make_network(model, head, layers, device=self.device, dtype=self.dtype, fast=self.fast)

    def encoder(self, pretrained: PretrainedModel, layers: Sequence[int]) -> Network:
        """Return a frozen network that gives the hidden states of `layers`."""
        return self.frozen(pretrained, "none", layers)

    def frozen(self, pretrained: PretrainedModel, head: HeadSpec, layers: Sequence[int] = ()) -> Network:
        """Return a network that is only for inference."""
        with self.own_randomness(0):  # a pooler that the checkpoint lacks is drawn, though never used
            network = self.network(pretrained.load(head, whole=True), head, layers)
        network.is_frozen = True
        if self.precision != "int8":
            network.for_inference(self.dtype)
        elif isinstance(network, PackedNetwork):
            network.for_int8(_sample(pretrained))
        else:
            raise TlkitError(
                f"--precision int8 is for the fast path, which {pretrained.name} does not take. Leave it out."
            )
        return network

    def start(self, network: Network, task: BaseTask, batches: list[list[Window]]) -> Callable[[], list[np.ndarray]]:
        prove(network.eval(), [window for windows in batches for window in windows], self)
        outputs = [_forward(network, task, windows, self) for windows in batches]
        done = torch.cuda.current_stream(self.device).record_event() if self.device.type == "cuda" else None

        def wait() -> list[np.ndarray]:
            if done:
                done.synchronize()
            return [output.numpy() for output in outputs]

        return wait

    def autocast(self) -> AbstractContextManager[Any]:
        # No cache of cast weights: each is used once in a pass, and a CUDA graph must cast them anew.
        half = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if half else None, enabled=half, cache_enabled=False)

    @contextmanager
    def own_randomness(self, *key: int) -> Iterator[None]:
        """Seed PyTorch for a block, and give the caller's random state back after it."""
        others = [] if self.device.type == "cpu" else [self.device]
        with torch.random.fork_rng(others, device_type=self.device.type if others else "cuda"):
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

        What a launcher has said of the device and the precision is in this runtime already, and the engine does its own
        accumulation and sharding.
        """
        with own_state(), torch.cuda.device(self.device.index if self.device.type == "cuda" else -1):
            with patch_environment(**LAUNCHER_SETTLED):
                accelerator = Accelerator(
                    cpu=self.device.type == "cpu",
                    mixed_precision="no" if self.dtype == torch.float32 else self.precision,
                    device_placement=False,
                    log_with=log_to if self.processes.is_main_process else None,
                    project_dir=out / LOGS,
                    kwargs_handlers=[
                        AutocastKwargs(cache_enabled=False),
                        DistributedDataParallelKwargs(broadcast_buffers=False, gradient_as_bucket_view=True),
                    ],
                )
            kind = accelerator.distributed_type.value
            if accelerator.num_processes != self.processes.size or kind not in ("NO", "MULTI_CPU", "MULTI_GPU"):
                raise TlkitError(
                    f"Accelerate is set up for {kind} on {accelerator.num_processes} processes. Start tlkit with "
                    "--processes, torchrun, or `accelerate launch` on GPUs."
                )
            yield accelerator


@torch.no_grad()
def _forward(network: Network, task: BaseTask, windows: list[Window], runtime: Runtime) -> torch.Tensor:
    """Run a batch, in halves if it does not fit in memory."""
    try:
        batch = network.collate(windows).to(runtime.device)
        with runtime.autocast():
            outputs = task.run(network, batch)
        return task.reduce(outputs, batch).to("cpu", non_blocking=runtime.device.type == "cuda")
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    if len(windows) == 1:
        raise TlkitError(f"Out of memory on one window of {len(windows[0].ids)} tokens. Lower --max-length.")
    release_memory()
    halves = [_forward(network, task, x, runtime) for x in (windows[: len(windows) // 2], windows[len(windows) // 2 :])]
    if runtime.device.type == "cuda":
        torch.cuda.synchronize(runtime.device)
    return torch.cat(halves)


def _sample(pretrained: PretrainedModel) -> list[Window]:
    """Return windows of ordinary text, on which to find the sizes of a model's states."""
    tokens, windows, total = pretrained.tokens(None), [], 0
    for ids in tokens.texts(SAMPLE_TEXT.read_text(encoding="utf-8").splitlines()):
        if total < SAMPLE_TOKENS:
            framed = tokens.frame(ids[: tokens.capacity()])
            windows.append(Window(framed, np.arange(len(framed))))
            total += len(framed)
    return windows


def _check_launcher() -> None:
    """Refuse what an Accelerate config asks for and tlkit does not do."""
    for name, variable in NOT_SUPPORTED.items():
        if parse_flag_from_env(variable):
            raise TlkitError(
                f"Accelerate is set up for {name}, which tlkit does not support. In `accelerate config`, choose plain "
                "multi-GPU, or FSDP with no offloading for a model that needs more memory."
            )
