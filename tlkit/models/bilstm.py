"""A bidirectional LSTM over sentences that lie end to end."""

from itertools import accumulate
from typing import Any

import torch
from torch import nn
from torch.nn.utils import rnn

from tlkit.models.fast.dropout import Dropout
from tlkit.models.fast.linear import linear


class BiLstm(nn.Module):
    """Maps (rows, inputs) to (rows, width), with dropout between its layers."""

    def __init__(self, inputs: int, width: int, dropout: float, layers: int = 2) -> None:
        super().__init__()
        sizes = [inputs, *[width] * (layers - 1)]
        self.layers = nn.ModuleList(nn.LSTM(size, width // 2, bidirectional=True) for size in sizes)
        self.dropout = Dropout(dropout)

    def forward(self, rows: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        run = _on_cpu if rows.device.type == "cpu" else _stock
        for at, layer in enumerate(self.layers):
            rows = run(layer, self.dropout(rows) if at else rows, lengths)
        return rows


def _stock(layer: Any, rows: torch.Tensor, lengths: list[int]) -> torch.Tensor:
    with torch.autocast(rows.device.type, enabled=False):  # cuDNN would take fp16, whatever was asked for
        packed = layer(rnn.pack_sequence(list(rows.float().split(lengths)), enforce_sorted=False))[0]
    return torch.cat(rnn.unpack_sequence(packed))


def _on_cpu(layer: Any, rows: torch.Tensor, lengths: list[int]) -> torch.Tensor:
    """PyTorch's own makes a gradient of the whole matrix at each step, and is several times slower to train."""
    numbers = torch.arange(len(rows)).split(lengths)
    packed = rnn.pack_sequence([torch.stack([x, x.flip(0)], dim=1) for x in numbers], enforce_sorted=False)
    orders, ways = packed.data.T.contiguous(), layer.all_weights
    pairs = zip(ways, orders, strict=True)
    gates = torch.stack([linear(rows.index_select(0, order), w, a + b) for (w, _, a, b), order in pairs])
    recurrent = torch.stack([way[1].to(gates.dtype) for way in ways])
    hidden = _Recurrence.apply(gates, recurrent, packed.batch_sizes.tolist())
    return torch.cat([x.index_select(0, order.argsort()) for x, order in zip(hidden, orders, strict=True)], dim=1)


class _Recurrence(torch.autograd.Function):
    """Both directions at once. Tensors are (2, rows, ...), with the `sizes[t]` rows of step t after those of t - 1."""

    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor, sizes: list[int]) -> torch.Tensor:
        gates = inputs.to(torch.float32, copy=True).unflatten(2, (4, -1))  # input, forget, candidate, output
        cells, hidden = torch.empty_like(gates[:, :, 0]), torch.empty_like(gates[:, :, 0], dtype=inputs.dtype)
        transposed, context.steps = weight.mT.contiguous(), _steps(sizes)
        for now, before in context.steps:
            step = gates[:, now]
            if before:
                step += (hidden[:, before] @ transposed).view_as(step)
            step[:, :, :2].sigmoid_()
            cell = torch.mul(step[:, :, 0], step[:, :, 2].tanh_(), out=cells[:, now])
            if before:
                cell.addcmul_(step[:, :, 1], cells[:, before])
            torch.mul(step[:, :, 3].sigmoid_(), cell.tanh(), out=hidden[:, now])
        context.save_for_backward(gates, cells, hidden, weight)
        return hidden

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        gates, cells, hidden, weight = context.saved_tensors
        of_hidden, of_cells = gradient.to(torch.float32, copy=True), torch.zeros_like(cells)
        of_gates, earlier = torch.zeros_like(gates, dtype=hidden.dtype), torch.zeros_like(hidden)
        sigmoid, tanh = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
        for now, before in reversed(context.steps):
            admit, forget, candidate, output = gates[:, now].unbind(2)
            step, squashed = of_gates[:, now], cells[:, now].tanh()
            of_cell = tanh(of_hidden[:, now] * output, squashed).add_(of_cells[:, now])
            step[:, :, 0] = sigmoid(of_cell * candidate, admit)
            step[:, :, 2] = tanh(of_cell * admit, candidate)
            step[:, :, 3] = sigmoid(of_hidden[:, now] * squashed, output)
            if before:
                step[:, :, 1] = sigmoid(of_cell * cells[:, before], forget)
                of_cells[:, before] = of_cell * forget
                of_hidden[:, before] += step.flatten(2) @ weight
                earlier[:, now] = hidden[:, before]
        return of_gates.flatten(2), of_gates.flatten(2).mT @ earlier, None


def _steps(sizes: list[int]) -> list[tuple[slice, slice | None]]:
    """Return each step's rows, and those of the same sentences a step earlier."""
    starts = [0, *accumulate(sizes)]
    return [
        (slice(starts[at], starts[at + 1]), slice(starts[at - 1], starts[at - 1] + size) if at else None)
        for at, size in enumerate(sizes)
    ]
