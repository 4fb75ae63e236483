"""How predicted entities miss the gold ones: at their bounds, in their type, or altogether."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from tlkit.metrics.tallies import Item, Tally, entity_scores, f1_scores, label_rows, label_tally

Sides = tuple[set[Item], set[Item]]  # the predicted entities of an example, and the gold ones
ERRORS = {
    "boundary": "The type is right, and the entity overlaps the gold one with other bounds.",
    "type": "The bounds are right, and the type is wrong.",
    "boundary and type": "The entity overlaps a gold one with other bounds and another type.",
    "missed": "Nothing is predicted for a gold entity.",
    "spurious": "The predicted entity overlaps no gold entity, or only gold entities that other predictions "
    "already match.",
}
_MATCHES: dict[str, Callable[[Item, Item], bool]] = {
    "boundary": lambda ours, theirs: ours.label == theirs.label,
    "type": lambda ours, theirs: ours.place == theirs.place,
    "boundary and type": lambda ours, theirs: True,
}


def error_kinds(predicted: set[Item], gold: set[Item]) -> Counter[str]:
    """Count each of `ERRORS`. An entity is paired with at most one that it overlaps, and exact matches go first."""
    counts, wrong, missed = Counter[str](), predicted - gold, gold - predicted
    for kind, matches in _MATCHES.items():
        # Taking what ends first on both sides leaves the most for the entities that follow.
        left = sorted(missed, key=lambda item: (item.place, item.label))
        reach, starts = list(accumulate((item.place[1] for item in left), max)), [item.place[0] for item in left]
        for ours in sorted(wrong, key=lambda item: (item.place[::-1], item.label)):
            near = left[bisect_left(reach, ours.place[0] + 1) : bisect_left(starts, ours.place[1])]
            if fitting := [x for x in near if x in missed and x.place[1] > ours.place[0] and matches(ours, x)]:
                missed.remove(min(fitting, key=lambda item: item.place[1]))
                wrong.remove(ours)
                counts[kind] += 1
    return counts + Counter(missed=len(missed), spurious=len(wrong))


def entity_tally(sides: Sequence[Sides]) -> Tally:
    """Count exact matches and, for `partial_f1`, also the entities of the right type that overlap a gold one."""
    from scipy import sparse

    near = np.array([[error_kinds(*pair)["boundary"]] for pair in sides], float)

    def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
        hits, predicted, gold = (sums[at:-1:3].sum(0) for at in (2, 3, 4))
        return entity_scores(sums[:-1]) | {"partial_f1": f1_scores(hits + sums[-1], predicted, gold)["f1"]}

    exact = label_tally(sides, entity_scores)
    return Tally(sparse.hstack([exact.counts, near], "csr"), formula, exact.trials)


def scores_by_type(sides: Sequence[Sides]) -> dict[str, dict[str, float]]:
    chosen = ([ours & theirs for ours, theirs in sides], *zip(*sides, strict=True))
    hits, predicted, gold = (Counter(item.label for items in side for item in items) for side in chosen)
    names = sorted(predicted | gold)
    rows = label_rows(*(np.array([counts[name] for name in names]) for counts in (hits, predicted, gold)))
    return dict(zip(names, rows, strict=True))
