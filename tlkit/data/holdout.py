"""Holding out a tenth of the training data where there is no dev data."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from hashlib import blake2b
from itertools import compress

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tlkit.data.context import has_documents
from tlkit.data.examples import Example, Split
from tlkit.errors import TlkitError

SHARE = 0.1
# Its own seed, so that runs with different --seed are scored on the same rows and can be compared.
SEED = 0
# Datelines and sign-offs recur in unrelated documents, so only longer sentences tie documents together.
WORDS_THAT_TIE_DOCUMENTS = 8


class Groups:
    """The examples that must stay on one side: duplicates, and the sentences of a document."""

    def __init__(self, split: Split, strata: Callable[[Example], Iterable[Hashable]]) -> None:
        self.members: dict[int, list[int]] = defaultdict(list)
        self.strata: dict[int, set[Hashable]] = defaultdict(set)
        groups = _groups(split)
        for index, (group, example) in enumerate(zip(groups, split, strict=True)):
            self.members[group].append(index)
            self.strata[group].update(strata(example))
        self.examples = len(groups)
        self.counts = Counter(stratum for found in self.strata.values() for stratum in found)  # of groups

    def by_rarest_stratum(self) -> list[list[int]]:
        """The groups whose rarest stratum is the same, in a seeded order."""
        found: dict[str, list[int]] = defaultdict(list)
        for group in np.random.default_rng(SEED).permutation(list(self.members)).tolist():
            rarest = min(((self.counts[stratum], str(stratum)) for stratum in self.strata[group]), default=(0, ""))
            found[rarest[1]].append(group)
        return [groups for _, groups in sorted(found.items())]


def divided(split: Split, held: np.ndarray, how: str) -> tuple[Split, Split]:
    return (
        replace(split, read=lambda: compress(split, ~held)),
        replace(split, read=lambda: compress(split, held), found=f"{how}; {split.found}"),
    )


def hold_out(split: Split, strata: Callable[[Example], Iterable[Hashable]]) -> tuple[Split, Split]:
    """Train and dev. Duplicates and documents stay together; each stratum gives its share, and never all."""
    groups = Groups(split, strata)
    members, group_strata, left = groups.members, groups.strata, groups.counts.copy()
    if len(members) < 2:
        raise TlkitError(
            f"{split.name} holds one distinct text, or copies of one document: too few to hold any out. Give --dev."
        )
    held = np.zeros(groups.examples, dtype=bool)

    def take(group: int) -> bool:
        if any(left[stratum] == 1 for stratum in group_strata[group]):
            return False
        left.subtract(group_strata[group])
        held[members[group]] = True
        return True

    owed = 0.0  # carried from one stratum to the next, so that many small ones still add up to the share
    for candidates in groups.by_rarest_stratum():
        owed += SHARE * sum(len(members[group]) for group in candidates)
        for group in candidates:
            if len(members[group]) <= 2 * owed and take(group):
                owed -= len(members[group])
    if not held.any() and not any(take(group) for group in sorted(members, key=lambda g: len(members[g]))):
        raise TlkitError(f"{split.name} has too few examples of each label to hold any out. Give --dev.")
    return divided(split, held, "held out from train")


def _groups(split: Split) -> list[int]:
    """A group number for each example."""
    units: list[int] = []  # a document, or an example outside any
    contents: list[blake2b] = []
    ties: list[tuple[int, bytes]] = []
    previous, marked = None, has_documents(split)
    for example in split:
        if not marked or example.document is None or example.document != previous:
            contents.append(blake2b(digest_size=12))
        previous = example.document
        units.append(len(contents) - 1)
        words = example.text.casefold().split()
        text = "\t".join([" ".join(words), *(example.pair or "").casefold().split(), ""]).encode()
        contents[-1].update(text)
        if marked and example.document is not None and len(words) >= WORDS_THAT_TIE_DOCUMENTS:
            ties.append((units[-1], blake2b(text, digest_size=12).digest()))
    copies = [(unit, content.digest()) for unit, content in enumerate(contents)]
    groups = _components(len(contents), copies + ties)[units]
    if ties and np.bincount(groups).max() > (1 - SHARE) * len(groups):  # boilerplate ties nearly all into one
        groups = _components(len(contents), copies)[units]
    return groups.tolist()


def _components(count: int, keyed: list[tuple[int, bytes]]) -> np.ndarray:
    first: dict[bytes, int] = {}
    edges = np.array([(unit, first.setdefault(key, unit)) for unit, key in keyed], dtype=np.int64).reshape(-1, 2)
    graph = coo_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(count, count))
    return connected_components(graph, directed=False)[1]
