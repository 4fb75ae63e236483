"""The page that maps vectors. It is one file, which asks the network for nothing and lays the points out by itself."""

import base64

import numpy as np

from tlkit.reports.pages import template


def map_page(model: str, unit: str, total: int, rows: list[int], points: list[list[str]], vectors: np.ndarray) -> str:
    """A point is the text before a word, the word, the text after it and its group, and has a row of `vectors`."""
    data = {
        "rows": rows,
        "points": points,
        "width": vectors.shape[1],
        "vectors": base64.b64encode(vectors.tobytes()).decode(),
    }
    return template("map.html").render(model=model, unit=unit, total=total, data=data)
