"""Scores as rows of text, for the terminal and for cards."""

import math
from typing import Any

from tlkit.reports.record import Record

Rows = list[list[str]]  # the header first

BREAKDOWNS = {"by_type": "type", "by_class": "class"}
LABELS_SHOWN, SUSPECTS_SHOWN = 50, 25
NOT_SCORED = "Nothing was scored. For a score, give labelled rows as --test, or to `tlkit evaluate`."
NOT_SPLITS = ("probing", "models", "baselines")  # the entries of a run's metrics that are not the scores of a split
BASELINES = {"majority": "majority", "tfidf": "TF-IDF", "matching": "matching"}
OF_ONE_CLASS = ("f1", "precision", "recall")  # where the scores have a `positive_label`
OTHER_RANKINGS = {"hybrid": "{}, with BM25", "bm25": "{}, BM25 alone"}
UNSEEN, INTERVAL = "{}, unseen in train", "95% interval"
SHARES = (*OF_ONE_CLASS, "accuracy", "macro_f1", "micro_f1", "matthews", "exact_match", "ece")
ABSTAINING = ("min_score", "coverage", "answered_accuracy", "out_of_scope_recall", "out_of_scope_auroc")


def cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def decimals(low: float, high: float) -> int:
    """Return the decimals that an interval supports: its width is 4 to 40 units of the last."""
    return min(8, max(0, math.ceil(-math.log10((high - low) / 4)))) if 0 < high - low < math.inf else 4


def _decimals(scores: dict[str, Any], name: str) -> int:
    """A share with no interval of its own is taken to be as unsure as one of a half on so many rows."""
    if interval := scores.get("intervals", {}).get(name):
        return max(decimals(*interval), 2 if -1 <= interval[0] <= interval[1] <= 1 else 0)
    rows = scores.get("examples") or scores.get("support")
    is_share = name in (*SHARES, "partial_f1") or "support" in scores
    return min(4, max(2, decimals(0, 2 / rows**0.5))) if rows and is_share else 2 if "support" in scores else 4


def score_cell(scores: dict[str, Any], name: str) -> str:
    """Return a score to the digits that its rows support."""
    value = scores.get(name)
    if not isinstance(value, float):
        return cell(value)
    return str(value) if name == "min_score" else f"{value:.{_decimals(scores, name)}f}"


def interval_cell(scores: dict[str, Any], name: str) -> str:
    return " to ".join(f"{x:.{_decimals(scores, name)}f}" for x in scores.get("intervals", {}).get(name, ()))


def score_phrase(scores: dict[str, Any], name: str) -> str:
    """Return a score with its interval, for a sentence or a table that has one score."""
    return score_cell(scores, name) + (f" ({interval})" if (interval := interval_cell(scores, name)) else "")


def spread(means: dict[str, Any], spreads: dict[str, Any], name: str) -> str:
    std = spreads[name]
    return score_cell(means, name) + ("" if std is None else f" \u00b1 {std:.{_decimals(means, name)}f}")


def score_title(name: str, scores: dict[str, Any]) -> str:
    """Name a score, with the class that it is of where it is of one."""
    return f"{name} of {scores['positive_label']}" if name in OF_ONE_CLASS and "positive_label" in scores else name


def with_unseen(splits: dict[str, Any]) -> dict[str, Any]:
    """After each split, put its scores with BM25 and on the rows that train does not hold, as entries of their own."""
    entries = {}
    for split, scores in splits.items():
        entries[split] = {name: value for name, value in scores.items() if name != "unseen"}
        entries |= {title.format(split): scores[name] for name, title in OTHER_RANKINGS.items() if name in scores}
        if "unseen" in scores:
            entries[UNSEEN.format(split)] = scores["unseen"]
    return entries


