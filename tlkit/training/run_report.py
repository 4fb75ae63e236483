"""The content of one run's report.html."""

from typing import Any

from tlkit.metrics.tallies import Row
from tlkit.reports.card import fact_rows, origin
from tlkit.reports.pages import Section, report_page
from tlkit.reports.record import Record
from tlkit.reports.tables import probe_tables, score_title, split_tables, with_baseline
from tlkit.tasks.base.task import Task


def run_report(name: str, record: Record, metrics: dict[str, Any], dev: list[Row], task: Task) -> str:
    """Make the report. Confusions and errors are from dev alone, so that reading them teaches nothing about test."""
    from tlkit.reports.curves import training_curves  # matplotlib loads in the writing process alone

    scores, *breakdowns = split_tables(with_baseline(metrics, record))
    before = metrics.get("before", {}).get(record.training.best_by)
    title = score_title(record.training.best_by, metrics.get("dev", {}))
    sections = [
        *([Section("Probes", tables=probe_tables(metrics))] if "probing" in metrics else []),
        Section("Scores", tables=[scores]),
        Section("Curves", plot=training_curves(record.training, before, title)),
    ]
    if breakdowns:
        sections.append(Section(f"By {breakdowns[0][0][0].split()[-1]}", tables=breakdowns))
    sections += task.report.sections(dev) if dev else []
    sections.append(Section("The run", tables=[fact_rows(record, task.report)], command=record.command))
    return report_page(name, origin(record), sections, record.warning)
