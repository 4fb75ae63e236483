"""The rows that a system fixed and those that it broke, for the comparison's page."""

from typing import Any

import numpy as np

from tlkit.jobs.compare.comparison import Compared
from tlkit.reports.pages import Section
from tlkit.tasks.parts.report import ERRORS_LISTED, shown_texts


def change_sections(compared: Compared) -> list[Section]:
    (first, *others), sections = compared.systems, []
    for at, system in enumerate(others, 1):
        for title, rows, (better, worse) in zip(
            ("Fixed", "Broken"), compared.changes(at), ((at, 0), (0, at)), strict=True
        ):
            listed, (right, wrong) = rows[:ERRORS_LISTED].tolist(), (compared.systems[x].name for x in (better, worse))
            changes = _errors(compared, worse, listed)
            if compared.task.label_kind.numeric:
                changes = [x | y for x, y in zip(changes, _errors(compared, better, listed), strict=True)]
                note = f"{right} is nearer than {wrong} on {len(rows):,} of the rows."
            else:
                note = f"{right} is right and {wrong} is wrong on {len(rows):,} of the rows."
            sections.append(Section(f"{title} from {first.name} to {system.name}", [note], errors=changes))
    return sections


def _errors(compared: Compared, system: int, rows: list[int]) -> list[dict[str, Any]]:
    """Show each row as a system answered it, with the first of its seeds that got it wrong."""
    seeds, answer = list(compared.samples[system].values()), f"{compared.systems[system].name} says"
    chosen = [int(np.argmax([np.isfinite(seed.errors[at]) for seed in seeds])) for at in rows]
    stored = {number: seeds[number].rows(compared.split) for number in set(chosen)}
    shown = (
        shown_texts(stored[number][at]) | seeds[number].task.report.show_error(stored[number][at])
        for number, at in zip(chosen, rows, strict=True)
    )
    return [{answer if name == "predicted" else name: x for name, x in lines.items()} for lines in shown]