def score_rows(title: str, scores: dict[str, dict[str, Any]]) -> Rows:
    """Return a row for each entry with its intervals below it, and a column for each number that any of them has."""
    names = dict.fromkeys(name for row in scores.values() for name, x in row.items() if isinstance(x, int | float))
    names |= dict.fromkeys("positive_label" for row in scores.values() if "positive_label" in row)
    rows = [[title, *names]]
    for key, row in scores.items():
        rows.append([key, *(score_cell(row, name) for name in names)])
        if any(intervals := [interval_cell(row, name) for name in names]):
            rows.append([INTERVAL, *intervals])
    return rows


def _only(entries: dict[str, Any], *, abstaining: bool) -> dict[str, Any]:
    """Keep the scores of the system that abstains, or else all the others."""
    return {
        key: {name: x for name, x in scores.items() if (name in ABSTAINING) == abstaining or name == "intervals"}
        for key, scores in entries.items()
        if "coverage" in scores or not abstaining
    }


def baseline_entries(metrics: dict[str, Any]) -> dict[str, Any]:
    """Return a classifier's baselines, each as an entry of its own."""
    splits = metrics.get("baselines", {}).items()
    return {f"{split}, {BASELINES[kind]} baseline": scores for split, both in splits for kind, scores in both.items()}


def suspect_rows(suspects: list[dict[str, Any]]) -> Rows:
    """Return a row for each of the likeliest wrong labels. Of a sentence, it has the words whose tags are in doubt."""
    rows = [
        [f"{min(len(suspects), SUSPECTS_SHOWN)} of {len(suspects):,} suspects", "score", "label", "suggested", "text"]
    ]
    for row in suspects[:SUSPECTS_SHOWN]:
        shown = row["label"], row["suggested"], row["text"]
        if "words" in row:
            differing = [x for x in zip(row["label"], row["suggested"], row["words"], strict=True) if x[0] != x[1]]
            shown = tuple(" ".join(column) for column in zip(*differing[:4], strict=True))  # type: ignore[assignment]
        rows.append([row["where"], f"{row['score']:.3f}", *(text[:60] for text in shown)])
    return rows


def split_tables(metrics: dict[str, Any]) -> list[Rows]:
    """Return the scores of each split, then each split's scores by type or class."""
    baselines = baseline_entries(metrics)
    metrics = {split: scores for split, scores in metrics.items() if split not in NOT_SPLITS}
    tables = [score_rows("split", _only(with_unseen(metrics), abstaining=False) | baselines)]
    if abstaining := _only(with_unseen(metrics), abstaining=True):
        tables.append(score_rows("abstaining", abstaining))
    for split, scores in metrics.items():
        tables += [score_rows(f"{split} {word}", scores[key]) for key, word in BREAKDOWNS.items() if scores.get(key)]
    if signatures := next((scores["signatures"] for scores in metrics.values() if "signatures" in scores), None):
        tables.append([["score", "sacrebleu's signature"], *map(list, signatures.items())])
    return tables


def with_baseline(metrics: dict[str, Any], record: Record) -> dict[str, Any]:
    baseline = {name: x for name, x in record.baseline.items() if name not in BREAKDOWNS}
    return metrics | ({"dev, majority baseline": baseline} if baseline and "baselines" not in metrics else {})


def check_tables(splits: dict[str, Any]) -> list[Rows]:
    """Return a column for each split: its sizes, then its labels."""
    first = splits["train"]
    sizes = [["", *splits], ["examples", *(cell(split["examples"]) for split in splits.values())]]
    for unit in filter(first.__contains__, ("words", "tokens")):
        spreads = (" / ".join(map(cell, split[unit].values())) for split in splits.values())
        sizes.append([f"{unit}: median / 95% / most", *spreads])
    for share in filter(first.__contains__, ("past_limit", "unknown_tokens")):
        sizes.append([share.replace("_", " "), *(f"{split[share]:.2%}" for split in splits.values())])
    labels = list(dict.fromkeys(label for split in splits.values() for label in split["labels"]))
    counts = [[label[:60], *(cell(split["labels"].get(label, 0)) for split in splits.values())] for label in labels]
    if len(labels) > LABELS_SHOWN:
        counts[LABELS_SHOWN:] = [[f"and {len(labels) - LABELS_SHOWN:,} more", *[""] * len(splits)]]
    return [sizes, [["label", *splits], *counts]] if labels else [sizes]


