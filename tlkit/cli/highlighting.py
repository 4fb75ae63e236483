"""Entities and words' weights in colour, for a terminal."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from rich.console import Console
from rich.text import Text

from tlkit.data.entities import of_prediction
from tlkit.data.tagging.tags import Span
from tlkit.prediction.vectors import in_one_line
from tlkit.reports.pages import weighted_pieces

COLOURS = ["cyan", "yellow", "green", "magenta", "blue", "red"]
FAINT, STRONG = 0.15, 0.5  # as shares of a text's largest weight
WORDS_LISTED, CHARACTERS_OF_A_ROW = 5, 160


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


def print_explanations(predictions: Iterable[dict[str, Any]]) -> None:
    """Print each answer, its text with the words for it in blue and against it in red, and any nearest rows."""
    console = Console(soft_wrap=True)
    for number, prediction in enumerate(predictions):
        words, lines = (
            prediction["explanation"],
            [Text()] * bool(number) + [Text(_harmless(_answer(prediction)), "bold")],
        )
        for side in filter(prediction.__contains__, ("text", "pair")):
            lines.append(Text("  "))
            for piece, weight in weighted_pieces(prediction[side], words, side):
                colour = "blue" if weight > 0 else "red"
                style = f"bold white on {colour}" if abs(weight) >= STRONG else f"bold {colour}"
                lines[-1].append(_harmless(piece), style if abs(weight) >= FAINT else None)
        if heaviest := sorted(words, key=lambda word: -abs(word["weight"]))[:WORDS_LISTED]:
            lines.append(Text(_harmless("  " + ", ".join(f"{x['text']} {x['weight']:+.2g}" for x in heaviest)), "dim"))
        for row in prediction.get("nearest", []):
            near = f"  {row['similarity']:.2f} like {row['where']}, {in_one_line(row)[:CHARACTERS_OF_A_ROW]}"
            lines.append(Text(_harmless(near), "dim"))
        console.print(*lines, sep="\n")


def _answer(prediction: dict[str, Any]) -> str:
    file = f"{prediction['file']}: " if "file" in prediction else ""
    if "labels" in prediction:
        return file + (", ".join(f"{x} ({prediction['scores'][x]:.2f})" for x in prediction["labels"]) or "no label")
    if "label" not in prediction:
        return f"{file}{prediction['score']:.4g}"
    figures = ", ".join(f"{name} {prediction[name]:.2f}" for name in ("score", "confidence") if name in prediction)
    others = "".join(f", then {x['label']} ({x['score']:.2f})" for x in prediction.get("top", [])[1:])
    return f"{file}{'no answer' if prediction['label'] is None else prediction['label']} ({figures}){others}"


def _harmless(text: str) -> str:
    """Replace the control characters that would command the terminal."""
    return "".join(repr(c)[1:-1] if (c < " " or "\x7f" <= c <= "\x9f") and c not in "\n\t" else c for c in text)
