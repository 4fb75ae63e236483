"""One reading of labelled data, and the rows that are empty or repeated. Memory grows by 20 bytes a row."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, islice

import numpy as np

from tlkit.data import limits
from tlkit.data.examples import Example, Split
from tlkit.data.findings import PLACES_SHOWN, Finding, Findings, beside
from tlkit.data.label_kind import LabelKind
from tlkit.data.tagging.schemes import ill_formed, scheme_of
from tlkit.errors import TlkitError, listing, quoted

TOTAL = re.compile(r"((grand |sub)?totals?|sum):?|")

LabelNames = Callable[[Example], Iterable[str]]


@dataclass
class Survey:
    """One reading of a split."""

    split: Split
    labels: Counter[str] = field(default_factory=Counter)
    places: dict[str, str] = field(default_factory=dict)  # where each label first occurs
    most_labels: int = 0  # of one row
    scheme: str | None = None
    findings: Findings = field(default_factory=Findings)
    words: array = field(default_factory=lambda: array("i"))  # of each row
    # A hash for each row. They are compared within this process alone.
    texts: array = field(default_factory=lambda: array("q"))
    answers: array = field(default_factory=lambda: array("q"))

    def places_of(self, rows: Iterable[int]) -> list[str]:
        wanted = list(map(int, rows))
        read = enumerate(islice(self.split, max(wanted) + 1))
        wheres = {at: example.where for at, example in read if at in wanted}
        return [wheres[at] for at in wanted]


def survey(split: Split, label_kind: LabelKind, label_names: LabelNames) -> Survey:
    summary = Survey(split, scheme=scheme_of(split) if label_kind.entities and label_kind.by_word else None)
    total = 0.0
    for example in split:
        words, pair = example.text.casefold().split(), (example.pair or "").casefold().split()
        summary.words.append(len(words) + len(pair))
        summary.texts.append(hash((*words, "\t", *pair, *(example.choices or ()), repr(example.entities))))
        label = example.label
        summary.answers.append(hash(repr(sorted(label) if label_kind.several and label else label)))
        if label is None:
            continue
        if not words and not pair and not example.choices:
            summary.findings.add("empty_text", "the text is empty, but has a label.", example.where)
        if label_kind.numeric:
            if TOTAL.fullmatch(" ".join(words)) and total and math.isclose(label, total, rel_tol=1e-6):
                message = "this row is the total of the labels above it, and would be trained on. Remove it."
                summary.findings["total_row"] = Finding("total_row", message, [example.where], 1, stops=True)
            total += label
        summary.most_labels = max(summary.most_labels, len(names := list(label_names(example))))
        for name in names:
            summary.labels[name] += 1
            summary.places.setdefault(name, example.where)
        if len(summary.labels) > limits.CLASSES:
            raise TlkitError(
                f"{example.where}: there are more labels than the limit of {limits.CLASSES:,}, such as "
                f"{listing(islice(summary.labels, 2))}. If that column holds free text or ids, set --label-column."
            )
        for span in ill_formed(example, summary.scheme) if summary.scheme else ():
            tags, entity = (" ".join((x or [])[span.start : span.end]) for x in (example.written, example.words))
            message = (
                f"{quoted(entity)} is tagged {quoted(tags)}, which is not {summary.scheme}; it is read as one entity."
            )
            summary.findings.add("ill_formed_tags", message, example.where)
    return summary


def row_findings(surveys: dict[str, Survey], label_kind: LabelKind) -> list[Finding]:
    """List what is wrong with the rows of the splits."""
    problems = [x for one in surveys.values() for x in (*one.findings.values(), *_repeats(one, label_kind))]
    for (name, earlier), (_, later) in combinations(surveys.items(), 2):
        problems += _overlap(later, earlier, name)
    return problems


def _repeats(one: Survey, label_kind: LabelKind) -> Iterator[Finding]:
    texts, answers = np.asarray(one.texts), np.asarray(one.answers)
    _, firsts, inverse = np.unique(texts, return_index=True, return_inverse=True)
    first = firsts[inverse]  # for each row, the first with its text
    repeated = (first != np.arange(len(texts))) & (np.asarray(one.words) > 0)
    differs = answers != answers[first]
    other = "other tags" if label_kind.within_text else "another label"
    kinds = {
        "duplicates": (~differs, "repeats the text at {}."),
        "conflicting_labels": (differs & (not label_kind.any_is_right), f"has the text at {{}}, but {other}."),
    }
    for kind, (chosen, message) in kinds.items():
        if len(rows := np.flatnonzero(repeated & chosen)):
            original, *places = one.places_of([first[rows[0]], *rows[:PLACES_SHOWN]])
            yield Finding(kind, message.format(beside(places[0], original)), places, len(rows))


def _overlap(later: Survey, earlier: Survey, name: str) -> Iterator[Finding]:
    rows = np.flatnonzero(np.isin(later.texts, earlier.texts))
    if len(rows):
        (original,) = earlier.places_of([earlier.texts.index(later.texts[rows[0]])])
        message = (
            f"the text is also in {name}, at {original}. This overlap flatters the score: the model may do "
            "worse on new text."
        )
        message += " The `unseen` scores leave such rows out." * (name == "train")
        yield Finding("overlap", message, later.places_of(rows[:PLACES_SHOWN]), len(rows))
