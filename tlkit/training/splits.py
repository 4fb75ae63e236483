"""The labelled splits of a job, read and checked in the same way for `finetune`, `glue` and `check`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tlkit.config.settings import LabelledSettings
from tlkit.data.cache import remembered
from tlkit.data.checks.counts import ExampleCounts, count_examples
from tlkit.data.checks.survey import Survey, findings, survey
from tlkit.data.examples import Split
from tlkit.data.findings import Finding
from tlkit.data.formats.parallel import aligned
from tlkit.data.label_kind import LabelKind
from tlkit.data.reader import Reader
from tlkit.data.splits.finding import Splits, is_test, one_split
from tlkit.data.splits.several import named_sets
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.tasks.base.task import Task


def read_splits(task: type[Task], settings: LabelledSettings, test: bool = True) -> tuple[type[Task], dict[str, Split]]:
    """Return the task that the data needs, and the splits as that task reads them."""
    sources = {
        name: source for name, source in _sources(settings, task.label_kind).items() if test or not is_test(name)
    }

    def read(label_kind: LabelKind, name: str = "train") -> Split:
        split = Reader.of(label_kind, settings).read(sources[name], labels=None if is_test(name) else True, name=name)
        # The cache can't tell when the code of a user's own task has changed, so it is not to know this split.
        return split if task.__module__.startswith("tlkit.") else replace(split, read=split.__iter__)

    kind = task.for_data(settings, read)
    splits = {name: read(kind.label_kind, name) for name in sources}
    if settings.label_map:
        splits = dict(zip(splits, relabel(kind, list(splits.values()), settings.label_map), strict=True))
    return kind, splits


def _sources(settings: LabelledSettings, kind: LabelKind) -> dict[str, Any]:
    """Return the source of train, of dev, and of test or of each test_NAME."""
    named = {name: getattr(settings, f"{name}_split") for name in ("train", "dev", "test")}
    wanted = [name for name in named if name != "dev" or not settings.has_no_dev]
    if settings.data is None:
        given = {name: source for name in wanted if (source := getattr(settings, name)) is not None}
        sources = {name: one_split(source, named[name] or name, settings.config) for name, source in given.items()}
        sources = {name: aligned(source, getattr(settings, f"{name}_target")) for name, source in sources.items()}
    else:
        splits = Splits(settings.data, settings.config)
        found = {x: splits.require(named[x] or x) if named[x] or x == "train" else splits.get(x) for x in wanted}
        sources = {name: source for name, source in found.items() if source is not None}
    tests = named_sets(sources.pop("test"), "test", settings.config, kind) if "test" in sources else {}
    return sources | {f"test_{name}".removesuffix("_"): source for name, source in tests.items()}


def relabel(kind: type[Task], splits: list[Split], names: Mapping[str, str]) -> list[Split]:
    present = {name for split in splits for name in [*kind.label_places(split), *split.class_names]}
    if unused := sorted(names.keys() - present):
        raise TlkitError(
            f"--label-map renames {quoted(unused[0])}, but the data's labels are {listing(sorted(present))}."
            f"{suggestion(unused[0], present)}"
        )
    return [
        replace(
            split.relabelled(lambda example: kind.rename(example.label, names), by=(kind, dict(names))),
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
    kind: type[Task], splits: dict[str, Split], separator: str
) -> tuple[dict[str, ExampleCounts], list[Finding], int]:
    """Return what training needs of `inspect`: the counts, the findings, and the number of labels in train."""
    inspection = inspect(kind, splits, separator)
    return inspection.counts, inspection.findings, len(inspection.surveys["train"].labels)


def inspect(kind: type[Task], splits: dict[str, Split], separator: str = ",") -> Inspection:
    """Run the checks that need no model. A row that can't be read raises at once."""
    surveys = {name: survey(split, kind.label_kind, kind.label_names) for name, split in splits.items()}
    counts = {
        name: count_examples(split, labels=None if is_test(name) else True, warns=False)
        for name, split in splits.items()
    }
    for name, count in counts.items():
        if count.pairs != counts["train"].pairs:
            raise TlkitError(f"Only one of train and {name} has pairs of texts. Set --text-column and --pair-column.")
    problems = findings(surveys, kind.label_kind, separator)
    labels = surveys["train"].labels
    if kind.label_kind.named and len(labels) < (1 if kind.label_kind.entities else 2):
        lack = "no entities" if kind.label_kind.entities else f"only the label {listing(labels)}"
        problems.insert(
            0, Finding("too_few_labels", f"has {lack}. Check --label-column.", [splits["train"].name], 1, True)
        )
    return Inspection(counts, surveys, [*problems, *(remark for count in counts.values() for remark in count.remarks)])
