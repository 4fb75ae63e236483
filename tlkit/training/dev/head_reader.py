"""What a classifier's output layer reads of some windows, and their texts' vectors, each worked out once."""

from collections.abc import Sequence

import numpy as np
import torch

from tlkit.data.text.windows import Window
from tlkit.engine.proof import prove
from tlkit.engine.runtime import Runtime
from tlkit.models.heads.output import output_layer
from tlkit.models.network import Network

WINDOWS_IN_A_PASS = 32  # on a CPU


def _key(window: Window) -> bytes:
    return window.ids.astype(np.int32).tobytes()


class HeadReader:
    """It remembers what it has read, so it is for weights below the output layer that no longer change."""

    def __init__(self, network: Network, runtime: Runtime, *, keeps_vectors: bool) -> None:
        self._network, self._runtime, self._keeps_vectors = network, runtime, keeps_vectors
        self._known: dict[bytes, tuple[torch.Tensor, torch.Tensor]] = {}

    @torch.no_grad()
    def _read(self, windows: Sequence[Window]) -> tuple[torch.Tensor, torch.Tensor | None]:
        network, inputs, vectors = self._network.eval(), list[torch.Tensor](), list[torch.Tensor]()
        layer, runtime, count = output_layer(network.model), self._runtime, WINDOWS_IN_A_PASS
        prove(network, windows, runtime)
        if runtime.device_type != "cpu":  # A quarter of a usual pass, as the states of all layers may be kept.
            count = max(1, runtime.batch_tokens // 4 // max(len(window.ids) for window in windows))
        with layer.register_forward_pre_hook(lambda _, given: inputs.append(given[0].flatten(0, -2))):
            for at in range(0, len(windows), count):
                batch = network.collate(windows[at : at + count]).to(runtime.device)
                with runtime.autocast():
                    vectors.append(network.with_vectors(batch)[1]) if self._keeps_vectors else network(batch)
                if len(inputs[-1]) > len(batch["positions"]):  # On the padded path, a tagger's layer reads every token.
                    inputs[-1] = inputs[-1][batch["positions"]]
        return torch.cat(inputs), torch.cat(vectors) if vectors else None

    def _remembered(self, windows: Sequence[Window], part: int) -> torch.Tensor:
        new = {key: window for window in windows if (key := _key(window)) not in self._known}
        if keys := sorted(new, key=len):
            inputs, vectors = self._read([new[key] for key in keys])
            assert vectors is not None
            self._known |= zip(keys, zip(inputs, vectors, strict=True), strict=True)
        return torch.stack([self._known[_key(window)][part] for window in windows])

    def inputs(self, windows: Sequence[Window]) -> torch.Tensor:
        return self._remembered(windows, 0) if self._keeps_vectors else self._read(windows)[0]

    def vectors(self, windows: Sequence[Window]) -> np.ndarray:
        return self._remembered(windows, 1).cpu().numpy()
