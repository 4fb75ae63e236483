"""Entities in colour, for a terminal."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from rich.console import Console
from rich.text import Text

from tlkit.data.tags import spans

COLOURS = ["cyan", "yellow", "green", "magenta", "blue", "red"]


def print_entities(predictions: Iterable[dict[str, Any]]) -> None:
    console = Console(soft_wrap=True)
    colours: dict[str, str] = {}
    for prediction in predictions:
        text, entities = _entities(prediction)
        line, done = Text(), 0
        for label, start, end in entities:
            colour = colours.setdefault(label, COLOURS[len(colours) % len(COLOURS)])
            line.append(_harmless(text[done:start]))
            line.append(_harmless(text[start:end]), f"bold {colour}")
            line.append(f" [{_harmless(label)}]", colour)
            done = end
        console.print(line.append(_harmless(text[done:])))


def _entities(prediction: dict[str, Any]) -> tuple[str, list[tuple[str, int, int]]]:
    if "entities" in prediction:
        return prediction["text"], [(x["label"], x["start"], x["end"]) for x in prediction["entities"]]
    starts = [0, *accumulate(len(word) + 1 for word in prediction["words"])]
    entities = [(label, starts[first], starts[after] - 1) for label, first, after in spans(prediction["tags"])]
    return " ".join(prediction["words"]), entities


def _harmless(text: str) -> str:
    """Replace the control characters that would command the terminal."""
    return "".join(repr(c)[1:-1] if (c < " " or "\x7f" <= c <= "\x9f") and c not in "\n\t" else c for c in text)
