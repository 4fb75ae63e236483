"""The plots of report.html, as data URLs."""

import base64
import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tlkit.errors import printable
from tlkit.reports.plots import COLOURS, GREY
from tlkit.reports.record import TrainingFacts
from tlkit.reports.summaries import compared_score


def _panels() -> tuple[Figure, Any, Any]:
    figure = Figure(figsize=(9, 3.2))
    margins = {"left": 0.08, "right": 0.98, "top": 0.9, "bottom": 0.16, "wspace": 0.28}
    panels = figure.subplots(1, 2, gridspec_kw=margins)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.yaxis.set_major_locator(MaxNLocator(5))
    return figure, panels[0], panels[1]


def _url(figure: Figure) -> str:
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "tlkit", "svg.fonttype": "none"}):
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def training_curves(training: TrainingFacts, before: float | None, title: str) -> tuple[str, str]:
    figure, left, right = _panels()
    if training.penalty is not None:
        left.semilogx(*zip(*training.penalties, strict=True), "o-", color=COLOURS[0])
        left.axvline(training.penalty, color=COLOURS[1])
        left.set(title="Dev loss, with the kept penalty in orange", xlabel="L2 penalty")
        right.set_visible(False)
        return _url(figure), "The dev loss by penalty"
    history, name = training.history, training.best_by
    losses = training.losses or [(entry["step"], entry["loss"]) for entry in history]
    left.plot(*zip(*losses, strict=True), ".-" if len(losses) < 30 else "-", color=COLOURS[0], linewidth=1.2)
    left.set_title("Training loss")
    scores = ({} if before is None else {0: before}) | {entry["step"]: entry["dev"][name] for entry in history}
    right.plot(list(scores), list(scores.values()), "o-", color=COLOURS[0])
    if history:
        right.plot(training.best_step, scores[training.best_step], "o", color=COLOURS[1], markersize=9)
    right.set_visible(bool(history))
    right.set_title(f"Dev {printable(title)}, with the kept step in orange", parse_math=False)
    for axes in (left, right):
        axes.set(xlabel="step", xlim=(-0.03 * training.steps, 1.03 * training.steps))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _url(figure), f"The training loss and the dev {title}, by step"


def label_curve(curve: dict[str, Any]) -> tuple[str, str]:
    figure, left, right = _panels()
    left.semilogx(curve["rows"], curve["macro_f1"], "o-", color=COLOURS[0])
    left.set_xticks(curve["rows"], [f"{rows:,}" for rows in curve["rows"]])
    left.minorticks_off()
    left.set(title="Macro F1 of quick fits", xlabel="labelled rows")
    right.set_visible(False)
    return _url(figure), "Macro F1 by the number of labelled rows"


def learning_curves(arms: dict[str, list[TrainingFacts]], score: str, path: Path) -> tuple[str, str]:
    """Draw each seed's training loss and dev score, in a colour and a dash for its arm, and save that as `path` too."""
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for at, (name, trainings) in enumerate(arms.items()):
        style = {"color": COLOURS[(at - 1) % len(COLOURS)] if at else "black", "linewidth": 1.1 if at else 2}
        style["linestyle"] = ("-", "--", ":", "-.")[max(at - 1, 0) // len(COLOURS) % 4]
        for seed, training in enumerate(trainings):
            steps = [entry["step"] for entry in training.history]
            left.plot(steps, [entry["loss"] for entry in training.history], marker=".", **style)
            scores = [entry["dev"].get(score) for entry in training.history]
            right.plot(steps, scores, marker=".", label=None if seed else name, **style)
    for axes, title in ((left, "Training loss"), (right, f"Dev {printable(score)}")):
        axes.set_title(f"{title}, for each seed", parse_math=False)
        axes.set_xlabel("step")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False, handlelength=3)
    figure.savefig(path, dpi=100, metadata={"Software": None})
    return _url(figure), "The training loss and the dev score of each run, by step"


def comparison_plot(comparison: dict[str, Any]) -> tuple[str, str]:
    figure, left, right = _panels()
    systems = comparison["systems"]
    for at, system in enumerate(systems):
        left.plot([at] * len(system["scores"]), system["scores"], "o", color=COLOURS[0], alpha=0.6)
        left.hlines(system["mean"], at - 0.2, at + 0.2, color=COLOURS[1])
        if at:
            right.vlines(at, *system["interval"], color=COLOURS[0], linewidth=2)
            right.plot(at, system["difference"], "o", color=COLOURS[1])
    right.axhline(0, color=GREY, linewidth=1, linestyle=":")
    names = [printable(system["name"]) for system in systems]
    left.set_title(printable(f"Each seed's {compared_score(comparison)}, and the mean"), parse_math=False)
    right.set_title(f"Difference from {names[0]}, with its 95% interval", parse_math=False)
    slant = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 45 else {}
    figure.subplots_adjust(bottom=0.34 if slant else None)
    for axes, first in ((left, 0), (right, 1)):
        axes.set_xticks(range(first, len(systems)), names[first:], parse_math=False, **slant)
        axes.set_xlim(first - 0.5, len(systems) - 0.5)
    return _url(figure), "Each seed's score, and the differences with their intervals"
