"""Telling whether a text is nearly one that came before."""

from collections import Counter, defaultdict
from zlib import crc32

import numpy as np

from tlkit.data.text.decontamination import WORD

NEAR_COPY = 0.7  # Two texts that share this much of their runs are near copies.
CHARACTERS_IN_A_RUN, WORDS_IN_A_RUN = 4, 3
SAMPLED_RUNS = 32
# Near copies agree in some band of their MinHash signature, but for about one pair in 7,000 at the threshold.
BANDS, HASHES_IN_A_BAND = 32, 4
MOST_HOLDERS = 32  # of one band; it is a common phrase if more texts have it, and only the latest are looked up
MOST_COMPARED = 24
MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=BANDS * HASHES_IN_A_BAND, dtype=np.uint64) * 2 + 1


def character_runs(text: str) -> set[int]:
    """Return the hashes of all runs of a few characters, by which short texts are compared."""
    text = " ".join(WORD.findall(text.casefold()))
    runs = (text[at : at + CHARACTERS_IN_A_RUN] for at in range(max(1, len(text) - CHARACTERS_IN_A_RUN + 1)))
    return {crc32(run.encode(errors="surrogatepass")) for run in runs}


def sampled_word_runs(text: str) -> set[int]:
    """Return the lowest hashes of the runs of a few words: a MinHash sketch, of one size for a text of any length."""
    words = WORD.findall(text.casefold())
    runs = (" ".join(words[at : at + WORDS_IN_A_RUN]) for at in range(max(1, len(words) - WORDS_IN_A_RUN + 1)))
    return set(sorted({crc32(run.encode(errors="surrogatepass")) for run in runs})[:SAMPLED_RUNS])


class DistinctTexts:
    """Each text is compared with the few whose signatures are most like its own, so the cost is linear."""

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []
        self._holders: dict[int, list[int]] = defaultdict(list)

    def add(self, runs: set[int]) -> bool:
        """Add a text by its runs, unless it is a near copy of one that was added. Return whether it was."""
        own = np.fromiter(runs, np.uint32, len(runs))
        signature = np.min(
            [((x[:, None] + 1) * MULTIPLIERS).min(0) for x in np.array_split(own, 1 + len(own) // 4096)], 0
        )
        bands = signature.reshape(BANDS, -1).sum(1).tolist()
        for at, _ in Counter(at for band in bands for at in self._holders.get(band, ())).most_common(MOST_COMPARED):
            shared = len(runs.intersection(self._runs[at].tolist()))
            if shared >= NEAR_COPY * (len(runs) + len(self._runs[at]) - shared):
                return False
        for band in bands:
            self._holders[band] = [*self._holders[band][1 - MOST_HOLDERS :], len(self._runs)]
        self._runs.append(own)
        return True
