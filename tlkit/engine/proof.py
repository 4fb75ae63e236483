"""On a GPU, the fast path is set beside the ordinary one before it is trusted.

Its attention is a kernel that differs with each generation of GPU and each build of PyTorch. Half precision has errors
of its own, which differ by model. So both paths are measured against the ordinary one in fp32, and the fast one may be
only a few times as far from that.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from tlkit.console import warn
from tlkit.data.text.windows import Window
from tlkit.engine.memory import is_out_of_memory, release_memory
from tlkit.errors import first_line
from tlkit.models.fast.attention import dropout_is_right
from tlkit.models.fast.network import PackedNetwork
from tlkit.models.network import Network

if TYPE_CHECKING:
    from tlkit.engine.runtime import Runtime

MOST_WINDOWS, MOST_TOKENS = 8, 2048  # The tokens are counted with their padding.
TIMES_THE_ROUNDING, LEAST_ALLOWED = 4, 0.02  # The second is a share of the values' root mean square.
LEAST_SIZE = 0.25  # of outputs. A new head's are all near 0, so their own size says little.


def prove(network: Network, windows: Sequence[Window], runtime: "Runtime", *, trains: bool = False) -> None:
    """Check the fast path on some of these windows, and leave it if it is wrong. No result changes by this.

    Outputs are checked once for a network, and gradients whenever `trains` asks for that.
    """
    if not (isinstance(network, PackedNetwork) and windows and runtime.device.type == "cuda"):
        return
    with network.proving:
        if network.pads or (network.is_proved and not trains):
            return
        network.is_proved = True
        with runtime.own_randomness(0), _evaluating(network):
            fault = _fault(network, _sample(windows), runtime, trains)
        network.take_path(packed=not fault)
    if fault:
        warn(f"On this GPU the fast path {fault}, so the job goes on by the ordinary path, which is slower.", own=True)


def _sample(windows: Sequence[Window]) -> list[Window]:
    """Return windows from the longest to the shortest."""
    in_order = sorted(windows, key=lambda window: -len(window.ids))
    count = min(len(windows), MOST_WINDOWS, max(2, MOST_TOKENS // len(in_order[0].ids)))
    return [in_order[at] for at in np.linspace(0, len(windows) - 1, count).round().astype(int)]


def _fault(network: PackedNetwork, windows: list[Window], runtime: "Runtime", trains: bool) -> str | None:
    """With too little memory for the comparison, it is made on the shortest window, or not at all."""
    for some in (windows, windows[-1:]):
        try:
            return _compared(network, some, runtime, trains)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        release_memory()
    return None


def _compared(network: PackedNetwork, windows: list[Window], runtime: "Runtime", trains: bool) -> str | None:
    # The gradient of the lowest layer that is trained has come back through all the layers above it.
    layers = ([x for x in block.parameters() if x.requires_grad] for block in network.family.blocks)
    lowest = next(filter(None, layers), []) if trains else []

    def run(packed: bool, precision: Callable[[], Any]) -> list[torch.Tensor]:
        network.take_path(packed=packed)
        with torch.set_grad_enabled(bool(lowest)), precision():
            outputs = network(network.collate(windows).to(runtime.device)).float()
        if not lowest:
            return [outputs]
        slopes = torch.arange(1, outputs.numel() + 1, device=outputs.device).remainder(97).sin().view_as(outputs)
        gradients = torch.autograd.grad(outputs, lowest, slopes, allow_unused=True, materialize_grads=True)
        return [outputs.detach(), torch.cat([x.flatten() for x in gradients])]

    exact, ordinary = run(False, lambda: _in_fp32(network, runtime)), run(False, runtime.autocast)
    try:
        fast = run(True, runtime.autocast)
        drops_out = not trains or dropout_is_right(runtime.device, runtime.dtype, network.head_width)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return f"fails ({first_line(error)})"
    for name, least, right, usual, found in zip(("outputs", "gradients"), (LEAST_SIZE, 0), exact, ordinary, fast):  # noqa: B905
        allowed = TIMES_THE_ROUNDING * _size(usual - right) + LEAST_ALLOWED * max(least, _size(right))
        if found.shape != right.shape or not _size(found - right) <= allowed:
            return f"gives wrong {name}"
    return None if drops_out else "gives a wrong dropout"


def _size(values: torch.Tensor) -> float:
    return values.norm().item() / max(1, values.numel()) ** 0.5


@contextmanager
def _evaluating(network: Network) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for module, was_training in modes.items():
            module.training = was_training


@contextmanager
def _in_fp32(network: Network, runtime: "Runtime") -> Iterator[None]:
    """A frozen network's matrices are kept in half precision, to which they go back with no loss."""
    halves = {x: x.data for x in network.parameters() if x.dtype != torch.float32}
    try:
        for tensor in halves:
            tensor.data = tensor.data.float()
        with torch.autocast(runtime.device.type, enabled=False):
            yield
    finally:
        for tensor, data in halves.items():
            tensor.data = data
