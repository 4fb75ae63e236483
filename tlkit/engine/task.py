"""All that the engine knows of a task."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.text.windows import Window
from tlkit.engine.objectives import Objective

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch


class BaseTask:
    """Turns each example into windows, and their outputs back into one prediction."""

    activation: Literal["softmax", "sigmoid"] | None = "softmax"  # what `reduce` applies to the outputs
    objective: Objective = Objective()  # how the losses of a step's rows become one
    _joins: np.ndarray | None = None  # (outputs, labels) of 0 and 1, where some probabilities of a softmax are summed

    def gather(self, examples: Iterable[Example]) -> Iterable[Example]:
        """Join examples that share windows. For one with `parts`, `decode` gives a list: a prediction for each."""
        return examples

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """Return the windows of each example, which may be none. For training they carry targets."""
        raise NotImplementedError

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        """Return a training window as one epoch sees it. `key` is the only source of randomness."""
        return window

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return one loss for each target. The engine sums them, each times its weight."""
        raise NotImplementedError

    def run(self, network: Any, batch: Batch) -> torch.Tensor:
        """Return a batch's outputs in inference, which may take more than one forward pass."""
        return network(batch)

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Return what `decode` needs of a batch's outputs, made small while it is still on the device."""
        outputs = outputs.float()
        if self.activation != "softmax":
            return outputs.sigmoid() if self.activation else outputs
        return outputs.softmax(-1) if self._joins is None else outputs.softmax(-1) @ outputs.new_tensor(self._joins)

    def _reduce_array(self, outputs: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        if type(self).reduce is not BaseTask.reduce:
            import torch

            from tlkit.models.batch import Batch

            lengths = [len(window.ids) for window in windows]
            return self.reduce(torch.from_numpy(outputs), Batch({}, lengths, max(lengths, default=0))).numpy()
        if self.activation == "softmax":
            powers = np.exp(outputs - outputs.max(-1, keepdims=True))
            return (powers if self._joins is None else powers @ self._joins) / powers.sum(-1, keepdims=True)
        return np.exp(-np.logaddexp(0, -outputs)) if self.activation else outputs

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        """Return an example's prediction from what `reduce` gave for each of its windows."""
        raise NotImplementedError


def reduced(task: BaseTask, outputs: np.ndarray, windows: Sequence[Window] = ()) -> np.ndarray:
    """Do as `reduce` does, for an export or a probe. Only a task with its own `reduce` needs PyTorch here."""
    return task._reduce_array(outputs, windows)


class SideBySide(BaseTask):
    """Runs each of `members` through a network of its own, on the same examples, and joins their arrays."""

    def __init__(self, members: Sequence[BaseTask]) -> None:
        self.members = members

    def gather(self, examples: Iterable[Example]) -> Iterable[Example]:
        return self.members[0].gather(examples)

    def join(self, example: Example, decoded: Sequence[Any]) -> Any:
        """Return one prediction from what each member decoded."""
        return list(map(_joined, zip(*decoded, strict=True))) if example.parts else _joined(decoded)


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)