def glue_rows(metrics: dict[str, Any]) -> Rows:
    rows = [["task", "metric", "dev", INTERVAL, "examples"]]
    for task, summary in metrics["tasks"].items():
        spreads = with_unseen(summary["std"])
        for split, means in with_unseen({name: summary[name] for name in summary["std"]}).items():
            scores = " / ".join(spread(means, spreads[split], x) for x in summary["official"] if x in means)
            intervals = " / ".join(filter(None, (interval_cell(means, x) for x in summary["official"])))
            name = task + split.removeprefix("dev").replace("_", " ") + ("*" if summary["held_out"] else "")
            titles = " / ".join(score_title(x, means) for x in summary["official"])
            rows.append([name, titles, scores, intervals, cell(means["examples"])])
    if metrics["averaged"]:
        rows.append(["average", f"{len(metrics['averaged'])} of 8 tasks", f"{metrics['dev']['average']:.3f}", "", ""])
    return rows


def probe_tables(metrics: dict[str, Any]) -> list[Rows]:
    """Return the ranking of models, if there is one, and then the probes of the best."""
    table = metrics["probing"]
    rows = [
        [
            "model",
            f"dev {score_title(table['ranked_by'], table['probes'][0]['dev'])}",
            "best features",
            "parameters",
            "examples/s",
        ]
    ]
    for row in metrics.get("models", []):
        cells = ["", "failed to run", "", ""]
        if "error" not in row:
            cells = [
                cell(row["score"]),
                row["features"],
                f"{row['parameters'] / 1e6:,.1f}M",
                f"{row['examples_a_second']:,.0f}",
            ]
        rows.append([row["model"], *cells])
    return [rows, probe_rows(table)] if rows[1:] else [probe_rows(table)]


def embedder_rows(models: list[dict[str, Any]]) -> Rows:
    """Return a row for each ranked embedder, and one for BM25 where there are documents to search."""
    first = models[0]["scores"]
    names, hybrid = [name for name, x in first.items() if isinstance(x, float)], "hybrid" in first
    rows = [["model", *names, *[f"{names[0]} with BM25"] * hybrid, "MB", "seconds"]]
    for row in (row for row in models if "scores" in row):
        cells = [score_cell(row["scores"], name) for name in names]
        cells += [score_cell(row["scores"]["hybrid"], names[0])] if hybrid else []
        rows.append([row["model"], *cells, f"{row['bytes'] / 1e6:,.0f}", f"{row['seconds']:,.1f}"])
    rows += [["BM25 alone", *(score_cell(first["bm25"], name) for name in names)]] if hybrid else []
    rows += [[row["model"], "failed to run"] for row in models if "error" in row]
    return [row + [""] * (len(rows[0]) - len(row)) for row in rows]


def probe_rows(table: dict[str, Any]) -> Rows:
    """Return the probes, the best first, then the baselines. Columns that nothing fills are left out."""
    name = table["ranked_by"]
    rows = [
        [
            "features",
            f"dev {score_title(name, table['probes'][0]['dev'])}",
            table["published_by"],
            "control task",
            "selectivity",
        ]
    ]
    for row in table["probes"]:
        score, control = row["dev"][name], row["control"]
        published = "" if row["published"] is None else f"{row['published']:.3f}"
        rows.append(
            [row["features"], cell(score), published, cell(control), cell(None if control is None else score - control)]
        )
    for row in reversed(table["baselines"].values()):
        rows.append([f"baseline: {row['name']}", cell(row["dev"][name]), "", "", ""])
    filled = [at for at in range(len(rows[0])) if any(row[at] for row in rows[1:])]
    return [[row[at] for at in filled] for row in rows]
