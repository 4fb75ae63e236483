"""Write the tables of reference results in docs/reference/results.md and the README, from the records in cards/."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import yaml

from tlkit.files import read_json
from tlkit.reports.record import METRICS, RECORD, read_record

ROOT = Path(__file__).parents[1]
TABLE = re.compile(r"(?<=<!-- python -m benchmarks\.results -->\n\n).*?(?=\n\n<!-- end -->)", re.DOTALL)
SCORES = {
    "f1": "F1",
    "macro_f1": "macro F1",
    "accuracy": "accuracy",
    "matthews": "Matthews",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "exact_match": "exact match",
    "uncased_match": "exact match in any case",
    "bleu": "BLEU",
    "ndcg_at_10": "nDCG@10",
}


@dataclass(frozen=True)
class Reference:
    """An entry of cards/index.yaml."""

    card: str
    data: str
    recipe: str
    published: dict[str, str | None]  # by split and score, as "dev f1"
    flags: str = ""  # that the run gave beside the recipe
    headline: bool = False
    # How many settings were run before this one was chosen, and how often any of them was scored on test, if known.
    settings_tried: int | None = None
    test_scored: int | None = None


def references(root: Path = ROOT) -> list[Reference]:
    return [Reference(**entry) for entry in yaml.safe_load((root / "cards/index.yaml").read_text(encoding="utf-8"))]


def records(card: Path) -> list[dict]:
    """One for each seed."""
    return [read_record(path.parent).entries() for path in sorted(card.glob(f"seed-*/{RECORD}")) or [card / RECORD]]


def _measured(metrics: dict, split: str, score: str) -> str:
    scale = 1 if score == "bleu" else 100
    std = metrics.get("std", {}).get(split, {}).get(score)
    return f"{metrics[split][score] * scale:.2f}" + ("" if std is None else f" \u00b1 {std * scale:.2f}")


def _rows(reference: Reference, root: Path, page: Path) -> list[list[str]]:
    card = root / "cards" / reference.card
    metrics, runs = read_json(card / METRICS), records(card)
    link = Path(os.path.relpath(card / "README.md", page.parent)).as_posix()
    recipe = f"{reference.recipe} {reference.flags}".strip()
    first = [f"[{reference.data}]({link})", runs[0]["base_model"]["name"].split("/")[-1], f"`{recipe}`"]
    last = [str(len(runs)), f"{fmean(run['training']['seconds'] for run in runs) / 60:.0f}"]
    if page.name != "README.md":
        last += ["" if count is None else str(count) for count in (reference.settings_tried, reference.test_scored)]
    rows = []
    for name, published in reference.published.items():
        split, score = name.split()
        scores = [f"{split.capitalize()} {SCORES[score]}", _measured(metrics, split, score), published or ""]
        rows.append([""] * len(first) + scores + [""] * len(last) if rows else first + scores + last)
    return rows


def table(chosen: list[Reference], root: Path, page: Path) -> str:
    header = ["Data and card", "Model", "Recipe", "Score", "tlkit", "Published", "Seeds", "Minutes a seed"]
    header += ["Settings tried", "Times test was scored"] * (page.name != "README.md")
    rows = [header, ["---"] * len(header), *(row for reference in chosen for row in _rows(reference, root, page))]
    return "\n".join(f"| {' | '.join(row)} |".replace("  ", " ") for row in rows)


def pages(root: Path = ROOT) -> dict[Path, str]:
    """Each page as it should read."""
    every = references(root)
    chosen = {root / "docs/reference/results.md": every, root / "README.md": [x for x in every if x.headline]}
    return {page: TABLE.sub(table(x, root, page), page.read_text(encoding="utf-8")) for page, x in chosen.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
