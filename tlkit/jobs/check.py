"""`tlkit check`."""

from typing import Any

from tlkit.config.commands import CHECK_SETTINGS
from tlkit.data.checks.lengths import measure, spread
from tlkit.data.findings import Finding
from tlkit.models.pretrained import PretrainedModel
from tlkit.training.splits import inspect, read_splits, settings_for


def check(task: str, **flags: Any) -> dict[str, Any]:
    """Describe labelled data, and list its `errors`, which would stop training, and its `warnings`.

    The keywords are the command's flags. Token counts need `model`.
    """
    settings = settings_for(task, CHECK_SETTINGS).parse(flags)
    kind, splits = read_splits(task, settings)
    inspection = inspect(kind, splits, settings.label_separator)
    tokens = (
        PretrainedModel.of(settings, seq2seq=kind.head == "seq2seq").tokens(settings.max_length, kind.default_length)
        if settings.model
        else None
    )
    findings, described = list(inspection.findings), {}
    for name, split in splits.items():
        survey = inspection.surveys[name]
        described[name] = {
            "name": split.name,
            "found": ", ".join(filter(None, [split.found, survey.scheme])),
            "examples": inspection.counts[name].examples,
            "labels": dict(survey.labels.most_common()),
            "words": spread(survey.words),
        }
        if tokens:
            figures, found = measure(split, tokens)
            described[name] |= figures
            findings += found.values()
    return {
        "task": kind.name,
        "splits": described,
        "errors": [_entry(finding) for finding in findings if finding.stops],
        "warnings": [_entry(finding) for finding in findings if not finding.stops],
    }


def _entry(finding: Finding) -> dict[str, Any]:
    return {"kind": finding.kind, "count": finding.count, "places": finding.places, "message": str(finding)}
