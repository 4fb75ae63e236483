"""Holding out a tenth of the training data where there is no dev data."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from tlkit.console import warn
from tlkit.data.cache import remembered
from tlkit.data.content import derived
from tlkit.data.examples import Example, Split
from tlkit.data.splits.groups import Units, inseparable
from tlkit.data.splits.seen import NOTHING, Seen
from tlkit.errors import TlkitError

SHARE = 0.1
# Its own seed, so that runs with different --seed are scored on the same rows and can be compared.
SEED = 0
LEAST_FAIR = 10  # With fewer rows that nobody picked, the picked ones are scored too.


class TooFewToHoldOut(TlkitError):
    pass


class AllSeen(TooFewToHoldOut):
    pass


class Groups:
    """The examples that must stay on one side: duplicates, and the sentences of a document."""

    def __init__(self, split: Split, strata: Callable[[Example], Iterable[Hashable]], seen: Seen) -> None:
        self.members: dict[int, list[int]] = defaultdict(list)
        self.strata: dict[int, set[Hashable]] = defaultdict(set)
        units = Units.of(split)
        groups = inseparable(split, units)
        self._outsized = dict(zip(groups, units.outsized, strict=True))
        for index, (group, example) in enumerate(zip(groups, split, strict=True)):
            self.members[group].append(index)
            self.strata[group].update(strata(example))
        self.examples = len(groups)
        # The groups that a model has been trained on. Every document has a short sentence that some other has too.
        unseen = seen.unseen_rows(split)
        self.seen = set() if unseen is None else {x for x, rows in self.members.items() if unseen[rows].mean() <= 0.5}
        picked = np.array(picked_rows(split), bool)
        picked &= np.sum(~picked) >= LEAST_FAIR
        self.in_train = self.seen | {x for x, rows in self.members.items() if picked[rows].any()}
        self.counts = Counter(stratum for own in self.strata.values() for stratum in own)  # of groups

    def by_rarest_stratum(self) -> list[list[int]]:
        """Return the groups whose rarest stratum is the same, in a seeded order. An outsized document's are apart."""
        by_stratum: dict[tuple[int, str], list[int]] = defaultdict(list)
        for group in np.random.default_rng(SEED).permutation(list(self.members)).tolist():
            rarest = min(((self.counts[stratum], str(stratum)) for stratum in self.strata[group]), default=(0, ""))
            by_stratum[self._outsized[group], rarest[1]].append(group)
        return [groups for _, groups in sorted(by_stratum.items())]


def divided(split: Split, held: np.ndarray, how: str) -> tuple[Split, Split]:
    rows = np.packbits(held).tobytes()
    rest = derived(lambda: compress(split, ~held), [split.read], "without", rows)
    own = derived(lambda: compress(split, held), [split.read], "only", rows)
    return replace(split, read=rest), replace(split, read=own, description=f"{how}; {split.description}")


def drawn_for_dev(split: Split, seen: Seen) -> tuple[Split, Split] | None:
    """Return train and dev as `select` has marked them, if it has marked some rows as each that are not `seen`."""
    if not any(marks := _marks(split)):
        return None
    held, unseen = np.array(marks), seen.unseen_rows(split)
    held &= True if unseen is None else unseen
    if held.all():
        warn(
            f"Every labelled row of {split.name} has the purpose dev, which would leave no row to train on. The "
            "dev marks are ignored."
        )
    return divided(split, held, "held out from train, as their purpose is dev") if 0 < held.sum() < len(held) else None


@remembered
def _marks(split: Split) -> list[bool]:
    return [example.is_dev for example in split]


@remembered
def picked_rows(split: Split) -> list[bool]:
    return [example.is_picked for example in split]


def unfair_sample(split: Split) -> str | None:
    """Say so if some rows that are scored were picked to be trained on."""
    if not any(picked := picked_rows(split)):
        return None
    return (
        f"{sum(picked):,} of the {len(picked):,} scored rows of {split.public_name} have the purpose train. "
        "If `select` or --least-sure picked them, they are no fair sample of your data, so the scores may "
        "not hold for new text. Label some random rows too, such as the rows that `select` marks with the "
        "purpose dev."
    )


def hold_out(
    split: Split, strata: Callable[[Example], Iterable[Hashable]], share: float = SHARE, seen: Seen = NOTHING
) -> tuple[Split, Split]:
    """Return train and dev, which has nothing that is `seen`, or that was picked for being hard.

    Duplicates and documents stay together. Each stratum gives its share, and never all.
    """
    return divided(split, np.array(_held(split, strata, share, seen)), "held out from train")


@remembered
def _held(split: Split, strata: Callable[[Example], Iterable[Hashable]], share: float, seen: Seen) -> list[bool]:
    groups = Groups(split, strata, seen)
    members, group_strata, left = groups.members, groups.strata, groups.counts.copy()
    if len(members) < 2:
        raise TooFewToHoldOut(
            f"{split.name} holds one distinct text, or copies of one document: too few to hold any out. "
            "Give --dev FILE or --dev none."
        )
    held = np.zeros(groups.examples, dtype=bool)

    def take(group: int) -> bool:
        if group in groups.in_train or any(left[stratum] == 1 for stratum in group_strata[group]):
            return False
        left.subtract(group_strata[group])
        held[members[group]] = True
        return True

    owed = 0.0  # carried from one stratum to the next, so that many small ones still add up to the share
    for candidates in groups.by_rarest_stratum():
        owed += share * sum(len(members[group]) for group in candidates)
        for group in candidates:
            if len(members[group]) <= 2 * owed and take(group):
                owed -= len(members[group])
        owed = min(owed, 0) if groups.in_train.intersection(candidates) else owed  # No other stratum makes up for it.
    if not held.any() and not any(take(group) for group in sorted(members, key=lambda g: len(members[g]))):
        if groups.seen:
            raise AllSeen(f"The model has been trained on the rows of {split.name}, so none of them can be dev data.")
        raise TooFewToHoldOut(
            f"{split.name} has too few examples of each label to hold any out. Give --dev FILE or --dev none."
        )
    return held.tolist()
