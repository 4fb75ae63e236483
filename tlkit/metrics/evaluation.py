"""What scoring a split gives."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    predictions: list[Any]
