"""Each word's weight toward an answer, from what the model says of the text without that word and of the word alone.

It takes forward passes only, so it works the same for any checkpoint, a probe and an export. A long text is explained a
passage at a time, so that the cost grows no faster than its length.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.text.sentences import sentence_starts
from tlkit.data.text.words import UNSPACED, Splitter
from tlkit.tasks.base.task import Task

WORDS_IN_A_PASSAGE = 50  # Each text of a pair may have twice as many, as the two must be read together.
# Deleting a word shows nothing where another says the same, so the word alone has this share of its weight.
ALONE = 0.25
SPLITTER = Splitter(clitics="keep", handles="keep", scripts=UNSPACED)
SIDES = ("text", "pair")

Predict = Callable[[Iterable[Example]], Iterable[dict[str, Any]]]  # with the probability of every label


class _Term(NamedTuple):
    """A text to ask the model about, and by how much its answer counts for some words."""

    example: Example
    words: range
    factor: float


def _passages(text: str, words: list[tuple[int, int]], most: int) -> list[range]:
    """Divide the words evenly, at the start of a sentence where one is near."""
    starts, cuts = sentence_starts(text, words) if len(words) > most else [], [0]
    while (left := len(words) - cuts[-1]) > most:
        even = cuts[-1] + -(-left // -(-left // most))
        near = starts[bisect_right(starts, min(cuts[-1] + most, even + most // 4)) - 1]
        cuts.append(near if near > cuts[-1] + most // 3 else even)
    return [range(first, after) for first, after in pairwise([*cuts, len(words)])]


def _without(text: str, start: int, end: int) -> str:
    left, right = text[:start], text[end:]
    if left[-1:].isalnum() and right[:1].isalnum() and not text[start:end].isalnum():
        return f"{left} {right}"
    return left + right[1:] if left[-1:] in ("", " ") and right[:1] == " " else left + right


def _terms(example: Example, places: list[list[tuple[int, int]]], most: int) -> Iterator[_Term]:
    """Words are numbered through both texts. The text with fewer passages stays at its last while the other goes on."""
    texts, alone = [example.text, example.pair or ""][: len(places)], ALONE * (example.pair is None)
    passages = [_passages(text, words, most * len(texts)) for text, words in zip(texts, places, strict=True)]
    steps = max(map(len, passages))

    def asking(parts: dict[str, Any]) -> Example:
        return replace(example, words=None, **parts)

    for step in range(steps):
        chosen = [own[min(step, len(own) - 1)] for own in passages]
        bounds = [(words[x[0]][0], words[x[-1]][1]) if x else (0, 0) for words, x in zip(places, chosen, strict=True)]
        parts = {side: text[start:end] for side, text, (start, end) in zip(SIDES, texts, bounds, strict=False)}
        for at, side in enumerate(parts):
            first, words, start = at * len(places[0]), chosen[at], bounds[at][0]
            share = 1 / (steps - len(passages[at]) + 1) if step >= len(passages[at]) - 1 else 1
            yield _Term(asking(parts), range(first + words.start, first + words.stop), share * (1 - alone))
            for word in words:
                (begin, end), own = places[at][word], range(first + word, first + word + 1)
                rest = _without(parts[side], begin - start, end - start)
                yield _Term(asking(parts | {side: rest}), own, -share * (1 - alone))
                if alone:
                    yield _Term(asking({side: texts[at][begin:end]}), own, alone)
    if alone:
        yield _Term(asking({"text": ""}), range(len(places[0])), -alone)


def explanations(
    task: Task, predict: Predict, answered: Sequence[tuple[Example, Any]], words_in_a_passage: int = WORDS_IN_A_PASSAGE
) -> list[list[dict[str, Any]]]:
    """Return the words of each example with their weights toward its answer. A word that is not read weighs nothing."""
    every = [[SPLITTER.word_spans(x) for x in (one.text, one.pair) if x is not None] for one, _ in answered]
    read = [
        [
            [x for x in words if x[0] < end]
            for words, end in zip(own, task.predicting.characters_read(one), strict=False)
        ]
        for (one, _), own in zip(answered, every, strict=True)
    ]

    def terms() -> Iterator[tuple[int, _Term]]:
        return ((at, x) for at, own in enumerate(read) for x in _terms(answered[at][0], own, words_in_a_passage))

    weights = [np.zeros(sum(map(len, own))) for own in read]
    for (at, term), prediction in zip(terms(), predict(term.example for _, term in terms()), strict=True):
        weights[at][term.words.start : term.words.stop] += term.factor * task.predicting.support(
            prediction, answered[at][1]
        )
    return [list(_words(one, *rest)) for (one, _), *rest in zip(answered, every, read, weights, strict=True)]  # type: ignore[arg-type]


def _words(example: Example, every: list[Any], read: list[Any], weights: np.ndarray) -> Iterator[dict[str, Any]]:
    values = iter(weights.tolist())
    for side, words, count in zip(SIDES, every, map(len, read), strict=False):
        own, text = [*islice(values, count), *[0.0] * (len(words) - count)], getattr(example, side)
        for (start, end), weight in zip(words, own, strict=True):
            word = {"text": text[start:end], "start": start, "end": end, "weight": weight}
            yield word if example.pair is None else word | {"of": side}


def cost(example: Example, words_in_a_passage: int = WORDS_IN_A_PASSAGE) -> int:
    """Return about how many words the model reads to explain an example."""
    counts = [len(SPLITTER.word_spans(x)) for x in (example.text, example.pair) if x is not None]
    return sum(counts) * (4 + sum(min(count, words_in_a_passage * len(counts)) for count in counts))
