"""Splitting raw text into words, in the way of a corpus."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import regex

from tlkit.data.cache import remembered
from tlkit.data.examples import Example, joined_places
from tlkit.data.text.abbreviations import KNOWN, USUAL
from tlkit.data.text.sentences import sentence_starts

_QUOTE = "['\u2019]"
_CLITIC = r"(?i:s|re|ve|ll|d|m)\b"
_NOT = rf"(?i:n{_QUOTE}t)\b"


@dataclass(frozen=True)
class Splitter:
    hyphens: Literal["keep", "split"] = "keep"  # well-known | well - known
    clitics: Literal["split", "keep", "apart"] = "split"  # Omar 's | Omar's | Omar ' s
    negation: Literal["keep", "split"] = "keep"  # don't | do n't
    handles: Literal["split", "keep"] = "split"  # @ omar | @omar, and likewise #
    abbreviations: tuple[str, ...] = USUAL  # they keep their full stop
    sentences: bool = True  # whether an example is one sentence

    @classmethod
    def stored(cls, record: dict[str, Any]) -> "Splitter":
        values = record.get("splitting", {})
        return cls(**{**values, "abbreviations": tuple(values.get("abbreviations", USUAL))})

    def word_spans(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in _pattern(self).finditer(text)]

    def words(self, example: Example) -> list[str]:
        return example.words if example.words is not None else _pattern(self).findall(example.text)

    def places(self, example: Example) -> list[tuple[int, int]]:
        """Return the start and the end of each of `words` in the example's text."""
        return self.word_spans(example.text) if example.words is None else joined_places(example.words)


@lru_cache(maxsize=8)
def _pattern(style: Splitter) -> regex.Pattern[str]:
    stop = f"(?!{_NOT})" if style.negation == "split" else ""
    run = rf"(?:{stop}(?![\p{{Han}}\p{{Hiragana}}])[\p{{L}}\p{{N}}][\p{{M}}\u200c\u200d]*)+"
    quote = {"split": f"{_QUOTE}(?!{_CLITIC})", "keep": _QUOTE, "apart": None}[style.clitics]
    joiners = ["[&_]", r"(?<=\d)[-.,:/](?=\d)", quote, "-" if style.hyphens == "keep" else None]
    abbreviations = "|".join(map(regex.escape, sorted(style.abbreviations, key=len, reverse=True)))
    kinds = [
        r"(?:https?://|www\.)[!#-;=?-~]*[A-Za-z0-9/]",
        r"(?:\p{Lu}\.){2,}",  # U.S.
        r"(?!I\.)\p{Lu}\.(?=\s\p{Lu})",  # an initial
        abbreviations and rf"(?:{abbreviations})(?![\w.])",
        style.negation == "split" and _NOT,
        style.clitics == "split" and rf"(?<=[\w.]){_QUOTE}{_CLITIC}",
        style.handles == "keep" and r"(?<!\w)[@#]\w+",
        rf"{run}(?:(?:{'|'.join(filter(None, joiners))}){run})*",  # O'Neil, AT&T, 3.5
        r"\.{2,}|-{2,}",
        r"\p{Regional_Indicator}{2}",  # a flag, for which \X would count all the flags before it
        r"(?=\S)\X",  # any other visible character, with its accents and joiners
    ]
    return regex.compile("|".join(kind for kind in kinds if kind))


_EVIDENCE = regex.compile(
    rf"""(?P<hyphenated>\p{{L}}+-\p{{L}}+) | (?P<clitic>{_QUOTE}{_CLITIC}) | (?P<with_clitic>\S+{_QUOTE}{_CLITIC})
    | (?P<negation>{_NOT}) | (?P<negated>\w+{_NOT}) | (?P<handle>[@#]\w+)""".replace("#", r"\#"),
    regex.VERBOSE,
)


@remembered
def learn_splitter(examples: Iterable[Example]) -> Splitter:
    """Return the way in which these examples' words were split. Where they show nothing, the default stands."""
    seen: Counter[str] = Counter()
    dotted: Counter[str] = Counter()  # times with its full stop, less times with the stop as a word of its own
    for example in examples:
        words = example.words or []
        text = " ".join(words)
        seen["examples"] += 1
        seen["several"] += len(sentence_starts(text, joined_places(words))) > 1
        if text != example.text:  # raw text, which the default split
            continue
        for word, after in zip(words, [*words[1:], ""], strict=False):
            if word.isalpha():
                if after == "." and (f"{word}." in dotted or f"{word}." in USUAL):
                    dotted[f"{word}."] -= 1
            elif word in KNOWN:
                dotted[word] += 1
            elif match := _EVIDENCE.fullmatch(word):
                seen[match.lastgroup or ""] += 1
            elif after.isalpha() and word in ("-", "@", "#"):
                seen["hyphen" if word == "-" else "sign"] += 1
            elif word in ("'", "\u2019") and regex.fullmatch(_CLITIC, after):
                seen["quote"] += 1
    clitics: dict[Any, int] = {"split": seen["clitic"], "keep": seen["with_clitic"], "apart": seen["quote"]}
    abbreviations = {word for word in USUAL if dotted[word] >= 0} | {x for x, n in dotted.items() if n > 1}
    return Splitter(
        # A dash stands alone in every corpus, so hyphens are split only where few words hold one.
        hyphens="split" if seen["hyphen"] > 3 * seen["hyphenated"] else "keep",
        clitics=max(clitics, key=clitics.__getitem__),
        negation="split" if seen["negation"] > seen["negated"] else "keep",
        handles="keep" if seen["handle"] > seen["sign"] else "split",
        abbreviations=tuple(sorted(abbreviations)),
        sentences=seen["several"] <= seen["examples"] / 10,
    )
