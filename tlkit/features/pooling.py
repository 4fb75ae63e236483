"""One vector from the several of a word or a sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tlkit.data.text.windows import Window

if TYPE_CHECKING:
    import torch


def pool_groups(rows: torch.Tensor, groups: torch.Tensor, how: str) -> torch.Tensor:
    """Return the mean or max of each run of `groups[i]` rows."""
    import torch

    if len(groups) == len(rows):
        return rows
    everything = torch.arange(len(rows), device=rows.device)
    return torch.nn.functional.embedding_bag(everything, rows, groups.cumsum(0) - groups, mode=how)


def pool_array(rows: np.ndarray, groups: np.ndarray, how: str) -> np.ndarray:
    """Do as `pool_groups` does, without PyTorch."""
    starts = groups.cumsum() - groups
    if how == "max":
        return np.maximum.reduceat(rows, starts)
    return np.add.reduceat(rows, starts) / groups[:, None].astype(np.float32)


def merge_windows(windows: list[Window], outputs: list[np.ndarray], how: str) -> np.ndarray:
    """Join the windows' pooled rows. A slot that several windows share is pooled again, as if in one."""
    rows = np.concatenate(outputs)
    if len(windows) == 1:
        return rows
    slots = np.concatenate([window.slots for window in windows if window.slots is not None])
    counts = np.concatenate([window.groups for window in windows if window.groups is not None])
    if (np.diff(slots) < 0).any():  # spans may overlap
        order = np.argsort(slots, kind="stable")
        rows, slots, counts = rows[order], slots[order], counts[order]
    starts = np.flatnonzero(np.diff(slots, prepend=-1))
    if len(starts) == len(rows):
        return rows
    if how == "max":
        return np.maximum.reduceat(rows, starts)
    weights = counts.astype(np.float32)[:, None]
    return np.add.reduceat(rows * weights, starts) / np.add.reduceat(weights, starts)
