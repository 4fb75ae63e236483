"""HTML pages. Each is one file that asks the network for nothing, and every value in it is escaped."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tlkit.reports.tables import Rows

REPORT = "report.html"


@dataclass(frozen=True)
class Section:
    """A section of a report. Its parts are shown in this order."""

    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Rows] = field(default_factory=list)
    plot: tuple[str, str] | None = None  # a data URL, and the plot in words
    picture: str = ""  # a file with that plot, for a card
    matrix: dict[str, Any] | None = None
    errors: list[dict[str, Any]] = field(default_factory=list)
    command: str = ""
    runs: list[str] = field(default_factory=list)  # folders that have a report of their own


@cache
def template(name: str) -> Any:
    import jinja2

    pages = jinja2.Environment(loader=jinja2.PackageLoader("tlkit.reports"), autoescape=True, trim_blocks=True)
    pages.filters["numeric_columns"] = _numeric_columns
    return pages.get_template(name)


def _numeric_columns(rows: Rows) -> list[bool]:
    columns = list(zip(*rows[1:], strict=True)) or rows[0]
    return [
        bool(at) and all(re.fullmatch(r"(to|[-+\d.,e \u00b1])*", x) for x in texts) for at, texts in enumerate(columns)
    ]


def report_page(title: str, lead: str, sections: list[Section], warning: str | None = None) -> str:
    return template(REPORT).render(title=title, lead=lead, sections=sections, warning=warning)
