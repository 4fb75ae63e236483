"""Cutting training data into folds for cross-validation."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from tlkit.console import warn
from tlkit.data.examples import Example, Split
from tlkit.data.splits.holdout import Groups, divided
from tlkit.data.splits.seen import NOTHING, Seen
from tlkit.errors import TlkitError, listing


def cut_fold(
    split: Split,
    strata: Callable[[Example], Iterable[Hashable]],
    folds: int,
    fold: int,
    *,
    needs_each: bool,
    seen: Seen = NOTHING,
) -> tuple[Split, Split]:
    """Return the rest, and the fold of that number, from 1."""
    numbers, lone = fold_numbers(split, strata, folds, needs_each=needs_each, seen=seen)
    if not set(numbers.tolist()) >= set(range(1, folds + 1)):
        new = " that the model has not been trained on" * (seen.unseen_rows(split) is not None)
        raise TlkitError(
            f"--folds {folds}: {split.name} has too few distinct texts or documents{new} to fill that many "
            "folds. Lower --folds, or add rows."
        )
    if lone:
        warn(
            f"{listing(lone)} can't be in train and a fold at once, so {np.sum(numbers == 0):,} rows are never scored."
        )
    return divided(split, numbers == fold, f"fold {fold} of {folds}")


def fold_numbers(
    split: Split, strata: Callable[[Example], Iterable[Hashable]], folds: int, *, needs_each: bool, seen: Seen
) -> tuple[np.ndarray, list[str]]:
    """Return each row's fold from 1, or 0 if it is in none, and the strata that are in none.

    Duplicates and documents stay together, and strata are spread. With `needs_each`, a stratum that would lie in one
    fold alone is in no fold. Nor is any row that is `seen`, or that was picked for being hard.
    """
    groups = Groups(split, strata, seen)
    chosen, sizes = dict[int, int](), Counter[int]()
    for candidates in groups.by_rarest_stratum():
        own = Counter[int]()
        for group in sorted(
            (x for x in candidates if x not in groups.in_train), key=lambda group: -len(groups.members[group])
        ):
            chosen[group] = min(range(1, folds + 1), key=lambda number: (own[number], sizes[number]))
            for counter in (own, sizes):
                counter[chosen[group]] += len(groups.members[group])
    spread = Counter(stratum for stratum, _ in {(x, chosen[group]) for group in chosen for x in groups.strata[group]})
    in_train = {stratum for group in groups.in_train for stratum in groups.strata[group]}
    lone = {stratum for stratum, count in spread.items() if count == 1 and needs_each} - in_train
    numbers = np.zeros(groups.examples, np.int64)
    for group, number in chosen.items():
        numbers[groups.members[group]] = 0 if groups.strata[group] & lone else number
    return numbers, sorted(map(str, lone))
