"""Several runs as rows of text and as plain sentences."""

from typing import Any

from tlkit.reports.record import Record
from tlkit.reports.tables import (
    BASELINES,
    INTERVAL,
    OTHER_RANKINGS,
    Rows,
    cell,
    decimals,
    interval_cell,
    score_cell,
    score_title,
    spread,
    with_unseen,
)

BETTER, WORSE, UNCLEAR = "better", "worse", "no clear difference"
STANDS_IN = (
    "Dev's queries are sentences that were held out of the documents. They share more words with their answers than "
    "real queries do, so they flatter a model that goes by the wording, as one that has learned from a corpus does."
)
FEW_EXAMPLES = 50  # a bootstrap knows no mistake that the examples do not show
ARMS = {
    "base": "The model as it is",
    "dapt": "Pretraining on the corpus (dapt)",
    "tapt": "Pretraining on the task's own text (tapt)",
    "both": "Pretraining on one and then the other (both)",
}


def gain_lines(metrics: dict[str, Any]) -> list[str]:
    """Say how a trained embedder stands beside the one that it started from, on each split."""

    def change(gain: dict[str, Any]) -> str:
        digits = max(3, decimals(*gain["interval"])) if gain["interval"][0] < gain["interval"][1] else 3
        difference, low, high = (f"{x:+.{digits}f}" for x in (gain["difference"], *gain["interval"]))
        return f"{gain['verdict']}, by {difference} (likely {low} to {high})"

    if "runs" in metrics and "comparison" not in metrics:
        return [f"{metrics['best']}: {line}" for line in gain_lines(metrics["runs"][metrics["best"]])]
    gains = {
        split: x["gain"] for split, x in metrics.items() if isinstance(x, dict) and isinstance(x.get("gain"), dict)
    }
    lines = [
        f"Beside the starting model, {split} {gain['score']}: {change(gain)}."
        + (f" With BM25: {change(gain['hybrid'])}." if "hybrid" in gain else "")
        for split, gain in gains.items()
    ]
    if gains.get("dev", {}).get("stands_in"):
        lines.append(
            STANDS_IN + " For a verdict on real queries, give some with their answers as --test." * (len(gains) < 2)
        )
    return lines


def mean_rows(metrics: dict[str, Any]) -> Rows:
    means, spreads = with_unseen({split: metrics[split] for split in metrics["std"]}), with_unseen(metrics["std"])
    rows = [[f"mean \u00b1 std of {len(metrics['runs'])}", *spreads]]
    first = next(iter(spreads), "")
    for name in (name for name in spreads.get(first, ()) if name not in OTHER_RANKINGS):
        cells = (spread(means[x], spreads[x], name) if name in spreads[x] else "" for x in spreads)
        rows.append([score_title(name, means[first]), *cells])
        if name == metrics["best_by"] and any(intervals := [interval_cell(means[x], name) for x in spreads]):
            rows.append([INTERVAL, *intervals])
    for split, both in metrics.get("baselines", {}).items() if metrics["best_by"] in spreads.get(first, ()) else ():
        for kind, scores in both.items():
            title = f"{BASELINES[kind]} baseline: {score_title(metrics['best_by'], scores)}"
            row = next((row for row in rows if row[0] == title), None) or [title, *[""] * len(spreads)]
            row[1 + list(spreads).index(split)] = score_cell(scores, metrics["best_by"])
            rows += [] if row in rows else [row]
    return [*rows, ["examples", *(cell(means[split]["examples"]) for split in spreads)]]


def run_rows(metrics: dict[str, Any], seconds: dict[str, float] | None = None) -> Rows:
    names = metrics.get("official") or [metrics["best_by"]]
    columns = [(split, name) for split in metrics["std"] for name in names]
    rows = [
        [run, *(score_cell(x.get(split, {}), name) for split, name in columns)] for run, x in metrics["runs"].items()
    ]
    if seconds:
        rows = [[*row, f"{seconds[row[0]] / 60:,.1f}"] for row in rows]
    return [
        [
            "run",
            *(f"{split} {score_title(name, metrics[split])}" for split, name in columns),
            *(["minutes"] if seconds else []),
        ],
        *rows,
    ]


