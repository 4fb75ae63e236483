"""The attention page. It is one file, which asks the network for nothing."""

import base64
from typing import Any

import numpy as np

from tlkit.reports.pages import template


def attention_page(model: str, texts: list[str], sides: list[list[dict[str, Any]]], weights: np.ndarray) -> str:
    """`weights` is (layers, heads, from, to). Each is stored as its square root in a byte, to within 0.004."""
    packed = np.rint(np.sqrt(weights) * 255).astype(np.uint8)
    return template("attention.html").render(
        model=model,
        texts=texts,
        sides=sides,
        across=sides[0] is not sides[1],
        rows=max(map(len, sides)),
        layers=weights.shape[0],
        heads=weights.shape[1],
        weights=base64.b64encode(packed.tobytes()).decode(),
    )
