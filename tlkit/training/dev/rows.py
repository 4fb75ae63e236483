"""Taking dev from train where none is given: rows that are held out, or that pilot runs score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlkit.console import say, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Example, Split
from tlkit.data.splits.folds import fold_numbers
from tlkit.data.splits.holdout import SHARE, AllSeen, TooFewToHoldOut, divided, drawn_for_dev, hold_out, picked_rows
from tlkit.data.splits.seen import Seen
from tlkit.data.text.decontamination import WORD
from tlkit.tasks.base.task import Task

PILOT_SHARE = 0.2
MARKED = "the rows whose purpose is dev"
FOLDS = 6
MOST_OUT_OF_FOLD = 5000  # rows
FOR_ONE_PILOT = 1 / 3  # the largest share of the rows that a single pilot can do without


@dataclass(frozen=True)
class Pilot:
    """A run that is trained without some rows, to score them."""

    train: Split
    # Its rows of dev, by their numbers there. Its output layer is fitted anew for each fold, to all but that fold.
    # Without folds it scores all of dev as it is.
    folds: Sequence[np.ndarray] = ()


def with_dev(
    settings: Any,
    task_class: type[Task],
    splits: dict[str, Split],
    examples: int,
    labels: int,
    seen: Seen,
    *,
    by_fold: bool,
) -> tuple[dict[str, Split], list[Pilot]]:
    """Return the splits with dev and, with --refit, the pilots."""
    train, refit = splits["train"], getattr(settings, "refit", False)
    if refit is None:
        is_small = SHARE * examples < task_class.training.rows_to_choose_by(labels)
        refit = is_small and not (settings.epochs or settings.max_steps or getattr(settings, "teacher", None))
    if refit and by_fold and (found := _out_of_fold(task_class, train, seen)):
        return {**splits, "dev": found[0]}, found[1]
    try:
        drawn = drawn_for_dev(train, seen)
        rest, dev = drawn or hold_out(train, task_class.training.strata, PILOT_SHARE if refit else SHARE, seen)
    except AllSeen as error:
        warn(f"{error} There are no dev scores. To get dev scores, give --dev with rows that the model has not seen.")
        return splits, []
    except TooFewToHoldOut:
        if not refit and not train.are_classes_described:
            raise
        say(
            "There are too few examples to hold any out as dev data. The model is trained on every example, "
            "and there are no dev scores."
        )
        return splits, []
    if not refit:
        held = count_examples(dev, labels=True, warns=False).examples
        say(f"No dev data: holding out {held:,} examples of train, {MARKED if drawn else 'about a tenth'}.")
        return {**splits, "train": rest, "dev": dev}, []
    part = MARKED if drawn else "a fifth of train"
    say(
        f"No dev data, and few labels: a pilot run is scored on {part}, held out from its training. The "
        "final model is then trained on every row."
    )
    how = f"held out from a pilot run, which gave the dev scores; {train.description}"
    return {**splits, "dev": replace(dev, description=how)}, [Pilot(rest)]


def _bare_text(example: Example) -> list[str]:
    """Return what copies share that differ only in punctuation. One would give away the other's label."""
    words = [WORD.findall(text.casefold()) for text in (example.text, example.pair or "")]
    return [ascii(words)] * any(words)


def _out_of_fold(task_class: type[Task], train: Split, seen: Seen) -> tuple[Split, list[Pilot]] | None:
    """Return every row that can be scored fairly, and the pilots that share them, unless they are too few."""
    tied = replace(train, read=lambda: (replace(x, groups=(*x.groups, *_bare_text(x))) for x in train))
    numbers, _ = fold_numbers(tied, task_class.training.strata, FOLDS, needs_each=True, seen=seen)
    picked, scored = np.array(picked_rows(train), bool), numbers > 0
    if len(set(numbers[scored].tolist())) < FOLDS or (picked[scored].any() and any(x.is_dev for x in train)):
        return None
    count = 1 if scored.mean() <= FOR_ONE_PILOT else 2
    pilots = [
        Pilot(divided(train, np.isin(numbers, own), "")[0], [np.flatnonzero(numbers[scored] == x) for x in own])
        for own in (range(first, FOLDS + 1, count) for first in range(1, count + 1))
    ]
    rows = "every row" if scored.all() else f"{scored.sum():,} of the {len(scored):,} rows"
    why = (
        " Rows whose purpose is train were picked for training and are no fair sample of your data, so "
        "they are not scored."
    ) * bool(picked[~scored].any())
    say(
        f"No dev data, and few labels: pilot runs score {rows} out of fold (cross-validation). The final "
        f"model is then trained on every row.{why}"
    )
    return divided(train, scored, "scored out of fold, by pilot runs")[1], pilots