def compared_score(comparison: dict[str, Any]) -> str:
    return f"{comparison['split']} {score_title(comparison['score'], comparison)}"


def compared_decimals(comparison: dict[str, Any]) -> int:
    """Return the decimals that the narrowest interval supports, and enough to show on which side of 0 its ends are."""
    intervals = [
        system["interval"] for system in comparison["systems"][1:] if system["interval"][0] != system["interval"][1]
    ]
    digits = max([2, *(decimals(*interval) for interval in intervals)])
    hides_sign = any(end and not round(end, digits) for interval in intervals for end in interval)
    return digits + hides_sign


def comparison_rows(comparison: dict[str, Any]) -> Rows:
    """Return a row for each system. Columns that nothing fills are left out."""
    title, digits = compared_score(comparison), compared_decimals(comparison)
    rows = [
        [
            "",
            "seeds",
            title,
            "std",
            "difference",
            "95% interval",
            "verdict",
            "fixed",
            "broken",
            "dev",
            "parameters",
            "minutes",
            "published",
        ]
    ]
    for system in comparison["systems"]:
        mean, std, dev = ("" if (x := system[name]) is None else f"{x:.{digits}f}" for name in ("mean", "std", "dev"))
        row = [system["name"], cell(len(system["scores"])), mean, std, "", "", ""]
        if "verdict" in system:
            difference, low, high = (f"{x:+.{digits}f}" for x in (system["difference"], *system["interval"]))
            row[4:] = [difference, f"{low} to {high}", system["verdict"]]
        row += [cell(system.get("fixed")), cell(system.get("broken"))]
        dev = dev if comparison["split"] != "dev" else ""
        rows.append(
            [*row, dev, cell(system.get("parameters")), f"{system['minutes']:,.1f}", system.get("published") or ""]
        )
    filled = [at for at in range(len(rows[0])) if any(row[at] for row in rows[1:])]
    return [[row[at] for at in filled] for row in rows]


def other_score_rows(arms: dict[str, Any], comparison: dict[str, Any]) -> Rows:
    """Return each arm's mean score on further test sets, and for the other ways in which its task scores it."""
    score, usual = comparison["score"], ("dev", comparison["split"])
    rows = [
        [name, split, spread(metrics[split], metrics["std"][split], score)]
        for name, metrics in arms.items()
        for split in metrics["std"]
        if split not in usual and score in metrics[split]
    ]
    return [["", "scored as", score], *rows]


