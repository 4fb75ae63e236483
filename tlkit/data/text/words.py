"""Splitting raw text into words, in any of the ways that corpora do."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import regex

from tlkit.data.examples import Example, joined_places
from tlkit.data.text.abbreviations import USUAL

QUOTE = "['\u2019]"
CLITIC = r"(?i:s|re|ve|ll|d|m)\b"
NOT = rf"(?i:n{QUOTE}t)\b"
JOINERS = "-&_'\u2019.,:/"  # the marks that may stand inside a word
# The scripts in which a name need not end at a space. The first two always have a word for each character.
SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
UNSPACED = SCRIPTS[4:]  # A run of their letters is a whole clause.
_SCRIPT = regex.compile("|".join(rf"(?P<{name}>(?=[\p{{L}}\p{{M}}])\p{{scx={name}}})" for name in SCRIPTS))


def script_of(character: str) -> str | None:
    """Return the one of `SCRIPTS` that a letter is of, if any. The long vowel mark counts as Katakana."""
    if character.isascii() or not (match := _SCRIPT.match(character)):
        return None
    return "Katakana" if character in "\u30fc\uff70" else match.lastgroup


@dataclass(frozen=True)
class Splitter:
    hyphens: Literal["keep", "split"] = "keep"  # well-known | well - known
    clitics: Literal["split", "keep", "apart"] = "split"  # Omar 's | Omar's | Omar ' s
    negation: Literal["keep", "split"] = "keep"  # don't | do n't
    handles: Literal["split", "keep"] = "split"  # @ omar | @omar, and likewise #
    currencies: Literal["split", "keep"] = "split"  # US $ | US$
    initials: Literal["split", "keep"] = "split"  # A . Ruiz | A.Ruiz, where no space follows the stop
    abbreviations: tuple[str, ...] = USUAL  # they keep their full stop
    sentences: bool = True  # whether an example is one sentence
    lines: bool = False  # whether a line break that ends a sentence also ends any entity
    dividers: str = ""  # those of `JOINERS` that join nothing
    scripts: tuple[str, ...] = ()  # those in which each character is a word
    glued: bool = False  # whether the model is told which of those characters follow no space

    @classmethod
    def stored(cls, record: dict[str, Any]) -> "Splitter":
        values = record.get("splitting", {})
        return cls(**values | {name: tuple(x) for name, x in values.items() if isinstance(x, list)})

    def word_spans(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in _pattern(self).finditer(text)]

    def words_of(self, text: str) -> list[str]:
        return _pattern(self).findall(text)

    def words(self, example: Example) -> list[str]:
        return example.words if example.words is not None else self.words_of(example.text)

    def places(self, example: Example) -> list[tuple[int, int]]:
        """Return the start and the end of each of `words` in the example's text."""
        if example.words is None:
            return self.word_spans(example.text)
        return joined_places(example.words) if example.offsets is None else located(example.words, example.text)

    def continuing(self, example: Example) -> list[int]:
        """List the words that are pieces of a run of letters, of which they are not the first."""
        if not self.glued:
            return []
        text, pairs = example.text, enumerate(pairwise(self.places(example)), 1)
        touching = ((at, text[first], text[start]) for at, ((first, end), (start, _)) in pairs if end == start)
        return [at for at, left, right in touching if left.isalnum() and right.isalnum()]


def located(words: list[str], text: str) -> list[tuple[int, int]]:
    """Return the places of words that hold all of a text's visible characters."""
    places, end = [], 0
    for word in words:
        start = text.index(word, end)
        places.append((start, end := start + len(word)))
    return places


@lru_cache(maxsize=8)
def _pattern(style: Splitter) -> regex.Pattern[str]:
    stop = f"(?!{NOT})" if style.negation == "split" else ""
    alone = r"\p{Han}\p{Hiragana}" + "".join(rf"\p{{scx={name}}}" for name in style.scripts)
    run = rf"(?:{stop}(?![{alone}])[\p{{L}}\p{{N}}][\p{{M}}\u200c\u200d]*)+"
    joins = f"(?![{regex.escape(style.dividers)}])" if style.dividers else ""
    dots = "." not in style.dividers
    quote = {"split": f"{QUOTE}(?!{CLITIC})", "keep": QUOTE, "apart": None}[style.clitics]
    joiners = ["[&_]", r"(?<=\d)[-.,:/](?=\d)", quote, "-" if style.hyphens == "keep" else None]
    abbreviations = "|".join(map(regex.escape, sorted(style.abbreviations, key=len, reverse=True)))
    kinds = [
        r"(?:https?://|www\.)[!#-;=?-~]*[A-Za-z0-9/]",
        dots and r"(?:\p{Lu}\.){2,}",  # U.S.
        dots and r"(?!I\.)\p{Lu}\.(?=\s\p{Lu})",  # an initial
        dots and style.initials == "keep" and rf"\p{{Lu}}\.{run}(?:{QUOTE}(?!{CLITIC}){run})?",
        style.currencies == "keep" and r"\p{Lu}{1,3}\p{Sc}",
        dots and abbreviations and rf"(?:{abbreviations})(?![\w.])",
        style.negation == "split" and NOT,
        style.clitics == "split" and rf"(?<=[\w.]){QUOTE}{CLITIC}",
        style.handles == "keep" and r"(?<!\w)[@#]\w+",
        rf"{run}(?:{joins}(?:{'|'.join(filter(None, joiners))}){run})*",  # O'Neil, AT&T, 3.5
        r"\.{2,}|-{2,}",
        r"\p{Regional_Indicator}{2}",  # a flag, for which \X would count all the flags before it
        r"(?=\S)\X",  # any other visible character, with its accents and joiners
    ]
    return regex.compile("|".join(kind for kind in kinds if kind))
