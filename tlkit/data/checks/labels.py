"""The one check of the labels as they were read, whatever their format. It stops what can't be meant."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from unicodedata import normalize

from tlkit.data.checks.survey import Survey
from tlkit.data.findings import Finding, Findings
from tlkit.data.label_kind import LabelKind
from tlkit.errors import listing, quoted, suggestion
from tlkit.labels import folded

RARE = 2  # a label that occurs no more often than this may be a slip of the keyboard
SHORT_TAG = 4  # characters
MOST_RARE_LABELS_TO_MATCH = 200
MOST_SINGLE_EXAMPLES = 200  # More classes that each have one row are ids.
SEPARATORS = ",;|#/+& "
AN_ID = re.compile(r"(?i)(u?id|row|doc|no)[\W_]?\d+|(?=.*\d)[\da-f-]{8,}")
NO_LABEL = re.compile(r"-1(\.0)?|-100|NaN|\\N|#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!)|[-_?.\u2013\u2014]+")


def label_findings(surveys: dict[str, Survey], kind: LabelKind, separator: str) -> list[Finding]:
    """List what is wrong with the labels of the splits, one of which is "train"."""
    train = surveys["train"]
    if not kind.named:
        return []
    free = None if kind.within_text or train.split.are_classes_described else _free_text(train)
    if free and free.stops:
        return [free]
    problems = [*_too_few(train, kind), *_look_alikes(train), *_rare_labels(train, kind)]
    if kind.entities or not kind.by_word:  # Parts of speech are often punctuation.
        problems += _cut_labels(train)
    if not kind.within_text:
        problems += [*filter(None, [free]), *_joined_labels(train, kind, separator), *_hidden_labels(train)]
    for other in (other for name, other in surveys.items() if name != "train"):
        problems += _unknown_labels(other, train, stops=kind.one_class)
    return problems


def _stop(kind: str, message: str, where: str) -> Finding:
    return Finding(kind, message, [where], 1, stops=True)


def _too_few(train: Survey, kind: LabelKind) -> Iterator[Finding]:
    if len(train.labels) < (1 if kind.entities or kind.relations else 2) and not train.split.are_classes_described:
        lack = (
            "no entities"
            if kind.entities
            else "no relations"
            if kind.relations
            else f"only the label {listing(train.labels)}"
        )
        yield _stop("too_few_labels", f"has {lack}. Check --label-column.", train.split.name)
    elif kind.several and len(set(train.answers)) == 1:
        message = f"every row has the same labels, {listing(train.labels)}. Check --label-column and --label-separator."
        yield _stop("same_labels", message, train.split.name)


def _free_text(train: Survey) -> Finding | None:
    """A few short names that each occur once may be one example of each class."""
    once, total = [name for name, count in train.labels.items() if count == 1], train.labels.total()
    wordy = sum(len(name.split()) for name in once) >= 4 * len(once) > 0
    if len(once) <= 0.8 * total or (len(once) < 20 and not wordy):
        return None
    numbers = [name for name in once if re.fullmatch(r"[-+\d.,e]+", name)]
    are_counted = all(name.isdecimal() and int(name[:9]) <= len(train.labels) for name in numbers)
    message = (
        f"{len(once):,} of {total:,} labels occur only once, such as {listing(once[:2])}, so that column looks "
        "like free text or ids. Name the column of classes with --label-column; for numbers, use the task `regress`."
    )
    stops = wordy or not are_counted or len(once) > MOST_SINGLE_EXAMPLES or all(map(AN_ID.fullmatch, once))
    return Finding("free_text", message, [train.places[once[0]]], 1, stops)


def _spelling(label: str) -> str:
    plain = re.sub(r"^(\d+)\.0+$", r"\1", re.sub(r"[\s_]+", " ", folded(label)))
    return {"true": "1", "false": "0"}.get(plain, plain)


def _look_alikes(train: Survey) -> Iterator[Finding]:
    usual: dict[str, str] = {}
    for name, count in train.labels.most_common():
        if (other := usual.setdefault(_spelling(name), name)) != name:
            how = ", as its accents are stored in another way" * (normalize("NFC", name) == normalize("NFC", other))
            message = (
                f"the label {quoted(name)} ({count:,} of them) would be another class than {quoted(other)} "
                f"({train.labels[other]:,}){how}. Correct its spelling, or merge the two classes with --label-map "
                f"{quoted(f'{name}={other}')}."
            )
            yield _stop("look_alike_labels", message, train.places[name])


def _rare_labels(train: Survey, kind: LabelKind) -> Iterator[Finding]:
    """Find likely slips. A class of --labels is none, and nor is a short tag such as NNPS beside NNP."""
    shortest = SHORT_TAG + 1 if kind.by_word and not kind.entities else 1
    frequent = {_spelling(name): name for name, count in train.labels.items() if count > 2 * RARE}
    rare = [name for name, count in train.labels.items() if count <= RARE and _spelling(name) not in frequent]
    rare = [name for name in rare if len(name) >= shortest and not train.split.are_classes_described]
    for name in rare[:MOST_RARE_LABELS_TO_MATCH]:
        if not name.isdecimal() and (near := get_close_matches(_spelling(name), frequent, n=1, cutoff=0.75)):
            times = "once" if train.labels[name] == 1 else "twice"
            message = f"the label {quoted(name)} occurs {times}. Did you mean {quoted(frequent[near[0]])}?"
            yield Finding("rare_label", message, [train.places[name]], 1)


def _is_cut(name: str) -> bool:
    """Tell a piece of a list from a name. An interval such as (0, 5], a smiley and an item such as a) are names."""
    name = re.sub(r"^\w{1,2}\) ", "", name)
    brackets = len(re.findall(r"[\[({]", name)) != len(re.findall(r"[\])}]", name))
    at_an_end = (name.startswith(x) or re.search(rf"[^\ds]{x}$", name) for x in "\"'" if name.count(x) % 2)
    return (brackets or any(at_an_end)) and bool(re.search(r"\w", name))


def _cut_labels(train: Survey) -> Iterator[Finding]:
    if cut := list(filter(_is_cut, train.labels)):
        message = (
            f"the label {quoted(cut[0])} has an unmatched bracket or quote, so it looks like a piece of a longer cell. "
            "Write the labels as a JSON list, or set --label-separator. If it is a name, change it with --label-map."
        )
        yield Finding("cut_label", message, [train.places[cut[0]]], len(cut), stops=True)


def _joined_labels(train: Survey, kind: LabelKind, separator: str) -> Iterable[Finding]:
    """Find labels that are made of other labels. Where no row of a multi-label task has two, that can't be meant."""
    problems, is_unsplit = Findings(), kind.several and train.most_labels == 1
    for mark in dict.fromkeys([separator, *SEPARATORS]):
        pieces = {name: [x.strip() for x in name.split(mark)] for name in train.labels if mark in name}
        uses = Counter(piece for own in pieces.values() for piece in set(own))
        for name, own in pieces.items():
            recur = is_unsplit and mark != " " and all(x in train.labels or uses[x] > 1 for x in own)
            if recur or all(piece in train.labels for piece in own):
                flags = "--multi-label " * (not kind.several) + f"--label-separator {quoted(mark)}" * (
                    mark != separator
                )
                remedy = (
                    f"Did you mean {flags.strip()}?" if flags else "Write each label as a separate item of the list."
                )
                message = f"{quoted(name)} is taken as one class, though it names several. {remedy}"
                problems.add("joined_labels", message, train.places[name])
                problems["joined_labels"].stops = is_unsplit
    return problems.values()


