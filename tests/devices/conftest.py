from contextlib import contextmanager

import pytest
import torch

from tests.devices.simulated import simulated
from tlkit.engine import devices

REAL = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None


@contextmanager
def on(kind):
    """Make jobs choose this device: the machine's own, or a simulated one where the machine has no GPU."""
    if REAL is None:
        with simulated(kind):
            yield kind
        return
    if kind != REAL:
        pytest.skip(f"this machine's GPU is {REAL}")
    with pytest.MonkeyPatch.context() as patch:
        choose = devices.choose_device
        patch.setattr(devices, "choose_device", lambda name: choose(kind if name == "auto" else name))
        yield kind


@pytest.fixture(params=["cuda", "mps"])
def device(request):
    with on(request.param) as kind:
        yield kind


@pytest.fixture
def cuda():
    with on("cuda") as kind:
        yield kind


@pytest.fixture
def fast_cuda(cuda):
    if not devices.has_native_bf16(torch.device("cuda")):
        pytest.skip("the fast path needs an Ampere GPU or a later one")
    return cuda
