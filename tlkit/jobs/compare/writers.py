"""A comparison as a file, in the format that its extension names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tlkit.data.formats.writers import write_delimited
from tlkit.files import atomic_file
from tlkit.reports.card import escaped, markdown_table
from tlkit.reports.latex import latex_table
from tlkit.reports.pages import Section, report_page
from tlkit.reports.results import Comparison
from tlkit.reports.summaries import comparison_records, comparison_rows, verdicts
from tlkit.runs.folder import write_page

Changes = Callable[[], list[Section]]


def comparison_section(compared: dict[str, Any], titles: dict[str, str] | None = None) -> Section:
    from tlkit.reports.curves import comparison_plot

    return Section("Verdict", verdicts(compared, titles), [comparison_rows(compared)], comparison_plot(compared))


def _write_html(path: Path, result: Comparison, changes: Changes) -> None:
    sections = [comparison_section(result), *changes()]
    write_page(path, report_page("Comparison", f"On {result['examples']:,} examples.", sections))


def _write_markdown(path: Path, result: Comparison, changes: Changes) -> None:
    write_page(path, "\n\n".join([markdown_table(comparison_rows(result)), *map(escaped, result.notes())]) + "\n")


def _write_latex(path: Path, result: Comparison, changes: Changes) -> None:
    caption = " ".join([f"On {result['examples']:,} examples.", *result.notes()])
    write_page(path, latex_table(comparison_rows(result), caption))


def _write_csv(path: Path, result: Comparison, changes: Changes) -> None:
    with atomic_file(path) as partial:
        write_delimited(partial, lambda: comparison_records(result))


WRITERS = {".html": _write_html, ".htm": _write_html, ".md": _write_markdown, ".csv": _write_csv, ".tex": _write_latex}
