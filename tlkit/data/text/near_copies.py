"""Telling whether a text is nearly one that came before."""

from collections import Counter, defaultdict
from zlib import crc32

from tlkit.data.text.decontamination import WORD

NEAR_COPY = 0.7  # Two texts that share this much of their runs are near copies.
CHARACTERS_IN_A_RUN, WORDS_IN_A_RUN = 4, 3
SAMPLED_RUNS = 32
MOST_HOLDERS = 100  # A run that more texts hold is a common phrase, and is not looked up in the later ones.


def character_runs(text: str) -> set[str]:
    """Return all runs of a few characters, by which short texts are compared exactly."""
    text = " ".join(WORD.findall(text.casefold()))
    return {text[at : at + CHARACTERS_IN_A_RUN] for at in range(max(1, len(text) - CHARACTERS_IN_A_RUN + 1))}


def sampled_word_runs(text: str) -> set[int]:
    """Return the lowest hashes of the runs of a few words: a MinHash sketch, of one size for a text of any length."""
    words = WORD.findall(text.casefold())
    runs = (" ".join(words[at : at + WORDS_IN_A_RUN]) for at in range(max(1, len(words) - WORDS_IN_A_RUN + 1)))
    return set(sorted({crc32(run.encode(errors="surrogatepass")) for run in runs})[:SAMPLED_RUNS])


class DistinctTexts:
    def __init__(self, most_holders: int | None = None) -> None:
        self._sizes: list[int] = []
        self._holders: dict[str | int, list[int]] = defaultdict(list)
        self._most_holders = most_holders

    def add(self, runs: set[str] | set[int]) -> bool:
        """Add a text by its runs, unless it is a near copy of one that was added. Return whether it was."""
        shared = Counter(at for run in runs for at in self._holders.get(run, ()))
        if any(count >= NEAR_COPY * (len(runs) + self._sizes[at] - count) for at, count in shared.items()):
            return False
        for holders in (self._holders[run] for run in runs):
            if len(holders) != self._most_holders:
                holders.append(len(self._sizes))
        self._sizes.append(len(runs))
        return True
