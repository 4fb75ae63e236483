"""Which windows make an optimizer step, which process gets them, and which share a forward pass."""

from collections.abc import Iterator, Sequence

import numpy as np

# One more forward pass costs about as much as this many tokens of padding.
PASS_COST = {"cpu": 64, "cuda": 4096, "mps": 512}


def epoch_steps(count: int, batch_size: int, seed: int, epoch: int) -> Iterator[list[int]]:
    """Divide an epoch into random steps.

    They depend on nothing about how the job runs, so neither does the gradient.
    """
    order = np.random.default_rng([seed, epoch]).permutation(count)
    return (order[start : start + batch_size].tolist() for start in range(0, count, batch_size))


def passes(
    lengths: Sequence[int], *, max_tokens: int, max_windows: int | None, pass_cost: int | None
) -> list[list[int]]:
    """Return indices in groups of similar length, longest first. `pass_cost` is None where nothing is padded."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    groups: list[list[int]] = []
    tokens = 0
    for rank, index in enumerate(order):
        if groups:
            group = groups[-1]
            size = lengths[index] if pass_cost is None else lengths[group[0]]
            room = min(len(order) - rank, (max_tokens - tokens) // size)
            wasteful = pass_cost is not None and (size - lengths[index]) * room > 2 * pass_cost
            if room > 0 and len(group) != max_windows and not wasteful:
                group.append(index)
                tokens += size
                continue
        groups.append([index])
        tokens = lengths[index]
    return groups


def shares(lengths: Sequence[int], processes: int) -> list[list[int]]:
    """Return indices for each process, with about equal tokens: the longest window goes to the one that has fewest."""
    dealt: list[list[int]] = [[] for _ in range(processes)]
    tokens = [0] * processes
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        idlest = tokens.index(min(tokens))
        dealt[idlest].append(index)
        tokens[idlest] += lengths[index]
    return dealt
