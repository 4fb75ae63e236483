"""Training only the rows of the token embeddings that the data has used so far.

Until a row is used, its gradient and AdamW's moments are zero, and a step only shrinks it by the weight decay. So the
decay of those rows is kept as one number, and the result is that of training the whole table.
"""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from tlkit.models.fast import linear
from tlkit.models.fast.network import PackedNetwork
from tlkit.models.network import Network
from tlkit.models.static import StaticNetwork

IDS, DECAY = "ids/", "decay/"  # Before a table's name, these name the rows that are stored, and the others' factor.
MOMENTS = ("exp_avg", "exp_avg_sq")

Tensors = dict[str, torch.Tensor]


def untied_embedding(network: Network) -> Any:
    """Return the model's token embeddings, if they are trained and nothing else reads their matrix."""
    model = network.model
    if type(network) not in (Network, PackedNetwork, StaticNetwork) or getattr(model.config, "auto_map", None):
        return None
    layer = model.base_model.get_input_embeddings()
    if type(layer) not in (nn.Embedding, linear.Embedding) or not layer.weight.requires_grad:
        return None
    return layer if sum(x is layer.weight for _, x in model.named_parameters(remove_duplicate=False)) == 1 else None


class TouchedRows:
    """Stands in for an embedding layer, whose own matrix stays as it started until `settle`."""

    def __init__(self, layer: nn.Embedding, name: str) -> None:
        self._layer, self.table, self.name = layer, cast(nn.Parameter, layer.weight), name
        # Each has room for all rows, and the system gives it memory only for those that are written.
        self._room = {kind: torch.empty_like(self.table) for kind in ("weight", "gradient", *MOMENTS)}
        self.rows = nn.Parameter(self._room["weight"][:0])
        self.state = {"step": torch.zeros(())}  # AdamW's
        self._ids, self._decay = torch.zeros(0, dtype=torch.long), 1.0
        self._slots = torch.full((len(self.table),), -1)
        self._admit(self._ids)
        vars(layer)["forward"] = self._look_up

    @torch.no_grad()
    def _admit(self, new: torch.Tensor) -> None:
        start, self._ids = len(self._ids), torch.cat([self._ids, new])
        end, is_trained = len(self._ids), self.rows.grad is not None
        self._slots[new] = torch.arange(start, end)
        for kind, room in self._room.items():
            room[start:end] = self.table[new] * self._decay if kind == "weight" else 0
        self.rows.grad, self.rows.data = None, self._room["weight"][:end]
        self.state |= {kind: self._room[kind][:end] for kind in MOMENTS}
        if is_trained:
            self.attach_gradient()

    def attach_gradient(self) -> None:
        self.rows.grad = self._room["gradient"][: len(self.rows)]

    def _look_up(self, ids: torch.Tensor) -> torch.Tensor:
        is_new = self._slots[ids] < 0
        if not (self._layer.training and self.rows.requires_grad):
            vectors = self.table.detach()[ids] * self._decay
            vectors[~is_new] = self.rows.detach()[self._slots[ids[~is_new]]]
            return vectors
        if is_new.any():
            self._admit(ids[is_new].unique())
        padding = self._layer.padding_idx
        return linear.look_up(self._slots[ids], self.rows, None if padding is None else int(self._slots[padding]))

    def note_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.rows.grad is not None:
            group = next(x for x in optimizer.param_groups if any(tensor is self.rows for tensor in x["params"]))
            self._decay *= 1 - group["lr"] * group["weight_decay"]

    def stored(self) -> Tensors:
        decay = torch.tensor(self._decay, dtype=torch.float64)
        return {self.name: self.rows, IDS + self.name: self._ids, DECAY + self.name: decay}

    @torch.no_grad()
    def restore(self, tensors: Tensors) -> None:
        """Take what `stored` gave, or a whole table, out of `tensors`."""
        self._ids, self._decay = self._ids[:0], float(tensors.pop(DECAY + self.name, 1.0))
        self._slots.fill_(-1)
        self._admit(tensors.pop(IDS + self.name, torch.arange(len(self.table))))
        self.rows.copy_(tensors.pop(self.name))

    @torch.no_grad()
    def settle(self) -> None:
        """Write the result into the layer's own matrix, and step aside."""
        # NumPy asks for huge pages. Changing the mapped file's pages one by one takes seconds for a large vocabulary.
        settled = torch.from_numpy(np.empty(self.table.shape, np.float32))
        self.table.data = torch.mul(self.table, self._decay, out=settled).index_copy_(0, self._ids, self.rows)
        del vars(self._layer)["forward"]
        self._room.clear()


def as_whole_tables(
    tensors: Iterable[tuple[str, torch.Tensor]], rows: Tensors, start: dict[str, nn.Parameter]
) -> Iterator[tuple[str, torch.Tensor]]:
    """Fill in a checkpoint's weights or moments for a job that trains whole tables.

    `rows` has the checkpoint's ids and decays, and `start` the weights that the run started from.
    """
    for key, tensor in tensors:
        kind, _, name = key.rpartition("/")
        if IDS + name in rows and kind in ("", *MOMENTS):
            table = start[name].detach().cpu()
            whole = torch.zeros_like(table) if kind else table * float(rows[DECAY + name])
            yield key, whole.index_copy_(0, rows[IDS + name], tensor)
        elif key not in rows:
            yield key, tensor
