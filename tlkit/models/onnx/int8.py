"""The arithmetic of `fast/int8.py`, in operators that any ONNX runtime has."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from tlkit.models.fast.int8 import LEVELS, Quantizer, quantize, whole_rows
from tlkit.models.stack import blocks

WEIGHT_LEVELS = 63  # The file may run on an x86 processor without VNNI, on which larger weights overflow.
LARGE_TABLE = 2048  # rows; smaller tables, such as that of positions, stay as they are


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear, quantizer: Quantizer) -> None:
        super().__init__()
        whole, *rest = quantizer.weights_of(layer, WEIGHT_LEVELS)
        self.whole = nn.Buffer(whole.T.contiguous())
        self.scales, self.sums, self.offsets = map(nn.Buffer, rest)
        self.factors, self.shifts = nn.Buffer(quantizer.factors), nn.Buffer(quantizer.shifts)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        rows = states * self.factors + self.shifts
        lowest = rows.amin(-1, keepdim=True)
        steps = ((rows.amax(-1, keepdim=True) - lowest) / LEVELS).clamp(min=1e-20)
        inputs: list[Any] = [(rows - lowest) / steps, torch.tensor(1.0), torch.tensor(0, dtype=torch.uint8)]
        whole = torch.onnx.ops.symbolic("QuantizeLinear", inputs, dtype=torch.uint8, shape=rows.shape)
        shape = [*rows.shape[:-1], len(self.scales)]
        products = torch.onnx.ops.symbolic("MatMulInteger", [whole, self.whole], dtype=torch.int32, shape=shape)
        return products.float() * self.scales * steps + (lowest * self.sums + self.offsets)


class _Embedding(nn.Module):
    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        whole, scales = whole_rows(table.weight.detach(), 127)
        self.whole, self.scales = nn.Buffer(whole), nn.Buffer(scales[:, None])

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return nn.functional.embedding(ids, self.whole).float() * nn.functional.embedding(ids, self.scales)


def to_int8(model: Any, run_sample: Callable[[], object]) -> None:
    """Replace a model's large matrices. After this it can be exported, and no longer runs in PyTorch."""
    quantize(blocks(model), run_sample, _Linear)
    table = model.base_model.get_input_embeddings()
    if type(table) is nn.Embedding and table.num_embeddings >= LARGE_TABLE:
        model.base_model.set_input_embeddings(_Embedding(table))
