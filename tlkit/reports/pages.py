"""HTML pages. Each is one file that asks the network for nothing, and every value in it is escaped."""

import re
from dataclasses import dataclass, field, replace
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


def about(split: str, sections: list[Section]) -> list[Section]:
    return [replace(section, title=f"{section.title} on {split}") for section in sections]


@cache
def template(name: str) -> Any:
    import jinja2

    pages = jinja2.Environment(loader=jinja2.PackageLoader("tlkit.reports"), autoescape=True, trim_blocks=True)
    pages.filters["numeric_columns"] = _numeric_columns
    return pages.get_template(name)


def _numeric_columns(rows: Rows) -> list[bool]:
    columns = list(zip(*rows[1:], strict=True)) or rows[0]
    return [
        bool(at) and all(re.fullmatch(r"(to|not reached|[-+\d.,e \u00b1()])*", x) for x in texts)
        for at, texts in enumerate(columns)
    ]


def weighted_pieces(text: str, explanation: list[dict[str, Any]], side: str = "text") -> list[tuple[str, float]]:
    """Return all of a text in pieces, each with its weight as a share of the explanation's largest, from -1 to 1."""
    largest, pieces, end = max((abs(word["weight"]) for word in explanation), default=0) or 1, [], 0
    for word in (word for word in explanation if word.get("of", "text") == side):
        pieces += [(text[end : word["start"]], 0.0), (text[word["start"] : word["end"]], word["weight"] / largest)]
        end = word["end"]
    return [piece for piece in [*pieces, (text[end:], 0.0)] if piece[0]]


def report_page(title: str, lead: str, sections: list[Section], warning: str | None = None) -> str:
    return template(REPORT).render(title=title, lead=lead, sections=sections, warning=warning)
