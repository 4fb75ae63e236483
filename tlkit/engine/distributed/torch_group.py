"""Several processes, joined through torch.distributed."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from tlkit.console import silently
from tlkit.engine.distributed.process_group import CURRENT, MEETING_PLACE, ProcessGroup, ProcessLost, T
from tlkit.errors import TlkitError, first_line

# A process that ends is noticed at once. This is for one that is busy, such as the first with a large file.
PATIENCE = timedelta(hours=12)


class TorchGroup(ProcessGroup):
    """Messages go over a group of their own on the CPU, so they never make a GPU wait, and fail if a peer ends."""

    def __init__(self, group: Any) -> None:
        self._group = group
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.local_rank = int(os.environ.get("LOCAL_RANK", 0))

    def broadcast(self, value: T) -> T:
        values = [value]
        self._call(dist.broadcast_object_list, values, 0)
        return values[0]

    def gather(self, value: T, *, everywhere: bool = True) -> list[T]:
        values = [value] * self.size if everywhere or self.is_main_process else []
        if everywhere:
            self._call(dist.all_gather_object, values, value)
        else:
            self._call(dist.gather_object, value, values or None, 0)
        return values

    def all_reduce_max(self, number: float) -> float:
        value = torch.tensor(number, dtype=torch.float64)
        self._call(dist.all_reduce, value, dist.ReduceOp.MAX)
        return value.item()

    @contextmanager
    def exchange(self) -> Iterator[None]:
        """Enter a block that exchanges tensors between devices, which would wait for ever for a lost peer.

        So the processes first meet, and a failure of the exchange itself gets the message of the one that caused it.
        """
        self.all_reduce_max(0)
        try:
            yield
        except RuntimeError as error:
            if isinstance(error, dist.DistError) or "gloo" in str(error):
                raise self._lost(error) from None
            raise

    def broadcast_tensors(self, tensors: list[torch.Tensor]) -> None:
        with self.exchange():
            for tensor in tensors:
                dist.broadcast(tensor.detach(), 0)

    def _call(self, collective: Callable[..., Any], *arguments: Any) -> None:
        try:
            collective(*arguments, group=self._group)
        except RuntimeError as error:
            raise self._lost(error) from None

    def _lost(self, error: RuntimeError) -> ProcessLost:
        message = f"Another process of this job has ended, or can't be reached: {first_line(error)}"
        with suppress(RuntimeError):  # the store may have ended with it
            store = self._group.get_group_store()
            message = store.get("failure").decode() if store.check(["failure"]) else message
        return ProcessLost(message)

    def leave(self, failure: BaseException | None) -> None:
        """Closing the group is what ends the others' wait. They then give this process's message."""
        if failure is not None and not isinstance(failure, ProcessLost):
            reason = str(failure) if isinstance(failure, TlkitError) else f"{type(failure).__name__}: {failure}"
            message = f"failed. {reason}" if isinstance(failure, Exception) else "was stopped."
            with suppress(RuntimeError):
                self._group.get_group_store().compare_set("failure", "", f"Process {self.rank} {message}")
        dist.destroy_process_group(self._group)
        self._group = None


@contextmanager
def joined(device: torch.device) -> Iterator[ProcessGroup]:
    """Meet the other processes that a launcher started. The default group stays, for later jobs and Accelerate."""
    if not dist.is_initialized():
        place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
        if device.type == "cuda":
            torch.cuda.set_device(device)
        backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
        dist.init_process_group(backend, os.environ.get(MEETING_PLACE, "env://"), **place)  # type: ignore[arg-type]
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    processes = TorchGroup(dist.new_group(backend="gloo", timeout=PATIENCE))
    token, failure = CURRENT.set(processes), None
    try:
        with silently(not processes.is_main_process):
            yield processes
        processes.all_reduce_max(0)
    except BaseException as error:
        failure = error
        raise
    finally:
        CURRENT.reset(token)
        processes.leave(failure)
