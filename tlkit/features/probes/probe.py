"""A small head on frozen features, and the network that trains it from a feature store."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError, first_line
from tlkit.features.pooling import pool_groups
from tlkit.features.probes.design import MIX_GAIN, WEIGHTS, Design
from tlkit.models.batch import Batch, as_batch, task_arrays
from tlkit.models.bilstm import BiLstm
from tlkit.models.fast.dropout import Dropout
from tlkit.models.files.hub import opening
from tlkit.models.network import Network
from tlkit.models.pretrained import PretrainedModel

ROWS_TO_STANDARDISE_BY = 8192


class ProbeHead(nn.Module):
    """Features are standardised first, so that layers of any scale get the same chance at one learning rate."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, self.base_model = design, nn.Identity()  # the engine asks each model for its encoder
        apart = 1 if design.how == "sum" else len(design.layers)
        self.register_buffer("mean", torch.zeros(apart, design.width))
        self.register_buffer("spread", torch.ones(apart, design.width))
        self.mix = nn.Parameter(torch.zeros(apart)) if design.how == "weighted" else None
        self.gain = nn.Parameter(torch.ones(1)) if design.how == "weighted" else None
        width = design.width * (apart if design.how == "concat" else 1)
        self.dropout = Dropout(design.dropout)
        self.lstm = BiLstm(width, design.hidden_size, design.dropout) if design.head == "bilstm" else None
        self.output = nn.Linear(design.hidden_size if self.lstm else width, design.outputs)
        if not self.lstm:
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)

    @property
    def shares(self) -> torch.Tensor | None:
        """ELMo's weights of the layers, which add up to 1."""
        return None if self.mix is None else (MIX_GAIN * self.mix).softmax(0)

    def _summed(self, states: torch.Tensor) -> torch.Tensor:
        return states.float().sum(1, keepdim=True) if self.design.how == "sum" else states.float()

    def standardise_by(self, states: torch.Tensor) -> None:
        spread, self.mean[:] = torch.std_mean(self._summed(states), 0, correction=0)
        # A number that hardly varies in training must not blow up on other text.
        usual = spread.mean(1, keepdim=True)
        self.spread[:] = spread.clamp(min=0.01 * usual).where(usual > 1e-5, 1.0)

    def standardised(self, states: torch.Tensor) -> torch.Tensor:
        return (self._summed(states) - self.mean).div_(self.spread)

    def mixed(self, states: torch.Tensor) -> torch.Tensor:
        """Return one vector for each row of (rows, layers, width)."""
        rows = self.standardised(states)
        return rows.flatten(1) if self.mix is None else (self.gain * self.shares) @ rows  # type: ignore[operator]

    def forward(self, states: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        """`states` is (rows, layers, width), in runs of `lengths` rows."""
        rows = self.inputs(states, lengths)
        with torch.autocast(states.device.type, enabled=False):
            return self.output(rows)

    def inputs(self, states: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        """Return what the output layer reads. Only an LSTM in training leaves fp32."""
        device, half = states.device.type, self.training and torch.is_autocast_enabled(states.device.type)
        with torch.autocast(device, enabled=False):
            rows = self.dropout(self.mixed(states))
            if self.lstm:
                with torch.autocast(device, enabled=half):
                    rows = self.lstm(rows, lengths)
                rows = self.dropout(rows.float())
            if self.design.pool:
                sizes = torch.tensor(lengths, device=rows.device)
                rows = pool_groups(rows, sizes, "max" if self.design.pool == "max" else "mean")
            return rows

    @torch.no_grad()
    def logits(self, states: np.ndarray, lengths: list[int]) -> np.ndarray:
        return self(torch.from_numpy(states).to(self.mean.device), lengths).cpu().numpy()

    def save(self, path: Path) -> None:
        save_file({name: tensor.detach().cpu().clone() for name, tensor in self.state_dict().items()}, path)

    @classmethod
    def load(cls, path: Path, design: dict[str, Any]) -> "ProbeHead":
        with torch.random.fork_rng([]):
            head = cls(Design(**design))
        try:
            head.load_state_dict(load_file(path))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise TlkitError(f"Can't open the probe's head, {path}: {first_line(error)}") from error
        return head.eval()

    @classmethod
    def of(cls, run: PretrainedModel) -> "ProbeHead":
        """Open the head of a folder that `probe` wrote."""
        with opening(run.name):
            path = run.file(WEIGHTS) or Path(run.name, WEIGHTS)
        return cls.load(path, run.record.probe)

    def record(self) -> dict[str, Any]:
        return asdict(self.design)


class StoreNetwork(Network):
    """A window's `ids` are rows of `features`, which is (rows, layers, width). The head reads the layers `columns`."""

    def __init__(self, head: ProbeHead, features: np.ndarray, columns: list[int], device: torch.device) -> None:
        nn.Module.__init__(self)
        self.model, self.features, self._columns = head.to(device), np.asarray(features), np.array(columns)
        self.pads = False

    def states(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.features[rows[:, None], self._columns])

    def standardise(self) -> None:
        rows = np.random.default_rng(0).choice(
            len(self.features), min(len(self.features), ROWS_TO_STANDARDISE_BY), False
        )
        self.model.standardise_by(self.states(np.sort(rows)).to(self.model.mean.device))

    def collate(self, windows: Sequence[Window]) -> Batch:
        lengths = [len(window.ids) for window in windows]
        batch = as_batch(task_arrays(windows, [0] * len(windows)), lengths, max(lengths))
        batch.tensors["states"] = self.states(np.concatenate([window.ids for window in windows]))
        return batch

    def forward(self, batch: Batch) -> torch.Tensor:
        return self.model(batch["states"], batch.lengths)
