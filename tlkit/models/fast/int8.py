"""Linear layers that multiply in 8 bits, for inference on x86 CPUs.

Each token has a scale and a zero point of its own, so its result does not depend on the rest of its batch. A few
columns of a Transformer's states are far larger than the others, and would use up that scale. They are found on a
sample of text, and their size is moved into the weights (Xiao et al. 2023).
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache

import torch
from torch import nn

LEVELS = 255
USUAL_ROWS = 512  # that oneDNN lays the weights out for
SMOOTHING = 0.35  # the share of a column's size that is moved into the weights; at 0.5, 7-bit weights lose too much


@cache
def weight_levels() -> int:
    """Without VNNI, two products are summed in 16 bits, which weights of more than 7 bits would overflow."""
    processor = torch.cpu.get_capabilities()
    return 127 if any(processor.get(name) for name in ("avx512_vnni", "avx_vnni", "amx_int8")) else 63


@cache
def int8_works() -> bool:
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    try:
        with torch.random.fork_rng([]):
            layer = nn.Linear(8, 8)
        Quantized(layer, Quantizer(torch.eye(8), [layer]))(torch.eye(8))
    except (RuntimeError, AttributeError):
        return False
    return True


def whole_rows(matrix: torch.Tensor, levels: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a matrix as whole numbers from -`levels` to `levels`, and the scale of each row."""
    scales = (matrix.abs().amax(1) / levels).clamp(min=1e-20)
    return (matrix / scales[:, None]).round_().to(torch.int8), scales


class Quantizer:
    """Turns states into bytes. Layers that read the same states, as query, key and value do, share one."""

    def __init__(self, sample: torch.Tensor, layers: list[nn.Linear]) -> None:
        sample, weights = sample.flatten(0, -2), torch.cat([layer.weight.detach() for layer in layers])
        self.readers, self.centres = len(layers), sample.mean(0)
        sizes, reaches = (x.square().mean(0).sqrt() for x in (sample - self.centres, weights))
        sizes, reaches = (x.clamp(min=x.median().item() + 1e-12) for x in (sizes, reaches))
        self.spreads = sizes**SMOOTHING / reaches ** (1 - SMOOTHING)
        self.factors, self.shifts = 1 / self.spreads, -self.centres / self.spreads
        self._last: tuple[torch.Tensor, tuple[torch.Tensor, ...]] | None = None

    def weights_of(self, layer: nn.Linear, levels: int) -> tuple[torch.Tensor, ...]:
        """Return a layer's matrix in bytes, and for each output its scale, the sum of its weights and its bias."""
        weight = layer.weight.detach()
        whole, scales = whole_rows(weight * self.spreads, levels)
        bias = weight @ self.centres + (0 if layer.bias is None else layer.bias.detach())
        return whole, scales, whole.sum(1) * scales, bias

    def __call__(self, states: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return the bytes, and for each token the value of one step and of the byte 0."""
        if (last := self._last) and last[0] is states:
            return last[1]
        rows = torch.addcmul(self.shifts, states.flatten(0, -2), self.factors)
        lowest, highest = rows.amin(1, keepdim=True), rows.amax(1, keepdim=True)
        steps = ((highest - lowest) / LEVELS).clamp_(min=1e-20)
        # Each of these four passes is vectorised, which one `addcmul` and one cast would not be.
        result = rows.mul_(1 / steps).add_(0.5 - lowest / steps).to(torch.int16).to(torch.uint8), steps, lowest
        self._last = (states, result) if self.readers > 1 else None
        return result


class Quantized(nn.Module):
    def __init__(self, layer: nn.Linear, quantizer: Quantizer) -> None:
        super().__init__()
        self._quantizer = quantizer
        whole, self._scales, self._sums, self._bias = quantizer.weights_of(layer, weight_levels())
        self._weight = torch.ops.onednn.qlinear_prepack(whole, [USUAL_ROWS, whole.shape[1]])
        self._zeros = torch.zeros(len(whole), dtype=torch.long)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        rows, steps, lowest = self._quantizer(states)
        products = torch.ops.onednn.qlinear_pointwise(
            rows, 1.0, 0, self._weight, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        outputs = torch.addcmul(self._bias, products, steps, out=products).addcmul_(lowest, self._sums)
        return outputs.unflatten(0, states.shape[:-1])


@torch.no_grad()
def quantize(
    blocks: list[nn.Module],
    run_sample: Callable[[], object],
    kind: Callable[[nn.Linear, Quantizer], nn.Module] = Quantized,
) -> None:
    """Replace the linear layers of `blocks` with those of `kind`. `run_sample` passes some text through them."""
    layers = {
        child: (parent, name)
        for x in blocks
        for parent in x.modules()
        for name, child in parent.named_children()
        if isinstance(child, nn.Linear)
    }
    inputs: dict[nn.Linear, torch.Tensor] = {}
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda own, given: inputs.update({own: given[0]})))
        run_sample()
    readers = defaultdict(list)
    for layer, states in inputs.items():
        readers[id(states)].append(layer)
    for group in readers.values():
        quantizer = Quantizer(inputs[group[0]], group)
        for layer in group:
            setattr(*layers[layer], kind(layer, quantizer))
