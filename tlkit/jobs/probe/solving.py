"""Solving a linear head on stored features."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tlkit.data.text.windows import Window
from tlkit.features.probes.linear_fit import Block, Fit, Loss, Rows, fit_linear, minimise
from tlkit.features.probes.probe import MIX_GAIN, StoreNetwork

NUMBERS_TO_MIX_BY = 2**25
MIX_TOLERANCE = 1e-4

Part = tuple[np.ndarray, list[int], np.ndarray]  # rows of the store, how many of them each example has, and targets


def in_parts(windows: Iterable[Window], rows: int, *, pooled: bool) -> list[Part]:
    """Gather examples into parts of about so many rows, with a row of targets for each output."""
    parts, waiting, size = [], list[Any](), 0

    def close() -> None:
        targets = np.concatenate([x.targets for x in waiting])
        ids = np.concatenate([x.ids for x in waiting])
        targets = targets.astype(np.float32 if targets.dtype.kind == "f" else np.int64)
        parts.append((ids, [len(x.ids) for x in waiting], targets.reshape(len(waiting) if pooled else len(ids), -1)))

    for window in windows:
        waiting.append(window)
        if (size := size + len(window.ids)) >= rows:
            close()
            waiting, size = [], 0
    if waiting:
        close()
    return parts


def _blocks(network: StoreNetwork, parts: list[Part], read: Callable[..., torch.Tensor]) -> Iterator[Block]:
    device = network.model.mean.device
    for ids, lengths, targets in parts:
        with torch.no_grad():
            block = read(network.states(ids).to(device), lengths), torch.from_numpy(targets).to(device)
        yield block


def solve_head(
    networks: list[StoreNetwork], parts: list[list[Part]], loss: Loss, merit: Callable[[], float], folder: Path
) -> Fit:
    """Fit the head of the networks, which with `parts` are for train and for dev. `merit` rates it as it is."""
    head = networks[0].model

    def take(fit: Fit) -> None:
        head.output.weight.data[:], head.output.bias.data[:] = fit.weight.T, fit.bias

    def rated(fit: Fit) -> float:
        take(fit)
        return merit()

    def fitted(chosen: list[list[Part]], *, exact: bool) -> Fit:
        with ExitStack() as cleanup:
            train, dev = (Rows(_blocks(*x, head.inputs), folder, cleanup) for x in zip(networks, chosen, strict=True))
            return fit_linear(train, dev, head.design.outputs, loss, merit=rated if exact else None, exact=exact)

    if head.mix is not None:
        every = [-(-sum(len(x[0]) for x in own) * head.mean.numel() // NUMBERS_TO_MIX_BY) or 1 for own in parts]
        sample = [own[::step] for own, step in zip(parts, every, strict=True)]
        _fit_mix(networks[0], sample[0], loss, fitted(sample, exact=False))
    take(fit := fitted(parts, exact=True))
    return fit


def _fit_mix(network: StoreNetwork, parts: list[Part], loss: Loss, fit: Fit) -> None:
    """Learn the layers' shares together with the weights. This is not convex, so it starts from equal shares."""
    head, layers = network.model, len(network.model.mean)

    def read(states: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        rows = head.standardised(states)
        return torch.stack([part.mean(0) for part in rows.split(lengths)]) if head.design.pool else rows

    blocks = list(_blocks(network, parts, read))
    scale = sum(len(rows) for rows, _ in blocks) ** -0.5

    def objective(step: torch.Tensor) -> tuple[float, torch.Tensor]:
        step = step.detach().requires_grad_()
        shares, weight = (
            (MIX_GAIN * scale * step[:layers]).softmax(0),
            fit.weight + scale * step[layers:].view_as(fit.weight),
        )
        total = sum(loss(shares @ x @ weight + fit.bias, y.flatten()).sum() for x, y in blocks)
        total = total + fit.penalty / 2 * weight.square().sum()
        return total.item(), torch.autograd.grad(total, step)[0]

    with torch.enable_grad():
        step = minimise(objective, fit.bias.new_zeros(layers + fit.weight.numel()), MIX_TOLERANCE)
    head.mix.data[:] = scale * step[:layers]
