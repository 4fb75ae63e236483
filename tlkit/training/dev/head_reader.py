"""What a classifier's output layer reads of some windows, and their texts' vectors, each worked out once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tlkit.data.text.windows import Window
from tlkit.engine.memory import is_out_of_memory, release_memory
from tlkit.engine.proof import prove
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError
from tlkit.models.heads.output import output_layer
from tlkit.models.network import Network

Known = dict[bytes, tuple[torch.Tensor, Any]]  # for a window's tokens, the layer's input and any vector


def _key(window: Window) -> bytes:
    return window.ids.astype(np.int32).tobytes()


class HeadReader:
    """It remembers what it has read, so it is for weights below the output layer that no longer change."""

    def __init__(self, network: Network, runtime: Runtime, *, keeps_vectors: bool, known: Known | None = None) -> None:
        """`known` is shared with the readers of other networks that have the same weights."""
        self._network, self._runtime, self._keeps_vectors = network, runtime, keeps_vectors
        self._remembers, self._known = keeps_vectors or known is not None, {} if known is None else known

    @torch.no_grad()
    def _read(self, windows: Sequence[Window]) -> tuple[torch.Tensor, torch.Tensor | None]:
        runtime, parts, start, longest = self._runtime, [], 0, 0
        prove(self._network.eval(), windows, runtime)
        # A GPU takes a quarter of a usual pass, as the states of all layers may be kept.
        most = runtime.batch_tokens // (1 if runtime.device_type == "cpu" else 4)
        for at, window in enumerate(windows):
            if (longest := max(longest, len(window.ids))) * (at + 1 - start) > most and at > start:
                parts += self._in_halves(windows[start:at])
                start, longest = at, len(window.ids)
        parts += self._in_halves(windows[start:])
        inputs, vectors = zip(*parts, strict=True)
        return torch.cat(inputs), torch.cat(vectors) if self._keeps_vectors else None

    def _in_halves(self, windows: Sequence[Window]) -> list[tuple[torch.Tensor, Any]]:
        """Take one pass, or several if it does not fit in memory."""
        try:
            return [self._pass(windows)]
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        if (half := len(windows) // 2) == 0:
            raise TlkitError(f"Out of memory on one window of {len(windows[0].ids)} tokens. Lower --max-length.")
        release_memory()
        return self._in_halves(windows[:half]) + self._in_halves(windows[half:])

    def _pass(self, windows: Sequence[Window]) -> tuple[torch.Tensor, Any]:
        network, inputs = self._network, list[torch.Tensor]()
        batch, layer = network.collate(windows).to(self._runtime.device), output_layer(network.model)
        with layer.register_forward_pre_hook(lambda _, given: inputs.append(given[0])), self._runtime.autocast():
            _, vectors = network.with_vectors(batch) if self._keeps_vectors else (network(batch), None)
        rows, positions = inputs[-1].flatten(0, -2), batch["positions"]
        # On the padded path, a tagger's layer reads every token.
        return rows[positions] if len(rows) > len(positions) else rows, vectors

    def _remembered(self, windows: Sequence[Window], part: int) -> torch.Tensor:
        new = {key: window for window in windows if (key := _key(window)) not in self._known}
        if keys := sorted(new, key=len):
            inputs, vectors = self._read([new[key] for key in keys])
            beside = [None] * len(keys) if vectors is None else vectors
            self._known.update(zip(keys, zip(inputs, beside, strict=True), strict=True))
        return torch.stack([self._known[_key(window)][part] for window in windows])

    def inputs(self, windows: Sequence[Window]) -> torch.Tensor:
        return self._remembered(windows, 0) if self._remembers else self._read(windows)[0]

    def vectors(self, windows: Sequence[Window]) -> np.ndarray:
        return self._remembered(windows, 1).cpu().numpy()
