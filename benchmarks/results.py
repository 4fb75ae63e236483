"""Write the tables of docs/reference/results.md and the README from the records in cards/, as cards/index.yaml says."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from statistics import fmean

import yaml

from tlkit.files import read_json
from tlkit.reports.record import METRICS, RECORD, read_record

ROOT = Path(__file__).parents[1]
PAGES = ("docs/reference/results.md", "README.md")
# A block's first line names its table. With no name, it is the README's headline table.
BLOCK = re.compile(r"(<!-- python -m benchmarks\.results(?:: ([\w-]+))? -->).*?<!-- end -->", re.DOTALL)
PLACEHOLDER = re.compile(r"\{([\w.]+)\}")
NOT_FRACTIONS = ("bleu", "chrf", "perplexity", "minutes")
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
    "chrf": "chrF",
    "mean_recall": "mean recall",
    "word_perplexity": "perplexity per word",
}


def records(card: Path) -> list[dict]:
    """One for each seed."""
    return [read_record(path.parent).entries() for path in sorted(card.glob(f"seed-*/{RECORD}")) or [card / RECORD]]


def _number(value: float, score: str, digits: int, sign: str = "") -> str:
    """On the scale of 0 to 100, unless it is a perplexity or a time."""
    return f"{value * (1 if score.endswith(NOT_FRACTIONS) else 100):{sign},.{digits}f}"


def _gain(found: dict, score: str, digits: int) -> str:
    difference, low, high = (_number(x, score, digits, "+") for x in (found["difference"], *found["interval"]))
    return f"{difference} ({low} to {high})"


def _figure(metrics: dict, path: str, digits: int) -> str:
    """The score at a path such as test.f1, with its spread over seeds, or the gain at one such as test.gain."""
    keys = path.split(".")
    value = reduce(dict.__getitem__, keys, metrics)
    if isinstance(value, dict):
        return _gain(value, value.get("score", ""), digits)
    std = reduce(lambda found, key: found.get(key, {}), ["std", *keys], metrics)
    return " \u00b1 ".join(_number(x, keys[-1], digits) for x in (value, std) if isinstance(x, int | float))


@dataclass(frozen=True)
class Card:
    """A folder of cards/, as a page refers to it."""

    folder: Path
    page: Path

    @property
    def metrics(self) -> dict:
        return read_json(self.folder / METRICS)

    @property
    def link(self) -> str:
        return Path(os.path.relpath(self.folder / "README.md", self.page.parent)).as_posix()

    @property
    def model(self) -> str:
        return records(self.folder)[0]["base_model"]["name"].split("/")[-1]

    @property
    def minutes(self) -> str:
        """Of training, for one seed."""
        return f"{fmean(run['training']['seconds'] for run in records(self.folder)) / 60:.0f}"

    def fill(self, cell: str, digits: int) -> str:
        def value(match: re.Match) -> str:
            name = match[1]
            return getattr(self, name) if name in ("link", "minutes") else _figure(self.metrics, name, digits)

        return PLACEHOLDER.sub(value, cell)


@dataclass(frozen=True)
class Reference:
    """An entry of `recipes` in cards/index.yaml."""

    card: str
    recipe: str
    flags: str = ""  # that the run gave beside the recipe
    table: str | None = None  # None where an entry of `tables` shows the card
    data: str = ""
    published: dict[str, str | None] = field(default_factory=dict)  # by split and score, as "dev f1"
    headline: str | None = None  # the one of those that the README shows
    # How many settings were run before this one was chosen, and how often any of them was scored on test, if known.
    settings_tried: int | None = None
    test_scored: int | None = None

    def score(self, card: Card, name: str) -> list[str]:
        split, score = name.split()
        measured = _figure(card.metrics, f"{split}.{score}", 2)
        return [f"{split.capitalize()} {SCORES[score]}", measured, self.published[name] or ""]

    def rows(self, card: Card) -> Iterator[list[str]]:
        first = [f"[{self.data}]({card.link})", card.model, f"`{f'{self.recipe} {self.flags}'.strip()}`"]
        counts = (len(records(card.folder)), card.minutes, self.settings_tried, self.test_scored)
        last = ["" if count is None else str(count) for count in counts]
        for name in self.published:
            yield first + self.score(card, name) + last
            first, last = [""] * len(first), [""] * len(last)


def _index(root: Path) -> dict:
    return yaml.safe_load((root / "cards/index.yaml").read_text(encoding="utf-8"))


def references(root: Path = ROOT) -> list[Reference]:
    return [Reference(**entry) for entry in _index(root)["recipes"]]


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    """Without the columns that are blank in every row."""
    columns = [[name, "---", *cells] for name, *cells in zip(header, *rows, strict=True) if any(cells)]
    return "\n".join(f"| {' | '.join(row)} |".replace("  ", " ") for row in zip(*columns, strict=True))


def recipe_table(chosen: list[Reference], root: Path, page: Path) -> str:
    header = ["Data and card", "Model", "Recipe", "Score", "tlkit", "Published", "Seeds", "Minutes a seed"]
    rows = [row for x in chosen for row in x.rows(Card(root / "cards" / x.card, page))]
    return _markdown([*header, "Settings tried", "Times test was scored"], rows)


def _headline_table(root: Path, page: Path) -> str:
    rows = []
    for reference in references(root):
        if reference.headline:
            card = Card(root / "cards" / reference.card, page)
            rows.append([f"[{reference.data}]({card.link})", card.model, *reference.score(card, reference.headline)])
    return _markdown(["Data", "Model", "Score", "tlkit", "Published"], rows)


def _comparison_table(card: Card, entry: dict) -> str:
    """A row for each system that `adapt` or `ablate` compared."""
    metrics, more, digits = card.metrics, entry.get("columns", {}), entry.get("digits", 1)
    split, score, systems = (metrics["comparison"][key] for key in ("split", "score", "systems"))
    rows = []
    for system in systems:
        own = metrics["arms"][system["name"]]
        change = [_gain(system, score, digits), system["verdict"].capitalize()] if "verdict" in system else ["", ""]
        others = [_figure({key: own[key] for key in own if key != "std"}, path, 1) for path in more.values()]
        rows.append([entry["names"][system["name"]], _figure(own, f"{split}.{score}", digits), *change, *others])
    header = [f"Model ([card]({card.link}))", f"{split.capitalize()} {SCORES[score]}", "Difference (95% interval)"]
    return _markdown([*header, "Verdict", *more], rows)


def _probe_table(card: Card) -> str:
    """A row for each choice of features. Only the best one is scored on test."""
    metrics = card.metrics
    score, rows = metrics["probing"]["ranked_by"], []
    for probe in metrics["probing"]["probes"]:
        published, test = _number(probe["published"], score, 1), "" if rows else _figure(metrics, f"test.{score}", 2)
        rows.append([probe["features"].capitalize(), _figure(probe, f"dev.{score}", 2), published, test])
    name, by = SCORES[score], metrics["probing"]["published_by"]
    return _markdown([f"Features ([card]({card.link}))", f"Dev {name}", f"{by}, dev {name}", f"Test {name}"], rows)


def table(name: str | None, root: Path, page: Path) -> str:
    if name is None:
        return _headline_table(root, page)
    if chosen := [x for x in references(root) if x.table == name]:
        return recipe_table(chosen, root, page)
    entry = _index(root)["tables"][name]
    if "comparison" in entry:
        return _comparison_table(Card(root / "cards" / entry["comparison"], page), entry)
    if "probes" in entry:
        return _probe_table(Card(root / "cards" / entry["probes"], page))
    rows = [
        [Card(root / "cards" / card, page).fill(cell, entry.get("digits", 1)) for cell in row]
        for card, own in entry["rows"].items()
        for row in own
    ]
    return _markdown(entry["header"], rows)


def current(page: Path, root: Path = ROOT) -> str:
    """The page as it should read."""
    text = page.read_text(encoding="utf-8")
    return BLOCK.sub(lambda block: f"{block[1]}\n\n{table(block[2], root, page)}\n\n<!-- end -->", text)


if __name__ == "__main__":
    for page in (ROOT / name for name in PAGES):
        page.write_text(current(page), encoding="utf-8")
