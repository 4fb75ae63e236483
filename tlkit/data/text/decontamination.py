"""Cutting the texts that a model will be scored on out of those that it is pretrained on."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import regex

from tlkit.data.examples import Example
from tlkit.data.text.whole_words import ALONE

WORD = regex.compile(rf"(?V1)[[{ALONE}]&&\w]\p{{M}}*|[\w--[{ALONE}]]+")
LONG = 13  # any run of this many words is cut, as for GPT-3's training data
SHORT = 6  # a text with fewer words is a common phrase, and is cut only where it is a whole sentence or document
SENTENCE_END = regex.compile(r"[.!?]\S*\s|[\n\u3002\uff01\uff1f]")  # not the full stop in 13.5 or b.w.
LETTERS_OF_A_SENTENCE = 3  # A text with fewer, such as "5 ." or "B .", is cut only where it is a whole document.


def _plain(word: str) -> str:
    return unicodedata.normalize("NFKC", word.casefold())


def _words(text: str) -> tuple[str, ...]:
    return tuple(map(_plain, WORD.findall(text)))


@dataclass
class Removed:
    words: int = 0
    of_words: int = 0
    places: int = 0


class Decontaminator:
    """Cuts the `kept_out` texts from others. Case, spacing and punctuation do not hide a text."""

    def __init__(self, kept_out: Iterable[Example]) -> None:
        self.removed = Removed()
        self._short: set[tuple[str, ...]] = set()
        self._runs: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)  # by their first SHORT words
        for words in (_words(text) for example in kept_out for text in (example.text, example.pair or "")):
            if len(words) >= SHORT:
                for at in range(max(1, len(words) - LONG + 1)):
                    self._runs[words[at : at + SHORT]].add(words[at : at + LONG])
            elif words:
                self._short.add(words)

    def __call__(self, text: str) -> str:
        """Return what is left of `text`, which may be nothing."""
        matches = list(WORD.finditer(text))
        words, cuts = tuple(_plain(match[0]) for match in matches), list[list[int]]()

        def is_edge(at: int) -> bool:
            return at in (0, len(words)) or bool(SENTENCE_END.search(text, matches[at - 1].end(), matches[at].start()))

        def is_sentence(at: int, end: int) -> bool:
            letters = sum(map(str.isalpha, "".join(words[at:end])))
            return is_edge(end) and (letters >= LETTERS_OF_A_SENTENCE or end - at == len(words))

        for at in range(len(words)):
            sizes = [len(x) for x in self._runs.get(words[at : at + SHORT], ()) if words[at : at + len(x)] == x]
            if self._short and is_edge(at):
                ends = range(at + 1, min(at + SHORT, len(words) + 1))
                sizes += [end - at for end in ends if words[at:end] in self._short and is_sentence(at, end)]
            if sizes and cuts and at <= cuts[-1][1]:
                cuts[-1][1] = max(cuts[-1][1], at + max(sizes))
            elif sizes:
                cuts.append([at, at + max(sizes)])
        gone = sum(after - first for first, after in cuts)
        self.removed.words += gone
        self.removed.of_words += len(words)
        self.removed.places += len(cuts)
        for first, after in reversed(cuts):
            text = text[: matches[first].start()] + (text[matches[after].start() :] if after < len(words) else "")
        return "" if gone and gone == len(words) else text.strip()
