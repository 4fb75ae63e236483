"""What is wrong or odd in data, gathered by kind."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

PLACES_SHOWN = 3
UNREAD = "unread"  # the kind of finding for annotations that a reader passes over


class Remark(NamedTuple):
    """What a reader did to one row that its user should know."""

    kind: str
    message: str


@dataclass
class Finding:
    kind: str
    message: str  # about the first place
    places: list[str] = field(default_factory=list)  # the first few
    count: int = 0
    stops: bool = False  # whether training on the data would give a wrong result

    def __str__(self) -> str:
        first, *others = self.places
        also = f", also at {', '.join(beside(first, x) for x in others)}" * bool(others)
        more = f" {self.count:,} in all{also}." if others or (self.kind == UNREAD and self.count > 1) else ""
        return f"{first}: {self.message}{more}"


def beside(first: str, place: str) -> str:
    """Return a place without its file, where that is the file of `first`."""
    file = re.sub(r"(line|row|article) \d+( \(line \d+\))?( paragraph \d+ question \d+)?$", "", first)
    return place.removeprefix(file) or place


class Findings(dict[str, Finding]):
    def add(self, kind: str, message: str, where: str) -> None:
        """Count one more of a kind. Each sort of unread annotation has a finding of its own."""
        finding = self.setdefault(message if kind == UNREAD else kind, Finding(kind, message))
        finding.count += 1
        if len(finding.places) < PLACES_SHOWN and where not in finding.places:
            finding.places.append(where)
