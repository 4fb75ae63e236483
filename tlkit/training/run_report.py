"""The content of one run's report.html."""

from dataclasses import replace
from typing import Any

from tlkit.metrics.tallies import Row
from tlkit.reports.card import fact_rows, origin, score_notes
from tlkit.reports.more_labels import curve_section
from tlkit.reports.pages import Section, about, report_page
from tlkit.reports.record import Record
from tlkit.reports.tables import probe_tables, score_title, split_tables, with_baseline
from tlkit.tasks.base.task import Task


def run_report(name: str, record: Record, metrics: dict[str, Any], dev: list[Row], task: Task) -> str:
    """Make the report. Confusions and errors are from dev alone, so that reading them teaches nothing about test."""
    from tlkit.reports.curves import label_curve, training_curves  # matplotlib loads in the writing process alone

    scores, *breakdowns = split_tables(with_baseline(metrics, record))
    before = metrics.get("before", {}).get(record.training.best_by)
    title = score_title(record.training.best_by, metrics.get("dev", {}))
    sections = [
        *([Section("Probes", tables=probe_tables(metrics))] if "probing" in metrics else []),
        Section("Scores", score_notes(record, metrics), [scores]),
    ]
    if record.training.steps or not record.is_embedder:  # An embedder may only have been scored.
        sections.append(Section("Curves", plot=training_curves(record.training, before, title)))
    if breakdowns:
        sections.append(Section(f"By {breakdowns[0][0][0].split()[-1]}", tables=breakdowns))
    if curve := record.learning_curve:
        sections.append(replace(curve_section(curve), plot=label_curve(curve)))
    sections += about("dev", task.report.sections(dev)) if dev else []
    sections.append(Section("The run", tables=[fact_rows(record, task.report)], command=record.command))
    return report_page(name, origin(record), sections, record.warning)
