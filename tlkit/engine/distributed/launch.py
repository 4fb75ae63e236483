"""Running a job in this process, in processes that it starts, or as one of those that torchrun started."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from tlkit.console import is_quiet, quietly, warn
from tlkit.engine.distributed.process_group import MEETING_PLACE, PARENT, ProcessLost, end_with_launcher
from tlkit.engine.signals import signals
from tlkit.errors import TlkitError

T = TypeVar("T")

JOB = "job"  # in a private temporary folder, beside a file named for each process's rank, with its outcome
GPUS = "CUDA_VISIBLE_DEVICES"
SECONDS_TO_SAVE = 120
LOOPBACK = {"linux": "lo", "darwin": "lo0"}


def started_processes() -> int:
    """Count the processes that torchrun or accelerate started, if this is one of them, or else return 1."""
    return int(os.environ.get("WORLD_SIZE", "1")) if "RANK" in os.environ else 1


def launch_apart(job: Callable[..., T], settings: Any, count: int, *arguments: Any) -> T:
    """Have `count` processes each run the job alone, on a device of their own, and return the first result."""
    from tlkit.engine.devices import has_gpus_for

    on_gpus = has_gpus_for(settings.device, count)
    visible = os.environ.get(GPUS, ",".join(map(str, range(count)))).split(",")
    own = [{GPUS: visible[rank]} if on_gpus else {} for rank in range(count)]
    return _supervise(job, settings.model_copy(update={"processes": 1}), arguments, own)


def launch(job: Callable[..., T], settings: Any, *arguments: Any) -> T:
    """Call `job(settings, *arguments)` in as many processes as the settings or a launcher ask for."""
    started = started_processes()
    with quietly(settings.quiet):
        if started == 1 and settings.processes == 1:
            if os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true" and os.environ.get("MASTER_ADDR"):
                warn("On a CPU, `accelerate launch` starts one process. For more, give --processes, or use torchrun.")
            return job(settings, *arguments)
        if started == 1:
            return _supervise(job, settings, arguments)
        from tlkit.engine.devices import device_among
        from tlkit.engine.distributed.torch_group import joined

        if "TORCHELASTIC_RUN_ID" in os.environ:
            end_with_launcher()
        with joined(device_among(settings.device, int(os.environ.get("LOCAL_RANK", "0")))):
            if settings.processes not in (1, started):
                warn(f"The launcher started {started} processes, so --processes {settings.processes} is not used.")
            return job(settings, *arguments)


def _supervise(
    job: Callable[..., T], settings: Any, arguments: tuple[Any, ...], apart: Sequence[dict[str, str]] = ()
) -> T:
    """Workers are new interpreters that import only tlkit, so the caller's script needs no main guard.

    cloudpickle sends a class or a function from that script, or from a notebook, by value.
    """
    import cloudpickle

    count, workers = len(apart) or settings.processes, []
    with tempfile.TemporaryDirectory(prefix="tlkit-") as name, signals():
        folder = Path(name)
        try:
            (folder / JOB).write_bytes(cloudpickle.dumps((job, settings, arguments, is_quiet())))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise TlkitError(f"The data, the task or a callback can't be sent to other processes: {error}.") from error
        try:
            for rank in range(count):
                command = [sys.executable, "-P", "-m", "tlkit.engine.distributed.worker", name, str(rank)]
                workers.append(subprocess.Popen(command, env=_environment(rank, count, folder, apart)))
            while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
                time.sleep(0.05)
        finally:
            _stop(workers)
        files = [folder / str(rank) for rank in range(count)]
        outcomes = [pickle.loads(file.read_bytes()) if file.exists() else None for file in files]
    if not any(codes):
        return outcomes[0]  # type: ignore[return-value]
    raise _cause(codes, outcomes)


def _environment(rank: int, count: int, folder: Path, apart: Sequence[dict[str, str]]) -> dict[str, str]:
    import torch

    defaults = {"OMP_NUM_THREADS": max(1, torch.get_num_threads() // count)}
    if sys.platform in LOOPBACK:  # no port is opened to the network
        defaults |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), LOOPBACK[sys.platform])  # type: ignore[arg-type]
    processes = {
        **dict.fromkeys(("RANK", "LOCAL_RANK"), rank),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), count),
        MEETING_PLACE: (folder / "store").as_uri(),
    }
    own = {
        **({"MASTER_ADDR": "", **apart[rank]} if apart else processes),
        PARENT: os.getpid(),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    return {name: str(value) for name, value in (defaults | os.environ | own).items()}


def _stop(workers: list[subprocess.Popen[bytes]]) -> None:
    """The first worker saves on SIGTERM. Windows has no such signal, but gives Ctrl-C to every process."""
    deadline = time.monotonic() + SECONDS_TO_SAVE
    try:
        for worker in workers if sys.platform != "win32" else []:
            worker.terminate()
        for worker in workers:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(max(0, deadline - time.monotonic()))
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def _cause(codes: list[int | None], outcomes: list[Any]) -> BaseException:
    """Return the failure that the others followed from. `codes` are from before the rest were stopped."""
    errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    for error in errors:
        if isinstance(error, Exception) and not isinstance(error, ProcessLost):
            return error
    for rank, code in enumerate(codes):
        if code and outcomes[rank] is None:
            how = f"got {signal.Signals(-code).name}" if code < 0 else f"ended with the code {code}"
            hint = " The system may have run out of memory: try fewer --processes." if code == -9 else ""
            return TlkitError(f"Process {rank} {how}.{hint}")
    return TlkitError(
        str(next((error for error in errors if isinstance(error, ProcessLost)), "A process was stopped."))
    )
