"""The features that a probe reads: some layers, and a way to make one vector of them."""

from dataclasses import dataclass

from tlkit.errors import TlkitError, quoted
from tlkit.features.layers import parse_layers

WAYS = {"sum": "sum", "concat": "concat", "weighted": "weighted sum"}


@dataclass(frozen=True)
class Choice:
    how: str  # "single", or one of WAYS
    layers: tuple[int, ...]

    def __str__(self) -> str:
        first, last = self.layers[0], self.layers[-1]
        if self.how == "single":
            return f"layer {first}" + ("" if first else " (embeddings)")
        in_a_row = len(self.layers) == last - first + 1
        return f"{WAYS[self.how]} of layers {f'{first}-{last}' if in_a_row else ', '.join(map(str, self.layers))}"


def parse_choices(texts: list[str] | None, depth: int) -> list[Choice]:
    last = f"last{min(4, depth)}"
    texts = texts or ["each", "sum:all", f"sum:{last}", f"concat:{last}", "weighted:all"]
    return list(dict.fromkeys(choice for text in texts for choice in _parse(text, depth)))


def _parse(text: str, depth: int) -> list[Choice]:
    how, _, named = text.strip().lower().rpartition(":")
    if not how and named == "each":
        return [Choice("single", (layer,)) for layer in range(depth + 1)]
    layers = tuple(parse_layers(named, depth, f"--features {quoted(text)}"))
    if how not in WAYS and (how or len(layers) > 1):
        raise TlkitError(f"--features {quoted(text)}: begin several layers with sum:, concat: or weighted:.")
    return [Choice(how if len(layers) > 1 else "single", layers)]
