"""What a stored probe is, and its head in NumPy for an export, which runs without PyTorch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from tlkit.errors import TlkitError, first_line

WEIGHTS = "probe.safetensors"
ENCODER_FOLDER = "encoder-{}"  # below a run's or an export's, for the second model and each after it
MIX_GAIN = 10  # Adam moves a weight by about the rate in a step, which would leave the layers' shares nearly equal


@dataclass(frozen=True)
class Design:
    """All that rebuilds a head. It is stored under `probe` in tlkit.json."""

    how: str
    layers: list[int]
    width: int  # of a layer
    outputs: int
    head: str
    hidden_size: int
    dropout: float
    pool: str | None  # how the rows of a text make one; None gives an output for each row
    dtype: str  # that the features were stored in


class ArrayHead:
    """Gives the logits that `ProbeHead` gives."""

    def __init__(self, path: Path, design: Design) -> None:
        try:
            self.design, self._weights = design, load_file(path)
        except (OSError, SafetensorError) as error:
            raise TlkitError(f"Can't open the probe's head, {path}: {first_line(error)}") from error

    def logits(self, states: np.ndarray, lengths: list[int]) -> np.ndarray:
        """`states` is (rows, layers, width), in runs of `lengths` rows."""
        weights, design, states = self._weights, self.design, states.astype(np.float32)
        rows = ((states.sum(1, keepdims=True) if design.how == "sum" else states) - weights["mean"]) / weights["spread"]
        if design.how == "weighted":
            shares = np.exp(MIX_GAIN * (weights["mix"] - weights["mix"].max()))
            rows = (weights["gain"] * shares / shares.sum()) @ rows
        runs = np.split(rows.reshape(len(rows), -1), np.cumsum(lengths)[:-1])
        for layer in sorted({name.rpartition(".")[0] for name in weights if name.startswith("lstm.")}):
            runs = [np.hstack([self._lstm(x, layer, ""), self._lstm(x[::-1], layer, "_reverse")[::-1]]) for x in runs]
        if design.pool:
            runs = [(run.max if design.pool == "max" else run.mean)(0, keepdims=True) for run in runs]
        return np.concatenate(runs) @ weights["output.weight"].T + weights["output.bias"]

    def _lstm(self, rows: np.ndarray, layer: str, way: str) -> np.ndarray:
        reading, recurrent, *biases = (
            self._weights[f"{layer}.{name}_l0{way}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        states, cell = np.zeros((len(rows) + 1, recurrent.shape[1]), np.float32), np.float32(0)
        for at, given in enumerate(np.ascontiguousarray(rows) @ reading.T + sum(biases)):
            gates = (given + recurrent @ states[at]).reshape(4, -1)
            admit, forget, _, output = (np.tanh(gates / 2) + 1) / 2
            cell = forget * cell + admit * np.tanh(gates[2])
            states[at + 1] = output * np.tanh(cell)
        return states[1:]
