"""Scoring every span of a text from one row of outputs for each word.

For each type, a word says whether an entity starts at it, ends at it, and goes on to the next word. It also has a query
and a key, by which a start finds its own end among several. A span's logit is the sum of its start, its end, their
product and the log-probabilities of the links between them. So the head reads each word by itself, and a span
may cross from one window into the next.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

ROLES = ("start", "end", "link")
PAIR_WIDTH = 32  # numbers in a query, and in a key
PAIR_SCALE = PAIR_WIDTH**-0.5
# Queries and keys are rotated by these angles for each word (Su et al. 2021), so their product knows the span's length.
ANGLES = 1000.0 ** -np.linspace(0, 1, PAIR_WIDTH // 2)
LEAST_EDGE_LOGIT = -4.0  # Below this, a word is not tried as a start or an end.
PAIRS_AT_A_TIME, MOST_STARTS = 2**19, 128
ENDS_OF_A_START = 16  # Only its likeliest are kept, so that the candidates grow with the text and not with its square.

Entity = tuple[int, int, int]  # the first word, the word after the last, and the type's number


def output_names(types: Sequence[str]) -> list[str]:
    pairs = [f"{role}_{at}" for role in ("query", "key") for at in range(PAIR_WIDTH)]
    return [*(f"{role}-{name}" for role in ROLES for name in types), *pairs]


def word_targets(entities: Iterable[Entity], words: int, types: int, depth: int) -> np.ndarray:
    """Return a row for each word: how many words follow it in its text, and a code for each entity that holds it.

    A code has the entity's type, its words after this one, and whether it starts here. 0 is no entity.
    """
    targets, used = np.zeros((words, 1 + depth), np.int64), np.zeros(words, np.int64)
    targets[:, 0] = np.arange(words)[::-1]
    for first, after, kind in entities:
        inside = np.arange(first, after)
        used[inside] += 1
        targets[inside, used[inside]] = ((after - 1 - inside) * types + kind) * 2 + (inside == first) + 1
    return targets


def outermost(targets: np.ndarray, types: int) -> list[Entity]:
    """Return the whole entities of some `word_targets` that hold all others which share a word with them."""
    codes = targets[:, 1:] - 1
    rest, found, reached = np.where(codes >= 0, codes // 2 // types, -1), [], 0
    for first in np.flatnonzero((codes >= 0).any(1)).tolist():
        after = first + 1 + int(rest[first].max())
        ends = first + 1 + np.arange(len(rest[first:after])) + rest[first:after].max(1)
        if first >= reached and after <= len(targets) and ends.max() == after and (codes[first] % 2 == 1).all():
            found.append((first, after, int(codes[first, rest[first].argmax()] // 2 % types)))
        reached = max(reached, after)
    return found


def span_loss(outputs: torch.Tensor, targets: torch.Tensor, types: int, longest: int) -> torch.Tensor:
    """Return each word's binary cross-entropy: of its own outputs, and of the spans that start at it."""
    import torch
    from torch.nn import functional

    outputs, targets, words = outputs.float(), targets.view(len(outputs), -1), len(outputs)
    codes, is_entity = (targets[:, 1:] - 1).clamp(min=0), targets[:, 1:] > 0
    starts, kind, rest = is_entity & (codes % 2 == 1), codes // 2 % types, codes // 2 // types

    def marks(places: torch.Tensor, chosen: torch.Tensor, size: int) -> torch.Tensor:
        return outputs.new_zeros(words, size).scatter_add(1, places, chosen.float()).clamp(max=1)

    def following(rows: torch.Tensor) -> torch.Tensor:
        """Return (words, columns, longest), with the rows from each word on."""
        return functional.pad(rows, (0, 0, 0, longest - 1)).unfold(0, longest, 1)

    own = torch.cat([marks(kind, x, types) for x in (starts, is_entity & (rest == 0), rest > 0)], dim=1)
    whole = marks(kind * longest + rest.clamp(max=longest - 1), starts & (rest < longest), types * longest)
    start, end, link, query, key = outputs.split([types] * 3 + [PAIR_WIDTH] * 2, dim=1)
    steps = torch.arange(PAIR_WIDTH // 2, device=outputs.device) / (PAIR_WIDTH // 2 - 1)
    angles = torch.arange(words, device=outputs.device)[:, None] * float(ANGLES[-1]) ** steps
    cos, sin = angles.cos(), angles.sin()
    query, key = (
        torch.cat([a * cos - b * sin, a * sin + b * cos], 1) for a, b in (x.chunk(2, 1) for x in (query, key))
    )
    links = following(functional.logsigmoid(link))
    logits = start[..., None] + following(end) + links.cumsum(2) - links + PAIR_SCALE * query[:, None] @ following(key)
    fits = torch.arange(longest, device=outputs.device) <= targets[:, :1, None]
    of_spans = functional.binary_cross_entropy_with_logits(logits, whole.view_as(logits), reduction="none") * fits
    of_words = functional.binary_cross_entropy_with_logits(outputs[:, : 3 * types], own, reduction="none")
    return of_spans.sum((1, 2)) + of_words.sum(1)


def scored_spans(outputs: np.ndarray, types: int, longest: int, least: float) -> Iterator[tuple[float, Entity]]:
    """Yield the spans of up to `longest` words whose probability is at least `least`, each with it."""
    start, end, link, query, key = np.split(outputs, np.cumsum([types] * 3 + [PAIR_WIDTH]), axis=1)
    for kind in range(types):
        starts, ends = (np.flatnonzero(x[:, kind] > LEAST_EDGE_LOGIT) for x in (start, end))
        linked = np.concatenate([[0], -np.logaddexp(0, -link[:, kind].astype(float)).cumsum()])
        keys, step = _rotated(key[ends], ends), max(1, min(MOST_STARTS, PAIRS_AT_A_TIME // min(longest, len(ends) + 1)))
        for first in (starts[at : at + step] for at in range(0, len(starts), step)):
            near = slice(*np.searchsorted(ends, [first[0], first[-1] + longest]))
            last, lengths = ends[near], ends[near] - first[:, None]
            logits = PAIR_SCALE * _rotated(query[first], first) @ keys[near].T
            logits += (start[first, kind] - linked[first])[:, None] + (end[last, kind] + linked[last])
            logits[(lengths < 0) | (lengths >= longest)] = -np.inf
            kept = min(ENDS_OF_A_START, len(last))
            best = np.argpartition(-logits, kept - 1, axis=1)[:, :kept] if kept else lengths
            scores = np.exp(-np.logaddexp(0, -np.take_along_axis(logits, best, 1)))
            for row, column in zip(*np.nonzero((scores >= least) & (scores > 0)), strict=True):
                yield float(scores[row, column]), (int(first[row]), int(last[best[row, column]]) + 1, kind)


def _rotated(rows: np.ndarray, words: np.ndarray) -> np.ndarray:
    real, imaginary = np.split(rows, 2, axis=1)
    turned = (real + 1j * imaginary) * np.exp(1j * words[:, None] * ANGLES)
    return np.concatenate([turned.real, turned.imag], axis=1)
