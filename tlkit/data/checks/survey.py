"""What is wrong with labelled data, found before any weights load. Memory grows by 20 bytes a row."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import combinations, islice

import numpy as np

from tlkit.data import limits
from tlkit.data.examples import Example, Split
from tlkit.data.findings import PLACES_SHOWN, Finding, Findings, beside
from tlkit.data.label_kind import LabelKind
from tlkit.data.schemes import ill_formed, scheme_of
from tlkit.errors import TlkitError, listing, quoted, suggestion

RARE = 2  # a label that occurs no more often than this may be a slip of the keyboard
MOST_RARE_LABELS_TO_MATCH = 200
TOTAL = re.compile(r"((grand |sub)?totals?|sum):?|")

LabelNames = Callable[[Example], Iterable[str]]


@dataclass
class Survey:
    """One reading of a split."""

    split: Split
    labels: Counter[str] = field(default_factory=Counter)
    places: dict[str, str] = field(default_factory=dict)  # where each label first occurs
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
        summary.texts.append(hash((*words, "\t", *pair, *(example.choices or ()))))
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
        for name in label_names(example):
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


def findings(surveys: dict[str, Survey], label_kind: LabelKind, separator: str) -> list[Finding]:
    """List what is wrong with the splits, one of which is "train". Findings that stop training come first."""
    train = surveys["train"]
    if label_kind.named and not label_kind.within_text and (free := _free_text(train)):
        return [free]
    problems = [*_look_alikes(train), *_rare_labels(train)]
    if label_kind.one_class:
        problems += [*_joined_labels(train, separator), *_hidden_labels(train)]
    for name, one in surveys.items():
        problems += [*one.findings.values(), *_repeats(one, label_kind)]
        if name != "train":
            problems += _unknown_labels(one, train, stops=label_kind.one_class)
    for (name, earlier), (_, later) in combinations(surveys.items(), 2):
        problems += _overlap(later, earlier, name)
    return sorted(problems, key=lambda finding: not finding.stops)


def _free_text(train: Survey) -> Finding | None:
    once, total = [name for name, count in train.labels.items() if count == 1], train.labels.total()
    wordy = sum(len(name.split()) for name in once) >= 4 * len(once) > 0
    if len(once) <= 0.8 * total or (len(once) < 20 and not wordy):
        return None
    message = (
        f"{len(once):,} of {total:,} labels occur only once, such as {listing(once[:2])}, so that column looks "
        "like free text or ids. Name the column of classes with --label-column; for numbers, use the task `regress`."
    )
    return Finding("free_text", message, [train.places[once[0]]], 1, stops=True)


def _spelling(label: str) -> str:
    return re.sub(r"^(\d+)\.0+$", r"\1", re.sub(r"[\s_]+", " ", label.casefold()))


def _look_alikes(train: Survey) -> Iterator[Finding]:
    usual: dict[str, str] = {}
    for name, count in train.labels.most_common():
        if (other := usual.setdefault(_spelling(name), name)) != name:
            message = (
                f"the label {quoted(name)} ({count:,} of them) would be another class than {quoted(other)} "
                f"({train.labels[other]:,}). Correct it, or join them with --label-map {quoted(f'{name}={other}')}."
            )
            yield Finding("look_alike_labels", message, [train.places[name]], 1, stops=True)


def _rare_labels(train: Survey) -> Iterator[Finding]:
    frequent = {_spelling(name): name for name, count in train.labels.items() if count > 2 * RARE}
    rare = [name for name, count in train.labels.items() if count <= RARE and _spelling(name) not in frequent]
    for name in rare[:MOST_RARE_LABELS_TO_MATCH]:
        if not name.isdecimal() and (near := get_close_matches(_spelling(name), frequent, n=1, cutoff=0.75)):
            times = "once" if train.labels[name] == 1 else "twice"
            message = f"the label {quoted(name)} occurs {times}. Did you mean {quoted(frequent[near[0]])}?"
            yield Finding("rare_label", message, [train.places[name]], 1)


def _joined_labels(train: Survey, separator: str) -> Iterable[Finding]:
    problems = Findings()
    for name, where in train.places.items():
        if separator in name and all(part.strip() in train.labels for part in name.split(separator)):
            message = f"{quoted(name)} is taken as one class, though it names several. Did you mean --multi-label?"
            problems.add("joined_labels", message, where)
    return problems.values()


def _hidden_labels(train: Survey) -> Iterator[Finding]:
    """Many data sets write -1 for a row with no label. It is a class where the classes lie evenly around 0."""
    others = train.labels.keys() - {"-1"}
    is_scale = others <= {"0", "1", "+1"} or any(re.fullmatch(r"-[\d.]+", name) for name in others)
    if "-1" in train.labels and not is_scale and "-1" not in train.split.class_names:
        message = (
            f"the label -1 ({train.labels['-1']:,} of them) often marks a row that has no label. If it does, remove "
            "those rows. If it is a class, give it a name with --label-map=-1=NAME."
        )
        yield Finding("hidden_label", message, [train.places["-1"]], 1, stops=True)


def _unknown_labels(other: Survey, train: Survey, *, stops: bool) -> Iterator[Finding]:
    names = [*train.labels, *train.split.class_names]
    known = {name.casefold() for name in names}
    unknown = [name for name in other.labels if name.casefold() not in known]
    if unknown:
        more = f" The same goes for {listing(unknown[1:])}." if unknown[1:] else ""
        message = (
            f"the label {quoted(unknown[0])} is not in train, so the model can't give it.{more}"
            f"{suggestion(unknown[0], names)} Correct it, or rename it with --label-map OLD=NEW."
        )
        yield Finding("unknown_label", message, [other.places[unknown[0]]], 1, stops)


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
        message = f"the text is also in {name}, at {original}, which flatters its score."
        message += " The `unseen` scores leave such rows out." * (name == "train")
        yield Finding("overlap", message, later.places_of(rows[:PLACES_SHOWN]), len(rows))
