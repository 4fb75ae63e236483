"""Sampling that gives a text the same outputs in any batch and any process."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers


def sampler(
    keys: Sequence[Sequence[int]], temperature: float | None, top_k: int | None, top_p: float | None
) -> list[object]:
    """Return logits processors under which greedy decoding samples. Each row's key is its only source of randomness."""
    steps = [
        *([transformers.TemperatureLogitsWarper(temperature)] if temperature else []),
        *([transformers.TopKLogitsWarper(top_k)] if top_k else []),
        *([transformers.TopPLogitsWarper(top_p)] if top_p else []),
    ]
    return transformers.LogitsProcessorList([*steps, _Draw(keys)])


class _Draw:
    """Leaves one token of each row possible. `generate` itself would draw all rows from one generator."""

    def __init__(self, keys: Sequence[Sequence[int]]) -> None:
        self._randoms = [np.random.default_rng(key) for key in keys]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        below = scores.float().softmax(-1).cumsum(-1)
        shares = torch.tensor([[1 - random.random()] for random in self._randoms], device=scores.device)
        chosen = torch.searchsorted(below, shares * below[:, -1:])
        return torch.full_like(scores, -torch.inf).scatter(1, chosen, 0.0)