def comparison_records(comparison: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each system's figures in full, as plain values."""
    records = []
    for system in comparison["systems"]:
        low, high = system.get("interval", (None, None))
        record = {"name": system["name"], "score": compared_score(comparison), "seeds": len(system["scores"])}
        record |= {name: system.get(name) for name in ("mean", "std", "difference")} | {"low": low, "high": high}
        records.append(record | {name: system.get(name) for name in ("verdict", "dev", "minutes", "fixed", "broken")})
    return records


def verdicts(comparison: dict[str, Any], titles: dict[str, str] | None = None) -> list[str]:
    (first, *others), lines = comparison["systems"], []
    for system in others:
        change, low, high = (
            f"{x:+.{compared_decimals(comparison)}f}" for x in (system["difference"], *system["interval"])
        )
        title, against = (titles or {}).get(system["name"], system["name"]), "none" if titles else first["name"]
        how = f"shows {UNCLEAR} from" if system["verdict"] == UNCLEAR else f"is {system['verdict']} than"
        lines.append(
            f"{title} {how} {against}: it changes {compared_score(comparison)} by "
            f"{change}, and the true change is likely between {low} and {high}."
        )
    trained = [system for system in comparison["systems"] if system.get("trained", True)]
    if scored := [system["name"] for system in comparison["systems"] if system not in trained]:
        lines.append(
            f"For {', '.join(scored)}, the intervals cover the choice of examples only. They leave out the "
            "variation between seeds and between few-shot examples."
        )
    if single := [system["name"] for system in trained if len(system["scores"]) == 1]:
        lines.append(
            f"Only one seed was run for {', '.join(single)}, so the intervals leave out that spread, "
            "which is often the larger part. Add runs with --seeds 3 or more."
        )
    if comparison["examples"] < FEW_EXAMPLES:
        lines.append(f"With only {comparison['examples']} examples, the intervals may be too narrow.")
    if comparison.get("dev_chose"):
        lines.append(
            "The dev data was also used to pick each run's best epoch, so the dev scores are a little too high."
        )
    return lines + comparison["notes"]


def pretraining_rows(stages: dict[str, Any]) -> Rows:
    def change(stage: dict[str, Any], before: str, after: str) -> str:
        return f"{stage[before]['perplexity']:.2f} to {stage[after]['perplexity']:.2f}"

    general = all("general" in stage for stage in stages.values())
    rows = [["pretraining", "tokens", "minutes", "held-out perplexity", *["general perplexity"] * general]]
    rows[0] += ["dev and test words removed"]
    for name, stage in stages.items():
        removed, row = stage["removed"], [name, cell(stage["tokens"]), f"{stage['minutes']:,.1f}"]
        row += [change(stage, "before", "dev"), *([change(stage, "general_before", "general")] if general else [])]
        rows.append([*row, f"{removed['words']:,} of {removed['of_words']:,}, in {removed['places']:,} places"])
    return rows


def selection_line(selection: dict[str, Any]) -> str:
    """Say what was kept of a corpus, as the object of a sentence."""
    files = ", ".join(f"{x['kept']:,} of {x['of']:,} in {x['name']}" for x in selection["files"])
    return (
        f"the {selection['kept']:,} of {selection['of']:,} documents that are most like the task's text, with "
        f"{selection['tokens']:,} tokens and without {selection['near_copies']:,} near copies{files and ': '}{files}"
    )


def trial_rows(metrics: dict[str, Any]) -> Rows:
    """Return a row for each trial, the best first."""
    names = list(metrics["settings"])
    rows = [["trial", f"dev {score_title(metrics['best_by'], metrics['dev'])}", *names, "end"]]
    for name, trial in metrics["trials"].items():
        rows.append([name, cell(trial["score"]), *(f"{trial['settings'][x]:g}" for x in names), trial["end"]])
    return rows


def search_advice(metrics: dict[str, Any], recipe: str) -> str:
    return (
        f"The best of {len(metrics['trials'])} trials owes part of its dev score to luck, and test was not read. "
        f"Confirm it with `tlkit run {recipe} --seeds 3 --out DIR`."
    )


def distillation_rows(record: Record) -> Rows:
    """Set a student's score, size and speed beside its teacher's."""
    models, score = record.distillation, record.training.best_by
    splits = [name for name, scores in models["student"]["scores"].items() if score in scores]
    rows = [["model", *(f"{split} {score}" for split in splits), "MB", "examples a second"]]
    for role, model in models.items():
        name = f"{role}: {model.get('name', 'static, from ' * ('static' in record.flags) + record.base_model.name)}"
        scores, speed = (score_cell(model["scores"][split], score) for split in splits), model["examples_per_second"]
        rows.append([name, *scores, f"{model['bytes'] / 1e6:,.0f}", f"{speed:,.0f}" if speed else ""])
    return rows


def distillation_line(record: Record) -> str:
    (_, *titles), (_, *teacher), (_, *student) = distillation_rows(record)
    figures = (
        f"{title} {own} against {other}" for title, other, own in zip(titles, teacher, student, strict=True) if own
    )
    return f"The student beside its teacher: {'; '.join(figures)}."
