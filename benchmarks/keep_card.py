"""Copy what a run wrote about itself into cards/. Weights, predictions and reports stay out: they hold the data."""

import shutil
from pathlib import Path

import cyclopts

from tlkit.reports.record import METRICS, RECORD

CARDS = Path(__file__).parents[1] / "cards"
KEPT = ["README.md", RECORD, METRICS, "probe.png", "curves.png", f"seed-*/{RECORD}"]


def main(run: Path, name: str, *, cards: Path = CARDS) -> None:
    """RUN is a finished run of one task, and replaces cards/NAME."""
    if not all((run / file).is_file() for file in ("README.md", RECORD)):
        raise SystemExit(f"{run} has no card. For GLUE, name the task's folder in it.")
    if not name.replace("-", "").isalnum():
        raise SystemExit("NAME may hold only letters, digits and hyphens.")
    shutil.rmtree(cards / name, ignore_errors=True)
    for file in (file for pattern in KEPT for file in run.glob(pattern)):
        copy = cards / name / file.relative_to(run)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


if __name__ == "__main__":
    cyclopts.run(main)
