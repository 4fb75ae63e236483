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
BLOCK = 2**17  # numbers
USUAL_ROWS = 512  # that oneDNN lays the weights out for
SMOOTHING = 0.35  # the share of a column's size that is moved into the weights; at 0.5, 7-bit weights lose too much


@cache
def weight_levels() -> int:
    """Without VNNI, two products are summed in 16 bits, which weights of more than 7 bits would overflow."""
    weight, rows = torch.full((64, 64), 127, dtype=torch.int8), torch.full((64, 64), LEVELS, dtype=torch.uint8)
    products = _products(rows, torch.ops.onednn.qlinear_prepack(weight, [USUAL_ROWS, 64]), torch.ones(64))
    return 127 if (products == 64 * 127 * LEVELS).all() else 63


def batch_tokens() -> int:
    """Return the tokens in a pass, which are few so that its temporaries stay in the cache.

    Without VNNI, oneDNN divides a product of under 1,000 rows so badly that two threads can be slower than one.
    """
    return USUAL_ROWS if weight_levels() == 127 else 3 * USUAL_ROWS


def _products(rows: torch.Tensor, weight: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    return torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, weight, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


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


def _rows(matrix: torch.Tensor) -> int:
    return max(1, BLOCK // matrix.shape[1])


def _blocks(matrix: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Temporaries of a whole matrix's size would leave hundreds of megabytes of holes between the results."""
    return matrix.detach().split(_rows(matrix))


class Quantizer:
    """Turns states into bytes. Layers that read the same states, as query, key and value do, share one."""

    def __init__(self, sample: torch.Tensor, layers: list[nn.Linear]) -> None:
        sample, blocks = sample.flatten(0, -2), [x for layer in layers for x in _blocks(layer.weight)]
        self.readers, self.centres = len(layers), sample.mean(0)
        sizes = (sample - self.centres).square_().mean(0).sqrt()
        reaches = (torch.stack([x.square().sum(0) for x in blocks]).sum(0) / sum(map(len, blocks))).sqrt()
        sizes, reaches = (x.clamp(min=x.median().item() + 1e-12) for x in (sizes, reaches))
        self.spreads = sizes**SMOOTHING / reaches ** (1 - SMOOTHING)
        self.factors, self.shifts = 1 / self.spreads, -self.centres / self.spreads
        self._last: tuple[torch.Tensor, tuple[torch.Tensor, ...]] | None = None

    def weights_of(self, layer: nn.Linear, levels: int) -> tuple[torch.Tensor, ...]:
        """Return a layer's matrix in bytes, and for each output its scale, the sum of its weights and its bias."""
        weight = layer.weight.detach()
        whole, scales, sums = torch.empty_like(weight, dtype=torch.int8), *torch.empty(2, len(weight))
        for block, *results in zip(
            _blocks(weight), *(x.split(_rows(weight)) for x in (whole, scales, sums)), strict=True
        ):
            numbers, own = whole_rows(block * self.spreads, levels)
            for result, part in zip(results, (numbers, own, numbers.sum(1, dtype=torch.int32) * own), strict=True):
                result.copy_(part)
        bias = weight @ self.centres + (0 if layer.bias is None else layer.bias.detach())
        return whole, scales, sums, bias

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

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        rows, steps, lowest = self._quantizer(states)
        products = _products(rows, self._weight, self._scales)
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
        sample, *_ = map(inputs.pop, group)
        quantizer = Quantizer(sample, group)
        for layer in group:
            setattr(*layers[layer], kind(layer, quantizer))
