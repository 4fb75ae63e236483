"""The labelled splits of a job, read and checked in the same way for `finetune`, `glue` and `check`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

from tlkit.config.training import LabelledSettings
from tlkit.data.cache import remembered
from tlkit.data.checks.counts import ExampleCounts, count_examples
from tlkit.data.checks.labels import label_findings
from tlkit.data.checks.survey import Survey, row_findings, survey
from tlkit.data.class_names import TEMPLATES, in_words, read_class_names
from tlkit.data.examples import Example, Split
from tlkit.data.findings import Finding
from tlkit.data.formats.parallel import aligned
from tlkit.data.label_kind import LabelKind
from tlkit.data.names import read_names
from tlkit.data.reader import Reader
from tlkit.data.splits.finding import Splits, is_test, one_split
from tlkit.data.splits.several import named_sets
from tlkit.data.splits.unlabelled import NO_LABEL, labelled_part
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.labels import WeightedLabel, match_names
from tlkit.tasks.base.entity_training import listed_names
from tlkit.tasks.base.task import Task

NOT_USED = "the row has not been labelled, so it is not used. Write [] for a text that has none of the labels."
NAMES = "--labels"  # the name of a training split that has no labelled rows


def read_splits(task: type[Task], settings: LabelledSettings, test: bool = True) -> tuple[type[Task], dict[str, Split]]:
    """Return the task that the data needs, and the splits as that task reads them."""
    found, left_out = _sources(settings, task.label_kind)
    sources = {name: source for name, source in ({"train": None} | found).items() if test or not is_test(name)}

    def read(label_kind: LabelKind, name: str = "train") -> Split:
        if sources[name] is None:
            return Split(NAMES, list, has_labelled_rows=False)
        split = Reader.of(label_kind, settings).read(sources[name], labels=None if is_test(name) else True, name=name)
        split = replace(split, left_out=[*left_out, *split.left_out]) if name == "train" else split
        # The cache can't tell when the code of a user's own task has changed, so it is not to know this split.
        return split if task.__module__.startswith("tlkit.") else replace(split, read=split.__iter__)

    task_class = task.training.for_data(settings, read)
    splits = {name: read(task_class.label_kind, name) for name in sources}
    if settings.label_map and getattr(settings, "names", None) is not None:  # It may rename the types of those alone.
        types = {name for split in splits.values() for name in task_class.label_space.places(split)}
        listed = read_names(dict(settings)["names"], settings.encoding, types=[*types, *settings.label_map])
        only_listed = listed.keys() - types
        renamed = {old: new for old, new in settings.label_map.items() if old not in only_listed}
        splits = dict(zip(splits, relabel(task_class, list(splits.values()), renamed), strict=True))
    elif settings.label_map:
        splits = dict(zip(splits, relabel(task_class, list(splits.values()), settings.label_map), strict=True))
    if task_class.label_kind.named and not task_class.label_kind.within_text:
        several = task_class.label_kind.several and not getattr(settings, "teacher", None)
        splits["train"] = labelled_part(splits["train"], NOT_USED if several else NO_LABEL)
    if given := getattr(settings, "labels", None):
        train, may_be_dev = splits["train"], "dev" not in splits and not settings.has_no_dev
        if may_be_dev and next(iter(train), None) and all(example.is_dev for example in train):
            splits = {"train": replace(train, read=list), "dev": replace(train, left_out=[], unlabelled=None)} | {
                name: split for name, split in splits.items() if name != "train"
            }
        splits["train"] = with_class_names(task_class, splits["train"], read_class_names(given, settings.encoding))
    elif not splits["train"].has_labelled_rows:
        splits["train"] = _rows_of_names(task_class, settings)
    elif (blank := splits["train"].unlabelled) and next(iter(splits["train"]), None) is None:
        remedy = "Label some rows" + ", or name the classes with --labels" * hasattr(settings, "labels")
        raise TlkitError(f"{blank.name} has no labels. {remedy}.")
    return task_class, splits


def _rows_of_names(task_class: type[Task], settings: LabelledSettings) -> Split:
    """Until unlabelled text is tagged, a name of each type stands in for the sentences of a tagger that has none."""
    firsts = {kind: own[0] for kind, own in listed_names(dict(settings)).items()}
    marked: list[Any] = [
        {"text": x, "entities": [{"label": kind, "start": 0, "end": len(x)}]} for kind, x in firsts.items()
    ]
    rows = [task_class.taught(Example(row["text"], where="--names"), row, {}) for row in marked]
    return Split("--names", lambda: rows, has_labelled_rows=False)


def with_class_names(task_class: type[Task], train: Split, classes: dict[str, str]) -> Split:
    """Spell the labels of `train` as --labels does. If it has no labelled rows, the names stand in for them."""
    places = task_class.label_space.places(train)
    if not places:
        rows = name_rows(in_words(classes), {})
        rows = [replace(x, label=[x.label]) for x in rows] if task_class.label_kind.several else rows
        train = replace(train, name=NAMES, description="the classes' names", has_labelled_rows=False)
        return replace(train, read=lambda: rows, class_names=list(classes))
    names = match_names(places, list(classes))
    for label in (label for label in places if label not in names):
        raise TlkitError(
            f"{places[label]}: the label {quoted(label)} is not among --labels: {listing(classes)}."
            f"{suggestion(label, classes)} Correct it, or add it there."
        )
    train = train.relabelled(lambda example: task_class.label_space.rename(example.label, names), by=names)
    return replace(train, class_names=list(classes), are_classes_described=True)


def name_rows(words: dict[str, str], weights: Mapping[str, float]) -> list[Example]:
    """Return a few examples for each class that are made of its words alone, and together have its weight."""
    return [
        Example(form.replace("{}", own), label=WeightedLabel(name, weights.get(name, 1) / len(TEMPLATES)), where=NAMES)
        for name, own in words.items()
        for form in TEMPLATES
    ]


def _sources(settings: LabelledSettings, kind: LabelKind) -> tuple[dict[str, Any], list[Finding]]:
    """Return the source of train, of dev, and of test or of each test_NAME, and what else their folders hold."""
    left_out: list[Finding] = []
    named = {name: getattr(settings, f"{name}_split") for name in ("train", "dev", "test")}
    wanted = [name for name in named if name != "dev" or not settings.has_no_dev]
    if settings.data is None:
        given = {name: source for name in wanted if (source := getattr(settings, name)) is not None}
        sources = {
            name: one_split(x, named[name] or name, settings.config, left_out=left_out) for name, x in given.items()
        }
        sources = {name: aligned(source, getattr(settings, f"{name}_target")) for name, source in sources.items()}
    else:
        splits = Splits(settings.data, settings.config)
        found = {x: splits.require(named[x] or x) if named[x] or x == "train" else splits.get(x) for x in wanted}
        sources = {name: source for name, source in found.items() if source is not None}
        left_out += splits.unread(sources.values())
    tests = named_sets(sources.pop("test"), "test", settings.config, kind) if "test" in sources else {}
    return sources | {f"test_{name}".removesuffix("_"): source for name, source in tests.items()}, left_out


def relabel(task_class: type[Task], splits: list[Split], names: Mapping[str, str]) -> list[Split]:
    present = {name for split in splits for name in [*task_class.label_space.places(split), *split.class_names]}
    # A message spells out what can't be seen in a label, and the user copies that.
    forms = {x: {normalize("NFC", x), quoted(x, 10 * len(x))[1:-1]} for x in present}
    spellings = {name: [x for x in present if forms[x] & {name, normalize("NFC", name)}] for name in names}
    applied = task_class.label_space.named_when_read(names)
    if unused := sorted(name for name, found in spellings.items() if not found and name not in applied):
        raise TlkitError(
            f"--label-map renames {quoted(unused[0])}, but the data's labels are {listing(sorted(present))}."
            f"{suggestion(unused[0], present)}"
        )
    names = {spelling: names[name] for name, found in spellings.items() for spelling in sorted(found)}
    return [
        replace(
            split.relabelled(
                lambda example: task_class.label_space.rename(example.label, names), by=(task_class, dict(names))
            ),
            class_names=list(dict.fromkeys(names.get(name, name) for name in split.class_names)),
        )
        for split in splits
    ]


@dataclass(frozen=True)
class Inspection:
    counts: dict[str, ExampleCounts]
    surveys: dict[str, Survey]
    findings: list[Finding]


@remembered
def checked(
    task_class: type[Task], splits: dict[str, Split], separator: str
) -> tuple[dict[str, ExampleCounts], list[Finding], int]:
    """Return what training needs of `inspect`: the counts, the findings, and the number of labels in train."""
    inspection = inspect(task_class, splits, separator)
    return inspection.counts, inspection.findings, len(inspection.surveys["train"].labels)


def inspect(task_class: type[Task], splits: dict[str, Split], separator: str = ",") -> Inspection:
    """Run the checks that need no model. A row that can't be read raises at once."""
    surveys = {
        name: survey(split, task_class.label_kind, task_class.label_space.names) for name, split in splits.items()
    }
    counts = {
        name: count_examples(split, labels=None if is_test(name) else True, warns=False)
        for name, split in splits.items()
    }
    for name, count in counts.items():
        if count.pairs != counts["train"].pairs:
            raise TlkitError(f"Only one of train and {name} has pairs of texts. Set --text-column and --pair-column.")
    problems = [
        *label_findings(surveys, task_class.label_kind, separator),
        *row_findings(surveys, task_class.label_kind),
    ]
    problems.sort(key=lambda finding: not finding.stops)
    return Inspection(counts, surveys, [*problems, *(remark for count in counts.values() for remark in count.remarks)])
