"""Reading a split through, so that a fault in it is reported before any weights load."""

from dataclasses import dataclass

from tlkit.console import warn
from tlkit.data.cache import remembered
from tlkit.data.examples import Split
from tlkit.data.findings import Finding, Findings
from tlkit.errors import TlkitError


@dataclass(frozen=True)
class ExampleCounts:
    examples: int
    labelled: bool
    pairs: bool
    documents: bool  # whether the data marks them
    remarks: list[Finding]


def count_examples(split: Split, *, labels: bool | None, warns: bool = True) -> ExampleCounts:
    counts = _count(split, labels)
    for finding in counts.remarks if warns else ():
        warn(str(finding))
    return counts


@remembered
def _count(split: Split, labels: bool | None) -> ExampleCounts:
    examples = labelled = pairs = 0
    unlabelled, documents, remarks = "", False, Findings()
    for example in split:
        examples += 1
        labelled += example.label is not None
        pairs += example.pair is not None
        documents = documents or example.document is not None
        if example.label is None:
            unlabelled = unlabelled or example.where
        for remark in example.remarks:
            remarks.add(*remark, example.where)
    if not examples:
        raise TlkitError(" ".join([f"{split.name} has no examples.", *map(str, split.left_out)]))
    if labels and not labelled:
        raise TlkitError(f"{split.name} has no labels. `tlkit predict` takes data without them.")
    if 0 < labelled < examples:
        raise TlkitError(
            f"{unlabelled} has no label ({examples - labelled:,} of {examples:,} rows have none). "
            "Label those rows or remove them."
        )
    return ExampleCounts(examples, bool(labelled), bool(pairs), documents, [*split.left_out, *remarks.values()])


def check_context(context: str | None, count: ExampleCounts, name: str) -> None:
    if context == "document" and not count.documents:
        warn(
            f"{name} marks no documents, so each example is read alone. Mark them with -DOCSTART- in CoNLL, "
            "or name a column with --document-column."
        )
