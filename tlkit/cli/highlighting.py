"""Entities in colour, for a terminal."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from rich.console import Console
from rich.text import Text

from tlkit.data.entities import of_prediction
from tlkit.data.tags import Span

COLOURS = ["cyan", "yellow", "green", "magenta", "blue", "red"]


def print_entities(predictions: Iterable[dict[str, Any]]) -> None:
    console = Console(soft_wrap=True)
    colours: dict[str, str] = {}
    for prediction in predictions:
        text, entities = of_prediction(prediction)
        line, inside = Text(_harmless(f"{prediction['file']}: ") if "file" in prediction else ""), list[Span]()
        waiting = sorted(entities, key=lambda span: (-span.start, span.end))
        for start, end in pairwise(sorted({0, len(text), *(edge for span in entities for edge in span[1:])})):
            while waiting and waiting[-1].start == start:
                inside.append(waiting.pop())
                colours.setdefault(inside[-1].type, COLOURS[len(colours) % len(COLOURS)])
            # A character has the colour of the innermost entity, and each label follows the end of its own.
            line.append(_harmless(text[start:end]), f"bold {colours[inside[-1].type]}" if inside else None)
            for span in [span for span in reversed(inside) if span.end == end]:
                line.append(f" [{_harmless(span.type)}]", colours[span.type])
                inside.remove(span)
        console.print(line)


def _harmless(text: str) -> str:
    """Replace the control characters that would command the terminal."""
    return "".join(repr(c)[1:-1] if (c < " " or "\x7f" <= c <= "\x9f") and c not in "\n\t" else c for c in text)
