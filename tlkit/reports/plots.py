"""Plots, drawn without pyplot so that they need no display and leave no state behind."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

PROBE_PLOT = "probe.png"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
GREY = "#666666"
LAYER = "layer (0 is the embeddings)"


def draw_probes(path: Path, table: dict[str, Any]) -> None:
    """Draw panels for the score by layer, the control task's score and the learned weights, where there are such."""
    probes, score = table["probes"], table["ranked_by"]
    singles = sorted((row for row in probes if row["how"] == "single"), key=lambda row: row["layers"])
    controlled = [row for row in singles if row["control"] is not None]
    weighted = [row for row in probes if row["weights"]]
    count = 1 + (len(controlled) > 1) + bool(weighted)
    figure = Figure(figsize=(max(7.5, 4.2 * count), 4.6), layout="constrained")
    first, *panels = figure.subplots(1, count, squeeze=False)[0]
    colours = {row["features"]: COLOURS[1 + at % (len(COLOURS) - 1)] for at, row in enumerate(_of_several(probes))}

    _by_layer(first, singles, [row["dev"][score] for row in singles], "one layer")
    for row in _of_several(probes):
        first.axhline(row["dev"][score], color=colours[row["features"]], linewidth=1.2, label=row["features"])
    if static := table["baselines"].get("static"):
        first.axhline(static["dev"][score], color=GREY, linestyle=":", label="static vectors")
    first.set_title(f"{'Linear' if table['head'] == 'linear' else 'BiLSTM'} probe")
    first.set_ylabel(f"dev {score}", parse_math=False)
    if len(controlled) > 1:
        _by_layer(panels[0], controlled, [row["control"] for row in controlled], None)
        panels[0].set_title("Control task: a random label for each word")
        panels[0].set_ylabel(f"dev {score}", parse_math=False)
    for at, row in enumerate(weighted):
        width = 0.8 / len(weighted)
        places = [layer - 0.4 + (at + 0.5) * width for layer in row["layers"]]
        panels[-1].bar(places, row["weights"], width, color=colours[row["features"]])
        panels[-1].set(title="Learned weights", ylabel="share of the weighted sum")
    for axes in (first, *panels):
        axes.set_xlabel(LAYER)
        axes.xaxis.set_major_locator(MaxNLocator(13, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def _of_several(probes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [row for row in probes if row["how"] != "single"]


def _by_layer(axes: Any, rows: list[dict[str, Any]], scores: list[float], label: str | None) -> None:
    """A line joins only layers that are neighbours."""
    by_layer = {row["layers"][0]: score for row, score in zip(rows, scores, strict=True)}
    if not by_layer:
        axes.xaxis.set_visible(False)
        return
    layers = range(min(by_layer), max(by_layer) + 1)
    axes.plot(layers, [by_layer.get(x, float("nan")) for x in layers], "o-", color=COLOURS[0], label=label, zorder=3)