def _hidden_labels(train: Survey) -> Iterator[Finding]:
    """Many data sets write -1 or a dash for a row with no label. Each is a class on a scale of numbers or signs."""
    for name in (name for name in train.labels if NO_LABEL.fullmatch(name) and name not in train.split.class_names):
        others = train.labels.keys() - {name}
        if name[-1].isdecimal():
            is_scale = others <= {"0", "1", "+1", "0.0", "1.0"} or any(re.fullmatch(r"-[\d.]+", x) for x in others)
        else:
            is_scale = any(not NO_LABEL.fullmatch(other) and not re.search(r"\w", other) for other in others)
        if not is_scale:
            message = (
                f"the label {name} ({train.labels[name]:,} of them) often marks a row that has no label. If it does, "
                f"remove those rows. If it is a class, give it a name with --label-map={name}=NAME."
            )
            yield _stop("hidden_label", message, train.places[name])


def _unknown_labels(other: Survey, train: Survey, *, stops: bool) -> Iterator[Finding]:
    names = [*train.labels, *train.split.class_names]
    known = set(map(folded, names))
    if unknown := [name for name in other.labels if folded(name) not in known]:
        more = f" The same goes for {listing(unknown[1:])}." if unknown[1:] else ""
        message = (
            f"the label {quoted(unknown[0])} is not in train, so the model can't predict "
            f"it.{more}{suggestion(unknown[0], names)} Correct it, or rename it with --label-map OLD=NEW."
        )
        yield Finding("unknown_label", message, [other.places[unknown[0]]], 1, stops)
