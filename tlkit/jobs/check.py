"""`tlkit check`."""

from typing import Any

from tlkit.console import quietly
from tlkit.data.checks.lengths import measure, spread
from tlkit.data.findings import Finding
from tlkit.jobs.signatures import with_settings
from tlkit.reports.results import DataCheck
from tlkit.runs.commands import settings_class, task_for
from tlkit.tasks.base.task import Task
from tlkit.training.splits import inspect, read_splits


@with_settings("check")
def check(task: str | type[Task], **flags: Any) -> DataCheck:
    """Describe labelled data, and list its `errors`, which would stop training, and its `warnings`."""
    task = task_for("check", task)
    settings: Any = settings_class("check", task).parse(flags)
    task_class, splits = read_splits(task, settings)
    inspection = inspect(task_class, splits, settings.label_separator)
    tokens = None
    if settings.model:
        from tlkit.models.pretrained import PretrainedModel  # transformers loads torch, which takes seconds

        pretrained = PretrainedModel.of(settings, seq2seq=True)
        pretrained.check_suits(task_class.head)
        tokens = pretrained.tokens(settings.max_length, task_class.training.default_length)
    findings, described = list(inspection.findings), {}
    for name, split in splits.items():
        survey = inspection.surveys[name]
        described[name] = {
            "name": split.name,
            "found": ", ".join(filter(None, [split.description, survey.scheme])),
            "examples": inspection.counts[name].examples,
            "labels": dict(survey.labels.most_common()),
            "words": spread(survey.words),
        }
        if tokens:
            figures, long_or_unknown = measure(split, tokens)
            described[name] |= figures
            findings += long_or_unknown.values()
    errors, warnings = ([_entry(x) for x in findings if x.stops == stops] for stops in (True, False))
    result = DataCheck(task=task_class.name, splits=described, errors=errors, warnings=warnings)
    if settings.suspects:
        from tlkit.jobs.suspects import suspects

        with quietly(settings.quiet):
            result["suspects"] = suspects(task_class, list(splits.values()), settings)
    return result


def _entry(finding: Finding) -> dict[str, Any]:
    return {"kind": finding.kind, "count": finding.count, "places": finding.places, "message": str(finding)}
