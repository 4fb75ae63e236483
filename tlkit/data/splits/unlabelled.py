"""Rows that have no label: telling them from the labelled ones, and sampling them in bounded memory."""

import heapq
from collections.abc import Iterable
from dataclasses import replace
from hashlib import blake2b

from tlkit.data.cache import remembered
from tlkit.data.content import derived
from tlkit.data.examples import Example, Split
from tlkit.data.findings import Finding, Findings
from tlkit.data.splits.seen import Seen, row_hash

NO_LABEL = "the row has no label, so it counts as unlabelled text."


@remembered
def _without_label(split: Split) -> list[Finding]:
    findings = Findings()
    for example in split:
        if example.label is None:
            findings.add("unlabelled", NO_LABEL, example.where)
    return list(findings.values())


def labelled_part(split: Split, message: str = NO_LABEL) -> Split:
    """Return the rows that have a label, with any others as its `unlabelled`."""
    if not (findings := _without_label(split)):
        return split
    labelled, others = (
        derived(lambda has=has: (x for x in split if (x.label is not None) == has), [split.read], "labelled", has)  # type: ignore[misc]
        for has in (True, False)
    )
    findings = [replace(finding, message=message) for finding in findings]
    return replace(split, read=labelled, left_out=[*split.left_out, *findings], unlabelled=replace(split, read=others))


def distinct_sample(examples: Iterable[Example], most: int, besides: Seen, seed: int = 0) -> list[tuple[int, Example]]:
    """Return up to `most` distinct texts in a random order, each with the number of its first row.

    Empty texts and those of `besides` are left out. Neither the order of the rows nor copies change the sample.
    """
    left_out, kept, ranks = set(besides.hashes.tolist()), dict[int, tuple[int, Example]](), list[int]()
    for at, example in enumerate(examples):
        if example.text.strip() and (key := row_hash(example)) not in left_out:
            rank = int.from_bytes(blake2b(f"{seed} {key}".encode(), digest_size=8).digest())
            if rank not in kept and (len(kept) < most or rank > ranks[0]):
                kept[rank] = at, example.without_source()
                heapq.heappush(ranks, rank)
                if len(kept) > most:
                    del kept[heapq.heappop(ranks)]
    return [kept[rank] for rank in sorted(kept, reverse=True)]
