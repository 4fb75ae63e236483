"""A picture of the regions that an `Aligner` gives to phrases."""

import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tlkit import TlkitError
from tlkit.lab.images.regions import opened

COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00"]
IN_A_ROW, LINE_WIDTH = 3, 44


def draw_alignments(
    predictions: Sequence[dict[str, Any]], out: str | os.PathLike[str], images: str | os.PathLike[str] = ""
) -> None:
    """Save a panel for each prediction, with the regions of its phrases that match best."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    if not predictions:
        raise TlkitError("There are no predictions to draw.")
    rows, columns = -(-len(predictions) // IN_A_ROW), min(IN_A_ROW, len(predictions))
    figure = Figure(figsize=(4 * columns, 4.4 * rows), layout="constrained")
    for at, prediction in enumerate(predictions, 1):
        axes, image = figure.add_subplot(rows, columns, at), opened(Path(images, prediction["text"]))
        axes.imshow(image)
        axes.set_axis_off()
        best = sorted(prediction["alignment"], key=lambda phrase: -phrase["score"])[: len(COLOURS)]
        line = 0
        for number, phrase in enumerate(x for x in prediction["alignment"] if x in best):
            left, top, right, bottom = (x * size for x, size in zip(phrase["box"], image.size * 2, strict=True))
            inset = number * image.width / 150  # so that two phrases with one region both show
            corner, size = (left + inset, top + inset), (right - left - 2 * inset, bottom - top - 2 * inset)
            axes.add_patch(Rectangle(corner, *size, fill=False, edgecolor=COLOURS[number], linewidth=2))
            style: dict[str, Any] = {"color": COLOURS[number], "va": "top", "parse_math": False}
            for text in textwrap.wrap(f"{phrase['score']:.1f}  {phrase['phrase']}", LINE_WIDTH, max_lines=3):
                axes.annotate(text, (0, 0), (0, -3 - 12 * line), "axes fraction", "offset points", **style)
                line += 1
    figure.savefig(out, dpi=90)
