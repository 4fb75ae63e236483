"""A tagger's windows, and the other sizes in which training shows them.

A model that has only seen windows of one size does worse on any other, and on single sentences. So a training window
keeps the text around it, and each epoch reads its words in a window of another size. Every word still has one target.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from tlkit.data.text.tokens import Pieces, Tokens
from tlkit.data.text.windows import Cut, Window, overlapping_cuts

# How often a window is read as single sentences, as shorter windows, and in a longer one. The rest stay as they are.
SHARES = {"sentences": 0.3, "shorter": 0.15, "longer": 0.3}
LEAST_SHARE = 0.25  # of a window, in a shorter one


def word_windows(
    pieces: Pieces, tokens: Tokens, targets: np.ndarray | None, sentences: Sequence[int] = (), widest: int = 0
) -> Iterator[Window]:
    """Yield the windows of a run of words, each of which one window reads at its first piece.

    With `sentences`, the words at which those begin, a window is for `varied`. It holds up to `widest` tokens, and
    its `slots` are the start and the end of the usual window among them, and then the starts of the sentences.
    """
    starts, length, capacity = pieces.bounds[:-1], len(pieces.ids), tokens.capacity()
    varies = len(sentences) > 1 or (len(sentences) == 1 and length > capacity)
    breaks = starts[list(sentences)] if varies else starts[:0]
    for cut in overlapping_cuts(length, capacity, starts):
        owned = slice(*np.searchsorted(starts, [cut.own_start, cut.own_end]))
        if owned.start == owned.stop:  # none starts inside a word longer than the window
            continue
        start, end, slots = cut.start, cut.end, None
        if varies:
            start = max(0, end - max(widest, capacity))
            end = min(length, start + max(widest, capacity))
            inside = breaks[slice(*np.searchsorted(breaks, [cut.start + 1, cut.end]))]
            slots = np.array([cut.start, cut.end, *inside]) - start
        own = None if targets is None else targets[owned].ravel()
        yield Window(tokens.frame(pieces.ids[start:end]), starts[owned] - start + tokens.offset, own, slots=slots)


def varied(window: Window, tokens: Tokens, key: tuple[int, ...]) -> Window:
    """Return the words of a window from `word_windows` in one or more sequences, of a size that `key` decides."""
    if window.slots is None:
        return window
    random, capacity = np.random.default_rng(key), tokens.capacity()
    ids = window.ids[tokens.offset :][: len(window.ids) - (tokens.max_length - capacity)]
    start, end, *breaks = window.slots.tolist()
    how = random.choice([*SHARES, "usual"], p=[*SHARES.values(), 1 - sum(SHARES.values())])
    if how == "sentences":
        cuts = [Cut(first, after, first, after) for first, after in pairwise([start, *breaks, end])]
    elif how == "shorter":
        size = max(1, round(capacity * random.uniform(LEAST_SHARE, 1 - LEAST_SHARE)))
        cuts = [Cut(*(start + edge for edge in cut)) for cut in overlapping_cuts(end - start, size)]
    else:
        cuts = [Cut(0, len(ids), start, end) if how == "longer" else Cut(start, end, start, end)]
    read, sequences, positions, done = window.positions - tokens.offset, [], [], 0
    for cut in cuts:
        if len(own := read[slice(*np.searchsorted(read, [cut.own_start, cut.own_end]))]):
            sequences.append(tokens.frame(ids[cut.start : cut.end]))
            positions.append(own - cut.start + tokens.offset + done)
            done += len(sequences[-1])
    segments = np.array(list(map(len, sequences)))
    return Window(np.concatenate(sequences), np.concatenate(positions), window.targets, segments=segments)
