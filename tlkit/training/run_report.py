"""The content of one run's report.html."""

from collections import Counter
from typing import Any

from tlkit.metrics.mistakes import confusions, surest_errors
from tlkit.metrics.tallies import Item, Row, items
from tlkit.reports.card import fact_rows, origin
from tlkit.reports.pages import Section, report_page
from tlkit.reports.tables import probe_rows, score_title, split_tables, with_baseline

ERRORS_SHOWN, CLASSES_SHOWN = 25, 40
CHARACTERS_SHOWN, WORDS_AROUND = 1500, 25


def run_report(name: str, record: dict[str, Any], metrics: dict[str, Any], dev: list[Row]) -> str:
    """Confusions and errors are from dev alone, so that reading them teaches nothing about test."""
    from tlkit.reports.curves import training_curves  # matplotlib loads in the writing process alone

    scores, *breakdowns = split_tables(with_baseline(metrics, record))
    before = metrics.get("before", {}).get(record["training"]["best_by"])
    title = score_title(record["training"]["best_by"], metrics["dev"])
    sections = [
        *([Section("Probes", tables=[probe_rows(metrics["probing"])])] if "probing" in metrics else []),
        Section("Scores", tables=[scores]),
        Section("Curves", plot=training_curves(record["training"], before, title)),
    ]
    if breakdowns:
        sections.append(Section(f"By {breakdowns[0][0][0].split()[-1]}", tables=breakdowns))
    if dev and record["task"] in ("classify", "ner", "tag"):
        sections.append(_confusions(record["task"], dev))
    if dev:
        sections.append(_errors(record["task"], dev))
    sections.append(Section("The run", tables=[fact_rows(record)], command=record["command"]))
    return report_page(name, origin(record), sections, record.get("collapse"))


def _confusions(task: str, rows: list[Row]) -> Section:
    counts, sizes = confusions(task, rows), Counter[str]()
    for pair, count in counts.items():
        sizes.update({label: count for label in pair if label is not None})
    shown = sorted(sorted(sizes), key=lambda label: -sizes[label])[:CLASSES_SHOWN]
    names = [label[:30] for label in shown] + ["(others)"] * (len(sizes) > len(shown)) + ["(none)"] * (task == "ner")
    places = {None: len(names) - 1} | {label: at for at, label in enumerate(shown)}
    cells = [[0] * len(names) for _ in names]
    for (gold, found), count in counts.items():
        cells[places.get(gold, len(shown))][places.get(found, len(shown))] += count
    notes = ["Entities are matched by their bounds. (none) is no entity with the same bounds."] * (task == "ner")
    return Section("Confusions on dev", notes, matrix={"names": names, "counts": cells})


def _errors(task: str, rows: list[Row]) -> Section:
    errors, total = surest_errors(task, rows, ERRORS_SHOWN)
    shown = [_error(task, row) | {"off by" if task == "regress" else "confidence": f"{x:.4g}"} for x, row in errors]
    if task == "regress":
        return Section("The largest errors on dev", errors=shown)
    note = f"{total:,} of {len(rows):,} examples have an error."
    note += " Where the model is sure, check the label too." if total else ""
    note += " Orange marks what the two lines disagree on." if total and "tags" in rows[0] else ""
    return Section("The most confident errors on dev", [note], errors=shown)


def _error(task: str, row: Row) -> dict[str, Any]:
    if "tags" in row:
        found, gold = items(task, row)
        start = max(0, min(item.place[0] for item in found ^ gold) - WORDS_AROUND)
        part, differing = range(start, min(len(row["words"]), start + 3 * WORDS_AROUND)), found ^ gold
        marked = (side if task == "ner" else side & differing for side in (gold, found))
        return dict(
            zip(("gold", "predicted"), (_marked(row["words"], x, differing, part) for x in marked), strict=True)
        )
    texts = {
        name: row[name][:CHARACTERS_SHOWN] + " \u2026" * (len(row[name]) > CHARACTERS_SHOWN)
        for name in ("text", "pair", "question", "context")
        if row.get(name)
    }
    if task == "multilabel":
        return texts | {"gold": ", ".join(row["gold"]) or "(none)", "predicted": ", ".join(row["labels"]) or "(none)"}
    if task == "qa":
        right = " | ".join(dict.fromkeys(answer["text"] for answer in row["gold"]))
        return texts | {"gold": right or "(none)", "predicted": row["answer"] or "(none)"}
    if task == "choice":
        return texts | {"gold": row["choices"][row["gold"]], "predicted": row["choice"]}
    if task == "seq2seq":
        return texts | {"gold": row["gold"][:CHARACTERS_SHOWN], "predicted": row["output"]}
    if task == "regress":
        return texts | {"gold": f"{row['gold']:g}", "predicted": f"{row['score']:.4g}"}
    return texts | {"gold": row["gold"], "predicted": row["label"]}


def _marked(words: list[str], marks: set[Item], differing: set[Item], part: range) -> list[tuple[str, Any, bool]]:
    """Runs of words, each with its label or None, and whether the other line lacks that."""
    starts, at = {item.place[0]: item for item in marks}, part.start
    at = min([at, *(item.place[0] for item in marks if item.place[0] < at < item.place[1])])
    found: list[tuple[str, Any, bool]] = [("\u2026", None, False)] * (at > 0)
    while at < part.stop:
        item = starts.get(at)
        end = item.place[1] if item else at + 1
        found.append((" ".join(words[at:end]), item and item.label, item in differing))
        at = end
    return found + [("\u2026", None, False)] * (at < len(words))
